"""Whether each SAF's load stays level as an exercise grows by adding SAFs, each with the same number of vehicles.

It counts processor time and bytes, not wall time, so that one small machine can stand in for many.
"""

import argparse
import os
import time
from multiprocessing.queues import SimpleQueue

import numpy as np
from harness import SPAWN
from safsim.federate import Rti
from safsim.federate.roles.saf import Saf
from safsim.protocol.classes import Batch, RecordClass
from safsim.scenarios import load_scenario

VEHICLES_EACH, STEPS, WARM_STEPS = 5000, 220, 20


class Measured(Saf):
    heard = 0
    began_s = 0.0

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        self.heard += len(batch.records)

    def step(self) -> None:
        if self.now == WARM_STEPS:
            self.heard, self.began_s = 0, time.process_time()
        super().step()
        self.spent_s = time.process_time() - self.began_s


def drive(results: SimpleQueue, address: str, part: int, parts: int) -> None:
    saf = Measured(address, f"saf-{part + 1}", part, parts)
    saf.run()
    results.put(np.array([1000 * saf.spent_s, saf.heard]) / (STEPS - WARM_STEPS))


def loads(parts: int) -> np.ndarray:
    """For each SAF, the milliseconds that it spent and the states that it heard in a step."""
    scenario = load_scenario("city", vehicles=VEHICLES_EACH * parts).to_json()
    rti = Rti(lockstep=True, last_step=STEPS, expect=[f"saf-{part + 1}" for part in range(parts)], scenario=scenario)
    results = SPAWN.SimpleQueue()
    processes = [SPAWN.Process(target=drive, args=(results, rti.address, part, parts)) for part in range(parts)]
    for process in processes:
        process.start()
    assert not rti.run().evicted
    measured = np.array([results.get() for _ in processes])
    for process in processes:
        process.join()
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, 2, 4, 8, 16], metavar="SAFS")
    counts = parser.parse_args().counts
    os.environ["NUMBA_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print(f"{'SAFs':>5} {'vehicles':>9}   each SAF's ms a step, and states heard a step: mean, most")
    for parts in counts:
        spent_ms, heard = loads(parts).T
        figures = f"{spent_ms.mean():6.2f} {spent_ms.max():6.2f} {heard.mean():9,.0f} {heard.max():7,.0f}"
        print(f"{parts:>5} {VEHICLES_EACH * parts:>9,} {figures}")
