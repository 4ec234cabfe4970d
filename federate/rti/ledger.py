"""Who owns what. Entities change hands through here, so that what a lost federate owned can be given to its heir."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...protocol.classes import ENTITIES
from ...protocol.messages import Checkpoint, Give, Parcel, Take
from ...protocol.tables import lineage, pick
from .members import Members, Seat


class _Entry(NamedTuple):
    parcel: Parcel
    owned: bool  # False if it was given away
    number: int = 0  # for one that the federate was given, how many it had then been given


@dataclass
class _Account:
    entries: list[_Entry] = field(default_factory=list)  # since its last whole checkpoint
    given: int = 0

    def holdings(self) -> Iterator[_Entry]:
        """Each entity that it owns, as last reported."""
        entries = self.entries[::-1]
        parts = [ENTITIES.unpack(entry.parcel.states) for entry in entries]
        lines = np.concatenate([np.zeros(0, np.uint64), *(lineage(states["id"]) for states in parts)])
        is_latest = np.zeros(len(lines), np.bool_)
        is_latest[np.unique(lines, return_index=True)[1]] = True
        for entry, states, end in zip(entries, parts, accumulate(map(len, parts)), strict=True):
            if entry.owned and len(latest := pick(states, is_latest[end - len(states) : end])):
                yield entry._replace(parcel=entry.parcel.model_copy(update={"states": latest.tobytes()}))


class Ledger:
    def __init__(self, members: Members) -> None:
        self._members = members
        self._accounts: dict[Seat, _Account] = {}
        self._unclaimed: list[Take] = []  # for want of a SAF

    def note(self, seat: Seat, checkpoint: Checkpoint) -> None:
        ENTITIES.unpack(checkpoint.states)
        entries = self._accounts.setdefault(seat, _Account()).entries
        if checkpoint.completes:
            own = [entry for entry in entries if not entry.number]
            on_their_way = [entry for entry in entries if entry.number > checkpoint.taken]
            entries[:] = own[len(own) + 1 - checkpoint.completes :] + on_their_way
        entries.append(_Entry(checkpoint, owned=True))

    def pass_on(self, giver: Seat, gift: Give) -> Seat | None:
        """The new owner. If that one has left, the entities go back."""
        ENTITIES.unpack(gift.states)
        self._accounts.setdefault(giver, _Account()).entries.append(_Entry(gift, owned=False))
        taker = self._members.with_id(gift.to)
        take = Take(states=gift.states, luggage=gift.luggage, step=gift.step, request=gift.request if taker else 0)
        self._deliver(taker or giver, take)
        return taker

    def bequeath(self, seat: Seat, step: int) -> None:
        """Call it once the federate is no longer a member. Its heir adopts no sooner than in `step`."""
        taken = seat.report.taken if seat.report else 0
        for parcel, _, number in self._accounts.pop(seat, _Account()).holdings():
            if not isinstance(parcel, Take) or parcel.left_by is None:  # else it had yet to adopt another's
                origin = {"left_by": seat.member.id, "left_after": max(seat.finished, 0), "step": step}
                parcel = Take(states=parcel.states, luggage=parcel.luggage, unsure=number > taken, **origin)
            self._unclaimed.append(parcel)
        if heir := self._members.with_id(seat.member.heir):
            self.offer_unclaimed(heir)

    def offer_unclaimed(self, seat: Seat) -> None:
        if seat.member.rank is not None:
            for take in self._unclaimed:
                self._deliver(seat, take)
            self._unclaimed = []

    def _deliver(self, seat: Seat, take: Take) -> None:
        account = self._accounts.setdefault(seat, _Account())
        account.given += 1
        account.entries.append(_Entry(take, owned=True, number=account.given))
        self._members.send(seat.route, take)
