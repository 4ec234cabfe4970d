"""Commands on their way from a sender to the federates that obey them, and the one answer that each gets."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from ...protocol.messages import ENDLESS, Acknowledge, Command, Create, Query, Remove, Route, Transfer
from .members import Members, Seat

WAITING_LIMIT = 1024
_NOBODY = {"seek": "the exercise has no replay", "learn": "the exercise has no live learner"}


@dataclass
class _Order:
    command: Command
    sender: str
    answer: Callable[[Acknowledge], None]
    unanswered: set[Seat] = field(default_factory=set)
    best: Acknowledge | None = None
    redirected: bool = False
    retried: bool = False

    def refuse(self, reason: str) -> None:
        self.answer(Acknowledge(request=self.command.request, done=False, reason=reason))


class Commands:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._waiting: list[_Order] = []
        self._sent: dict[int, _Order] = {}
        self._tickets = itertools.count(2**32)
        self._create_tickets = itertools.count(1)  # a SAF makes the new entity's id from this

    def accept(self, command: Command, sender: str, answer: Callable[[Acknowledge], None]) -> None:
        order = _Order(command, sender, answer)
        if len(self._waiting) + len(self._sent) >= WAITING_LIMIT:
            order.refuse(f"{WAITING_LIMIT} commands are already waiting")
        elif isinstance(command, Query):
            self._pass_on(order)
        else:
            self._waiting.append(order)

    def next_due(self) -> int:
        return min((order.command.step for order in self._waiting), default=ENDLESS)

    def release(self, step: int) -> None:
        """Pass on what is due by this step, in an order that does not depend on when it arrived."""
        if not self._waiting:
            return
        due = [order for order in self._waiting if order.command.step <= step]
        self._waiting = [order for order in self._waiting if order.command.step > step]
        for order in sorted(due, key=lambda order: (order.sender, order.command.request)):
            self._pass_on(order, step)

    def redirect(self, ticket: int, taker: Seat | None) -> None:
        """The entity of a transfer is on its way, so the answer is its new owner's to give."""
        if (order := self._sent.get(ticket)) and taker:
            order.unanswered, order.redirected = {taker}, True
        elif order:
            self._sent.pop(ticket).refuse("its new owner has left")

    def acknowledge(self, seat: Seat, answer: Acknowledge) -> None:
        """The first federate that has done it answers the sender; if none has, one that the command concerned."""
        order = self._sent.get(answer.request)
        if order is None or seat not in order.unanswered or (order.redirected and answer.unconcerned):
            return
        order.unanswered.remove(seat)
        if answer.done or order.best is None or order.best.unconcerned:
            order.best = answer
        if answer.done or not order.unanswered:
            del self._sent[answer.request]
            if order.best.unconcerned and not order.retried and isinstance(order.command, Remove | Route | Transfer):
                order.retried, order.best = True, None  # its entity may have been between two owners
                self._waiting.append(order)
                return
            order.answer(order.best.model_copy(update={"request": order.command.request}))

    def forget(self, seat: Seat) -> None:
        for ticket in list(self._sent):
            self.acknowledge(seat, Acknowledge(request=ticket, done=False, reason=f"{seat.member.name} has left"))

    def refuse_all(self, reason: str) -> None:
        for order in (*self._sent.values(), *self._waiting):
            order.refuse(reason)
        self._sent, self._waiting = {}, []

    def _pass_on(self, order: _Order, step: int = 0) -> None:
        """Everyone obeys it in the same step."""
        command = order.command
        order.unanswered = {
            each for each in self._members if each.member.ready and command.kind in each.member.subscribes
        }
        if isinstance(command, Transfer) and command.to is not None:
            if (taker := self._members.named(command.to)) not in order.unanswered:
                order.refuse(f"no federate named {command.to} can take an entity over")
                return
            order.unanswered.remove(taker)
        if not order.unanswered:
            order.refuse(_NOBODY.get(command.kind, f"no federate obeys {command.kind}"))
            return
        ticket = next(self._create_tickets if isinstance(command, Create) else self._tickets)
        self._sent[ticket] = order
        for seat in order.unanswered:
            self._members.send(seat.route, command.model_copy(update={"request": ticket, "step": step}))
