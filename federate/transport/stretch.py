"""Lockstep: several steps under one grant. Members keep in step among themselves, which spares the way to the RTI."""

import time

from ...protocol.messages import Cut, Grant
from .inbox import Inbox
from .outbox import Outbox
from .session import Session

OVERDUE_S = 0.05  # the RTI meant it to be shorter, so steps have become slow, and commands may be waiting


class Stretch:
    def __init__(self, grant: Grant, session: Session, inbox: Inbox, outbox: Outbox, own_id: int) -> None:
        self._session, self._inbox, self._outbox = session, inbox, outbox
        self._peers = [member.id for member in session.members.values() if member.ready and member.id != own_id]
        self._through, self._overdue_at = grant.through, time.monotonic() + OVERDUE_S
        self._is_cut = False
        self.step = grant.step

    def begin_step(self) -> None:
        self._session.before_request = self.cut
        self._outbox.holds_back = self.step < self._through

    def cut(self) -> None:
        """Make this step the last, so that what the RTI does about it takes effect in the next, for everyone."""
        self._session.before_request = None
        if not self._is_cut:
            self._is_cut = True
            self._session.send(Cut(step=self.step))

    def end_step(self) -> bool:
        """Whether the next step follows without a grant. If a peer is slow or lost, it is left to the RTI."""
        self._session.before_request = None
        if self.step == self._through:
            return False
        if time.monotonic() > self._overdue_at:
            self.cut()
        self._outbox.finish(self.step, self._peers, self._is_cut)
        if self._is_cut or not self._inbox.await_finished(self.step, self._peers):
            return False
        self.step += 1
        return True
