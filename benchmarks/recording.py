"""How fast recordings are written, read, converted and replayed, and in how much memory, at two lengths.

Each job has a new process, whose peak memory is shown; that needs Linux or macOS. The states are those of vehicles
that circle at varied speeds. Run it with `uv run python benchmarks/recording.py`.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from safsim.protocol.classes import ENTITIES, OBSERVATIONS, Batch
from safsim.protocol.recording import Operator, Recording, RecordingWriter
from safsim.scenarios import load_scenario

VEHICLES = 1000
LENGTHS_STEPS = (1000, 10_000)
SYNC_STEPS = 5  # as in real time
SEEKS = 20

Work = Callable[[], int]  # gives how many of its units it did


def write(path: Path, steps: int) -> Work:
    random, scenario = np.random.default_rng(0), load_scenario("city", vehicles=VEHICLES).to_json()
    states, observation = np.zeros(VEHICLES, ENTITIES.dtype), np.zeros(1, OBSERVATIONS.dtype)
    states["id"], states["yaw_rate"], observation["id"] = np.arange(1, VEHICLES + 1), random.normal(size=VEHICLES), 1

    def work() -> int:
        with RecordingWriter(path, scenario) as writer:
            writer.add_operator(Operator(name="driver", entity=1, scripted=True), "station")
            for step in range(steps):
                states["time"] = observation["time"] = step / 10
                states["speed"], observation["sequence"] = random.uniform(0, 15, VEHICLES), step
                states["heading"] += states["yaw_rate"] / 10
                states["x"] += states["speed"] * np.cos(states["heading"]) / 10
                states["y"] += states["speed"] * np.sin(states["heading"]) / 10
                writer.write(ENTITIES.name, Batch(step, states, snapshot=True, sender="saf"))
                writer.write(OBSERVATIONS.name, Batch(step, observation, sender="station", stream=1, first=step))
                if step % SYNC_STEPS == 0:
                    writer.sync()
        return steps * VEHICLES

    return work


def read(path: Path, steps: int) -> Work:
    return lambda: sum(len(batch.records) for batch in Recording(path).batches(ENTITIES.name))


def read_operator(path: Path, steps: int) -> Work:
    from safsim.learner.logs.read import tracks_by_driver

    return lambda: sum(len(track) for tracks in tracks_by_driver([path]).values() for track in tracks)


def convert(path: Path, steps: int) -> Work:
    from safsim.learner.logs.read import read_log
    from safsim.learner.logs.tidy import write_tidy

    def work() -> int:
        write_tidy(read_log(path), path.with_suffix(".csv"))
        return steps * VEHICLES

    return work


def replay(path: Path, steps: int) -> Work:
    from safsim.federate.replay.tape import Tape

    tape = Tape(Recording(path))
    tape.states(0)
    return lambda: sum(len(tape.states(step)) for step in range(steps))


def seek(path: Path, steps: int) -> Work:
    from safsim.federate.replay.tape import Tape

    tape = Tape(Recording(path))
    tape.states(0)
    return lambda: sum(len(tape.states(step)) == VEHICLES for step in np.linspace(steps - 1, 100, SEEKS))


JOBS = {
    "write and sync, states/s": write,
    "open and read, states/s": read,
    "read for learn, observations/s": read_operator,
    "convert, rows/s": convert,
    "replay, states/s": replay,
    "replay, seeks/s": seek,
}


def measure(job: Callable[[Path, int], Work], path: Path, steps: int) -> tuple[float, float]:
    """Units a second, and the process's peak memory in MB."""
    work = job(path, steps)
    began = time.perf_counter()
    rate = work() / (time.perf_counter() - began)
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


if __name__ == "__main__":
    print(f"{VEHICLES:,} vehicles in every step" + "".join(f"{f'{steps:,} steps':>24}" for steps in LENGTHS_STEPS))
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        paths = {steps: Path(folder, f"{steps}.mcap") for steps in LENGTHS_STEPS}
        for name, job in JOBS.items():
            results = [pool.submit(measure, job, path, steps).result() for steps, path in paths.items()]
            print(f"{name:31}" + "".join(f"{rate:>14,.0f} {peak:>6.0f} MB" for rate, peak in results), flush=True)
        sizes = (path.stat().st_size / steps / VEHICLES for steps, path in paths.items())
        print(f"{'file, bytes a state':31}" + "".join(f"{size:>14.1f}{'':10}" for size in sizes))
