"""Writing, reading, converting and replaying recordings of vehicles that circle at varied speeds.

The `mcap` library, beside which they are written and read, is given the same packed records, compression and syncs.
"""

import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path

import msgpack
import numpy as np
import polars as pl
from harness import Row, best_seconds, command, timed
from mcap.reader import make_reader
from mcap.writer import Writer
from safsim.federate.replay.tape import Tape
from safsim.protocol.classes import ENTITIES, Batch
from safsim.protocol.recording import Recording, RecordingWriter
from safsim.scenarios import load_scenario
from startup import first_step_s

VEHICLES = 1000
LENGTHS_STEPS = (200, 2000)
SYNC_STEPS = 5  # as in real time
SEEKS = 10


def circling(steps: int) -> np.ndarray:
    random, states = np.random.default_rng(0), np.zeros((steps, VEHICLES), ENTITIES.dtype)
    states["id"], states["yaw_rate"] = np.arange(1, VEHICLES + 1), random.normal(size=VEHICLES)
    states["time"], states["speed"] = np.arange(steps)[:, None] / 10, random.uniform(0, 15, states.shape)
    states["heading"] = states["yaw_rate"] * states["time"]
    for axis, share in (("x", np.cos), ("y", np.sin)):
        states[axis] = np.cumsum(states["speed"] * share(states["heading"]), axis=0, dtype=float) / 10
    return states


def write(path: Path, states: np.ndarray, scenario: str) -> None:
    with RecordingWriter(path, scenario, overwrite=True) as writer:
        for step, records in enumerate(states):
            writer.write(ENTITIES.name, Batch(step, records, snapshot=True, sender="saf"))
            if step % SYNC_STEPS == 0:
                writer.sync()


def write_with_mcap(states: np.ndarray) -> None:
    with Path("plain.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=SYNC_STEPS * states[0].nbytes)
        writer.start()
        channel = writer.register_channel(ENTITIES.name, "msgpack", 0)
        for step, records in enumerate(states):
            writer.add_message(channel, step, msgpack.packb({"records": records.tobytes()}), step)
            if step % SYNC_STEPS == 0:
                file.flush()
                os.fsync(file.fileno())
        writer.finish()


def read(path: Path) -> Iterator[np.ndarray]:
    return (batch.records for batch in Recording(path).batches(ENTITIES.name))


def read_with_mcap(path: Path) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        for _, _, message in make_reader(file).iter_messages(topics=[ENTITIES.name]):
            yield np.frombuffer(msgpack.unpackb(message.data)["records"], ENTITIES.dtype)


def to_csv_with_polars(path: Path) -> None:
    """All in memory, which `convert` does not need."""
    parts = [
        {name: each[name].copy() for name in ("id", "time", "x", "y", "heading", "speed")}
        for each in read_with_mcap(path)
    ]
    pl.concat(map(pl.DataFrame, parts)).sort("id", "time").write_csv("theirs.csv", float_precision=6)


def play(path: Path, steps: np.ndarray) -> None:
    tape = Tape(Recording(path))
    assert all(len(tape.states(step)) == VEHICLES for step in steps)


def of_length(steps: int) -> Iterator[Row]:
    path, states, size = Path(f"{steps}.mcap"), circling(steps), f"{steps * VEHICLES:,} states"
    scenario = load_scenario("city", vehicles=VEHICLES).to_json()

    def rates(what: str, beside: str, ours_s: float, theirs_s: float, note: str = "") -> Row:
        return Row(what, "Python", size, states.size / ours_s, "states/s", beside, states.size / theirs_s, note=note)

    writing_s = best_seconds(lambda: write(path, states, scenario), lambda: write_with_mcap(states), repeats=2)
    yield rates("write a recording", "mcap", *writing_s, f"{path.stat().st_size / states.size:.0f} bytes a state")
    reading_s = best_seconds(lambda: sum(map(len, read(path))), lambda: sum(map(len, read_with_mcap(path))), repeats=2)
    yield rates("read a recording", "mcap", *reading_s)
    everything, backwards = np.arange(steps), np.linspace(steps - 1, 0, SEEKS)
    playing_s, seeking_s = best_seconds(lambda: play(path, everything), lambda: play(path, backwards), repeats=2)
    yield rates("replay", "reading with mcap", playing_s, reading_s[1])
    yield Row("replay, a seek", "Python", size, 1000 * seeking_s / SEEKS, "ms", "reading it all", 1000 * reading_s[1])
    ours, theirs_s = command("convert", path, "ours.csv", "--overwrite"), timed(to_csv_with_polars, path)[0]
    beside = "mcap and polars, in Python"
    yield Row("convert a recording", "command", size, ours.seconds, "s", beside, theirs_s, note=ours.memory)
    replay_s = first_step_s("replay", path, "--no-browser")
    run_s = first_step_s("run", "city", "--vehicles", VEHICLES, "--no-browser")
    yield Row("replay to first step", "command", size, replay_s, "s", "run to first step", run_s)


def files() -> Iterator[Row]:
    for steps in LENGTHS_STEPS:
        yield from of_length(steps)


def while_running() -> Iterator[Row]:
    for vehicles, seconds in ((100, 200), (10_000, 20)):
        city = functools.partial(
            command, "run", "city", "--lockstep", "--json", "--vehicles", vehicles, "--duration", seconds
        )
        runs = (json.loads(each.output) for each in (city("--record", "city.mcap", "--overwrite"), city()))
        ours, bare = (run["vehicle_steps"] / run["stepping_seconds"] for run in runs)
        yield Row(
            "run --lockstep --record", "command", f"{vehicles:,} vehicles", ours, "updates/s", "with no recorder", bare
        )


CASES = (files, while_running)
