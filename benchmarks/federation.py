"""How fast the federation is with nothing to simulate: one publisher, and one subscriber that reads every state.

Each of them and the RTI is its own process. Run it with `uv run python benchmarks/federation.py`.
"""

import multiprocessing

import numpy as np
from safsim.federate import ENTITIES, Federate, Rti

CASES = ((1, 10_000), (100, 10_000), (10_000, 2_000), (100_000, 200))  # entities, steps
REPEATS = 3


class Publisher(Federate):
    publishes = (ENTITIES,)

    def __init__(self, address: str, entities: int) -> None:
        super().__init__(address, "publisher")
        self._states = np.zeros(entities, ENTITIES.dtype)

    def step(self) -> None:
        self._states["x"] = self.now
        self.publish(ENTITIES, self._states)


class Subscriber(Federate):
    subscribes = (ENTITIES,)

    def __init__(self, address: str, entities: int) -> None:
        super().__init__(address, "subscriber")
        self._entities = entities

    def step(self) -> None:
        assert self.objects(ENTITIES)["x"].sum() == max(self.now - 1, 0) * self._entities


def take_part(role: type[Publisher | Subscriber], address: str, entities: int) -> None:
    role(address, entities).run()


def steps_a_second(entities: int, steps: int) -> float:
    rti = Rti(lockstep=True, last_step=steps, expect=["publisher", "subscriber"])
    spawn = multiprocessing.get_context("spawn")
    processes = [
        spawn.Process(target=take_part, args=(role, rti.address, entities)) for role in (Publisher, Subscriber)
    ]
    for process in processes:
        process.start()
    outcome = rti.run()
    for process in processes:
        process.join()
        assert process.exitcode == 0
    return outcome.steps / outcome.stepping_seconds


if __name__ == "__main__":
    print(f"Lockstep, the median of {REPEATS} runs\n{'entities':>10} {'steps/s':>10} {'updates/s':>10}")
    for entities, steps in CASES:
        rate = np.median([steps_a_second(entities, steps) for _ in range(REPEATS)])
        print(f"{entities:>10,} {rate:>10,.0f} {rate * entities:>10.2g}")
