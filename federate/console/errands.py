"""The console's powers that need more than one command, for the shell: each joins, does one thing and leaves."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import numpy as np

from ...protocol.classes import ENTITIES, EVENTS, Batch, RecordClass
from ...protocol.errors import SafsimError
from ...protocol.messages import Acknowledge, Command, Health, Learn, Status
from ...protocol.observation import STEP_S
from ...protocol.progress import FAILED, LEARNERS, REPLAYS
from ...scenarios import Scenario
from ..base import Federate
from ..web.views import in_order_of_id
from .people import People
from .playing import Playing
from .timeline import bookmark

HEARING_S = 30.0  # how long a publisher may take to tell a newcomer what it has

Result = TypeVar("Result")
Script = Generator[None, None, Result]  # it yields whenever it waits for the exercise


class Errand(Federate):
    skips_late_steps = True

    def look_at_entities(self) -> list[dict[str, Any]]:
        """Each entity's place, speed, driver, context and rule, in order of id."""
        return self._perform(self._look(), subscribes=[ENTITIES, REPLAYS])

    def set_bookmark(self, text: str) -> float:
        """Gives its time."""
        return self._perform(self._bookmark(bookmark(0.0, text)), publishes=[EVENTS])

    def learn(self, entity: int, on_progress: Callable[[float, str], None]) -> tuple[int, str]:
        """Gives the new version's number, and where the learner saved it."""
        return self._perform(self._learn(entity, on_progress), subscribes=[LEARNERS])

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        self._heard_from.add(batch.sender)
        if record_class is ENTITIES:
            self._people.hear(batch)

    def acknowledged(self, answer: Acknowledge) -> None:
        self._replies[answer.request] = answer

    def restarted(self) -> None:
        raise SafsimError("the exercise was reset first")

    def rejoined(self) -> None:
        raise SafsimError("this command lost touch with the exercise")

    def step(self) -> None:
        self.idle()

    def idle(self) -> None:
        if not self._results:
            try:
                next(self._script)
            except StopIteration as end:
                self._results.append(end.value)
                self.resign()

    def _perform(
        self, script: Script[Result], publishes: Sequence[RecordClass] = (), subscribes: Sequence[RecordClass] = ()
    ) -> Result:
        self.publishes, self.subscribes, self._script = publishes, subscribes, script
        self._replies: dict[int, Acknowledge] = {}
        self._heard_from: set[str] = set()
        self._people = People()
        self._results: list[Any] = []
        self.run()
        if not self._results:
            raise SafsimError("the exercise ended first")
        return self._results[0]

    def _give(self, command: Command) -> Script[Acknowledge]:
        request = self.send(command)
        while (answer := self._replies.pop(request, None)) is None:
            yield
        if not answer.done:
            raise SafsimError(answer.reason)
        return answer

    def _health(self) -> Script[Health]:
        health = (yield from self._give(Status())).health
        assert health is not None
        if self.lockstep and health.frozen:
            raise SafsimError("a frozen lockstep exercise passes no messages; start it first")
        return health

    def _hear_everyone(self, record_class: RecordClass) -> Script[None]:
        deadline = time.monotonic() + HEARING_S
        while True:
            publishers = {each.name for each in self.members if each.ready and record_class.name in each.publishes}
            if not (silent := publishers - self._heard_from):
                return
            if time.monotonic() > deadline:
                raise SafsimError(f"nothing has come from {', '.join(sorted(silent))} in {HEARING_S:g} s")
            yield

    def _look(self) -> Script[list[dict[str, Any]]]:
        from .drivers import Drivers  # it loads all of the agents' code
        from .picture import facts_of

        drivers = Drivers(self, Scenario.from_json(self.scenario, self.address))
        if not (yield from self._health()).began:
            return []
        yield from self._hear_everyone(ENTITIES)
        states, playing = in_order_of_id(self.objects(ENTITIES)), Playing(self)
        numbers, names = drivers.numbers(states, playing), self._people.names(self.members)
        while drivers.inquire(states["id"], numbers):
            yield
            while self._replies:
                drivers.acknowledged(self._replies.popitem()[1])
        found = []
        for entity, number, facts in zip(states["id"].tolist(), numbers, facts_of(states, playing), strict=True):
            driver = drivers.entries[number]
            rule = dict(enumerate(driver["contexts"])).get(facts["context"])
            name = names.get(entity) or (driver["name"] if rule else facts["marking"])
            found.append({"id": entity, **facts, "driver": name, "context": rule and rule["name"], "rule": rule})
        return found

    def _bookmark(self, event: np.ndarray) -> Script[float]:
        event["time"] = (yield from self._health()).step * STEP_S
        while not self.has_subscribers(EVENTS):
            if not any(EVENTS.name in member.subscribes for member in self.members):
                raise SafsimError("the exercise has no console and no recorder to keep a bookmark")
            yield
        self.publish(EVENTS, event)
        return float(event["time"][0])

    def _learn(self, entity: int, on_progress: Callable[[float, str], None]) -> Script[tuple[int, str]]:
        yield from self._hear_everyone(LEARNERS)
        before = self._progress(entity)
        newest = 0 if before is None else before["version"]
        shows_old_failure = before is not None and before["state"] == FAILED
        yield from self._give(Learn(entity=entity))
        while any(LEARNERS.name in member.publishes for member in self.members):
            if (record := self._progress(entity)) is not None:
                text = record["text"].decode(errors="ignore")
                if record["version"] > newest:
                    return int(record["version"]), text
                shows_old_failure &= record["state"] == FAILED
                if record["state"] == FAILED and not shows_old_failure:
                    raise SafsimError(text)
                on_progress(float(record["share"]), text)
            yield
        raise SafsimError("the learner has left the exercise")

    def _progress(self, entity: int) -> np.void | None:
        records = self.objects(LEARNERS)
        return next(iter(records[records["entity"] == entity]), None)
