"""Commands that a federate gives for its pages, and their answers on the way back."""

from collections.abc import Callable
from typing import Any

from ...protocol.errors import SafsimError
from ...protocol.messages import Acknowledge, Command
from ..base import Federate
from .frames import Message
from .pages import Page

WAITING_LIMIT = 64  # so that pages cannot fill the RTI's queue while the exercise is frozen

Then = Callable[[Acknowledge], Any]


class Relay:
    """For use on the federate's thread."""

    def __init__(self, federate: Federate) -> None:
        self._federate = federate
        self._waiting: dict[int, tuple[Page, Message, Then | None]] = {}

    def give(self, page: Page, message: Message, command: Command, then: Then | None = None) -> None:
        """A refusal goes back to the page. So does success, unless there is a `then` to carry on from it."""
        if len(self._waiting) >= WAITING_LIMIT:
            page.refuse(message, f"{WAITING_LIMIT} commands are waiting already")
        else:
            self._waiting[self._federate.send(command)] = page, message, then

    def acknowledged(self, answer: Acknowledge) -> bool:
        """False if the command was not a page's."""
        if answer.request not in self._waiting:
            return False
        page, message, then = self._waiting.pop(answer.request)
        try:
            if not answer.done:
                page.refuse(message, answer.reason)
            elif then:
                then(answer)
            else:
                page.reply(message, entity=None if answer.entity is None else str(answer.entity))
        except SafsimError as refusal:
            page.refuse(message, refusal)
        return True

    def restarted(self) -> None:
        """Call this after a reset or an eviction, since no earlier command is answered after either."""
        reason = "the exercise was reset, or lost touch, before it answered"
        for request in list(self._waiting):
            self.acknowledged(Acknowledge(request=request, done=False, reason=reason))
