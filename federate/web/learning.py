"""The federate's side of "Learn from this driver". page/learn.js is the page's."""

from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from ...protocol.messages import Acknowledge, Count, Create, EntityId, Fetch, Finite, Learn, Text
from ...protocol.progress import LEARNERS, LEARNING_STATES
from ..base import Federate
from .access import DOCUMENTS
from .relay import Relay
from .server import Message, Page, PageServer


class _Wish(BaseModel):
    kind: Literal["learn", "report", "injectLearned"]
    entity: EntityId  # the operator's
    version: Count = 0
    vehicle: Text = "car"
    near: tuple[Finite, Finite] | None = None


class LearningDesk:
    """Passes pages' wishes to the live learner, and its progress to the pages. For use on the federate's thread."""

    subscribes = (LEARNERS,)
    kinds = ("learn", "report", "injectLearned")

    def __init__(self, federate: Federate, server: PageServer) -> None:
        self._federate, self._server, self._relay = federate, server, Relay(federate)
        self._shown: bytes | None = None

    def hear(self, page: Page, message: Message) -> bool:
        """False if the message is not for this desk."""
        if message["kind"] not in self.kinds:
            return False
        try:
            wish = _Wish.model_validate(message)
        except ValidationError as error:
            page.refuse(message, error)
            return True

        def offer(report: Acknowledge) -> None:
            name = f"{wish.entity}-{wish.version}.html"
            self._server.offer(name, report.text.encode())
            page.reply(message, document=DOCUMENTS + name)

        def inject(agent: Acknowledge) -> None:
            self._relay.give(page, message, Create(agent=agent.text, vehicle=wish.vehicle, near=wish.near))

        if wish.kind == "learn":
            self._relay.give(page, message, Learn(entity=wish.entity))
        else:
            part, then = ("report", offer) if wish.kind == "report" else ("agent", inject)
            self._relay.give(page, message, Fetch(entity=wish.entity, version_number=wish.version, part=part), then)
        return True

    def acknowledged(self, answer: Acknowledge) -> bool:
        return self._relay.acknowledged(answer)

    def restarted(self) -> None:
        self._relay.restarted()

    def update(self) -> None:
        records = self._federate.objects(LEARNERS)
        if records.tobytes() != self._shown:
            self._shown = records.tobytes()
            self._server.retain("learners", operators={str(each["entity"]): progress_of(each) for each in records})


def progress_of(record: np.void) -> dict[str, object]:
    return {
        "drivenSeconds": int(record["driven_s"]),
        "state": LEARNING_STATES[record["state"]],
        "share": float(record["share"]),
        "versions": [int(record["first_version"]), int(record["version"])] if record["version"] else None,
        "text": record["text"].decode(errors="ignore"),
    }
