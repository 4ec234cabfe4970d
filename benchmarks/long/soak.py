"""A long real-time exercise with a recorder and a stand-in: each process's memory over time, and drift from the clock.

Halfway, the live learner learns from the stand-in, to show how late that makes other federates' steps.
"""

import argparse
import os
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from safsim.federate import OBSERVATIONS, Federate
from safsim.federate.launcher import Role, run_exercise
from safsim.protocol.classes import Batch, RecordClass
from safsim.protocol.messages import Learn
from safsim.protocol.observation import STEP_S
from safsim.protocol.progress import LEARNERS, LEARNING
from safsim.protocol.recording import Recording, shortcomings
from safsim.scenarios import load_scenario
from safsim.scenarios.scenario import Operator

ROWS = 10


class Witness(Federate):
    """Notes by this machine's own clock when each step begins, and how old the stand-in's newest observation is."""

    subscribes = (OBSERVATIONS, LEARNERS)
    learn_at = 0  # the step

    def prepare(self) -> None:
        self.offsets_s: list[float] = []  # the clock less the exercise's time
        self.ages_s: list[float] = []
        self.learning: list[bool] = []
        self._newest_s = 0.0

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        if record_class is OBSERVATIONS:
            self._newest_s = batch.step * STEP_S

    def step(self) -> None:
        self.offsets_s.append(time.monotonic() - self.time)
        self.ages_s.append(self.time - self._newest_s)
        self.learning.append(LEARNING in self.objects(LEARNERS)["state"])
        if self.now == self.learn_at:
            self.send(Learn(entity=1))

    def lateness(self, learning: bool) -> str:
        late_ms = (np.array(self.offsets_s) - min(self.offsets_s))[np.array(self.learning) == learning] * 1000
        if not len(late_ms):
            return "no steps"
        median, high = np.percentile(late_ms, [50, 99])
        return f"{len(late_ms):,} steps; ms late: median {median:.1f}, 99% {high:.1f}, most {late_ms.max():.1f}"


def memory_of_roles() -> dict[str, float]:
    """The resident MB of this process's children, summed by role."""
    memory: dict[str, float] = defaultdict(float)
    for children in Path("/proc/self/task").glob("*/children"):
        for process in (Path("/proc", child) for child in children.read_text().split()):
            role = (process / "cmdline").read_text().strip("\0").rpartition("\0")[2]
            memory[role] += int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return dict(sorted(memory.items()))


def soak(minutes: float, vehicles: int, folder: Path) -> None:
    scenario = load_scenario("city", vehicles=vehicles, duration=minutes * 60)
    scenario = scenario.model_copy(update={"operators": (Operator(),)})
    row_steps, witnesses, rows = scenario.steps // ROWS, [], []

    def join(address: str) -> None:
        witnesses.append(Witness(address, "witness"))
        witnesses[0].learn_at = scenario.steps // 2
        threading.Thread(target=witnesses[0].run, daemon=True).start()

    def print_row(step: int, last_step: int) -> None:
        if len(rows) == ROWS or step < (len(rows) + 0.9) * row_steps:
            return
        witness, memory, recent = witnesses[0], memory_of_roles(), slice(-row_steps // 2, None)
        drift_ms = (np.median(witness.offsets_s[recent]) - np.median(witness.offsets_s[: row_steps // 2])) * 1000
        if not rows:
            print(f"{'minute':>6}{'drift, ms':>11}{'lag, s':>8}" + "".join(f"{f'{role}, MB':>14}" for role in memory))
        rows.append(memory)
        times = f"{step * STEP_S / 60:>6.1f}{drift_ms:>11.2f}{max(witness.ages_s[recent]):>8.1f}"
        print(times + "".join(f"{memory.get(role, np.nan):>14.1f}" for role in rows[0]), flush=True)

    summary = run_exercise(
        scenario,
        record=folder / "soak.mcap",
        expect=["witness"],
        roles=[Role("learner", "learner", {"folder": str(folder)})],
        on_address=join,
        on_progress=print_row,
    )
    recording = Recording(folder / "soak.mcap")
    in_order = np.array_equal(recording.observations()["sequence"], np.arange(summary.steps))
    growth = ", ".join(f"{role} {rows[-1].get(role, np.nan) - rows[0][role]:+.1f}" for role in rows[0])
    print(f"Growth from the first row to the last, MB: {growth}")
    print(f"{summary.steps * STEP_S:g} s of exercise took {summary.stepping_seconds:.3f} s; faults: {summary.faults}")
    print(f"While learning: {witnesses[0].lateness(True)}\nOtherwise: {witnesses[0].lateness(False)}")
    print(f"The recording has {recording.path.stat().st_size / 1e6:.1f} MB, and lacks {shortcomings(recording)}")
    print(f"Every observation is in it, once and in order: {in_order}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Lag is the greatest age of the newest observation at a step.")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--vehicles", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        soak(options.minutes, options.vehicles, Path(scratch))
