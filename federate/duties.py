"""The commands and entities that the RTI has sent one member: each is put to its hooks when due, and answered."""

from ..protocol.errors import SafsimError
from ..protocol.messages import Acknowledge, Command, Query, Transfer
from .hooks import Hooks, NotOwned
from .transport.connection import Connection


class Duties:
    def __init__(self, hooks: Hooks, connection: Connection) -> None:
        self._hooks, self._id = hooks, connection.id
        self._session, self._custody = connection.session, connection.custody
        self._waiting: list[Command] = []
        self._transfers: list[Transfer] = []

    def accept(self, command: Command, step: int) -> None:
        if isinstance(command, Query):
            self._obey(command, step)
        else:
            self._waiting.append(command)

    def before_step(self, step: int) -> None:
        """Entities come first, so that a command finds one that has just crossed a border."""
        if self._custody.arrived:
            self._adopt(step)
        if self._waiting:
            due = [command for command in self._waiting if command.step <= step]
            self._waiting = [command for command in self._waiting if command.step > step]
            for command in due:
                if isinstance(command, Transfer):
                    self._transfers.append(command)
                else:
                    self._obey(command, step)

    def after_step(self, step: int) -> None:
        """An entity is given away once it has been published, so that no step goes without it."""
        while self._transfers:
            transfer = self._transfers.pop(0)
            try:
                taker = self._taker(transfer)
                self._custody.give(self._hooks.release(transfer.entity), taker, step + 1, transfer.request)
            except NotOwned:  # in the same words from everyone, as any of them may be the one passed on
                owner = "SAF drives" if transfer.to else "station holds"
                self._answer(transfer.request, step, NotOwned(f"no {owner} an entity {transfer.entity}"))
            except SafsimError as refusal:
                self._answer(transfer.request, step, refusal)

    def _taker(self, transfer: Transfer) -> int:
        members = self._session.members
        if transfer.to is None and self._hooks.rank is not None:
            raise NotOwned
        named = (member.id for member in members.values() if member.name == transfer.to)
        if (taker := next(named, None) if transfer.to else members[self._id].heir) is None:
            raise SafsimError(f"there is no {transfer.to or 'SAF'} to take it over")
        return taker

    def _obey(self, command: Command, step: int) -> None:
        try:
            self._answer(command.request, step, self._hooks.obey(command))
        except SafsimError as refusal:
            self._answer(command.request, step, refusal)

    def _adopt(self, step: int) -> None:
        for take, handover in self._custody.take_due(step):
            try:
                self._hooks.adopt(handover)
                outcome = int(handover.states["id"][0]) if len(handover.states) else None
            except SafsimError as refusal:
                outcome, heir = refusal, self._session.members[self._id].heir
                if heir is not None and self._hooks.rank is None:
                    self._custody.give(handover, heir, step + 1)
                else:
                    self._session.faults.note("refused entities", f"could not adopt entities: {refusal}")
            if take.request:
                self._answer(take.request, step, outcome)

    def _answer(self, request: int, step: int, outcome: int | str | SafsimError | None) -> None:
        if isinstance(outcome, SafsimError):
            unconcerned = isinstance(outcome, NotOwned)
            answer = Acknowledge(request=request, done=False, reason=str(outcome)[:4096], unconcerned=unconcerned)
        else:
            entity, text = (None, outcome) if isinstance(outcome, str) else (outcome, "")
            answer = Acknowledge(request=request, done=True, step=max(step, 0), entity=entity, text=text)
        self._session.send(answer)
