"""Outside commands: which of them apply here, and the Acknowledge PDU that answers each."""

from collections.abc import Callable

import numpy as np

from ...protocol import messages
from ...protocol.dis import pdus
from ...protocol.dis.codec import Pdus
from ...protocol.dis.ids import ALL, id_text, is_outside, to_ids
from ...scenarios.dis import Dis
from .outgoing import Outgoing
from .tally import Tally

COMMAND_LIMIT = 64  # of each type in a step, and of those that wait for their answers

_COMMANDS = (pdus.CREATE_ENTITY, pdus.REMOVE_ENTITY, pdus.START, pdus.STOP)  # an Acknowledge counts them from 1


class Management:
    def __init__(
        self, settings: Dis, outgoing: Outgoing, tally: Tally, give: Callable[[messages.Command], int]
    ) -> None:
        self._settings, self._outgoing, self._tally, self._give = settings, outgoing, tally, give
        self._waiting: dict[int, np.void] = {}  # by the request that each became
        self._answers: list[tuple[np.void, bool]] = []

    def hear(self, heard: Pdus) -> None:
        commands = [pair for pdu_type in _COMMANDS for pair in self._addressed(heard, pdu_type)]
        for _, pdu in sorted(commands, key=lambda pair: pair[0]):  # a freeze and a start must keep their order
            sender = id_text(int(to_ids(pdu["sender"])))
            if not self._settings.obey_commands:
                words = f"refused {{}} PDUs of commands (from {sender}), as the scenario does not set `obey_commands`"
                self._tally.note("not allowed", 1, words)
            elif len(self._waiting) < COMMAND_LIMIT and (command := self._command(pdu)):
                self._waiting[self._give(command)] = pdu
                continue
            else:
                self._tally.note("unable", 1, f"could not obey {{}} PDUs of commands (from {sender})", warn=False)
            self._answers.append((pdu, False))

    def acknowledged(self, answer: messages.Acknowledge) -> None:
        if (pdu := self._waiting.pop(answer.request, None)) is not None:
            self._answers.append((pdu, answer.done))

    def give_up(self) -> None:
        """After a reset or an eviction, no answer will come."""
        self._answers += [(pdu, False) for pdu in self._waiting.values()]
        self._waiting.clear()

    def answers(self, now: float) -> np.ndarray:
        answers = self._outgoing.blank(pdus.ACKNOWLEDGE, len(self._answers), now)
        answers["sender"] = self._settings.site, self._settings.application, 0
        for answer, (pdu, done) in zip(answers, self._answers, strict=True):
            answer["receiver"], answer["request"] = pdu["sender"], pdu["request"]
            answer["what"] = _COMMANDS.index(pdus.TYPES[pdu["type"]]) + 1
            answer["response"] = pdus.ABLE if done else pdus.UNABLE
        self._answers.clear()
        return answers

    def _addressed(self, heard: Pdus, pdu_type: pdus.PduType) -> list[tuple[int, np.void]]:
        """The commands for this application or for all, each with its place among the PDUs."""
        of_type = heard.of(pdu_type)
        if not len(of_type.found):
            return []
        commands = of_type.decode(pdu_type)
        site, application, _ = commands["receiver"].T
        applications = [ALL, *(self._outgoing.applications & ALL).tolist()]
        rows = np.flatnonzero(np.isin(site, [ALL, self._settings.site]) & np.isin(application, applications))
        words = "skipped {} PDUs of commands for other applications"
        self._tally.note("commands for others", len(commands) - len(rows), words, warn=False)
        words = f"dropped {{}} PDUs of commands, over the limit of {COMMAND_LIMIT} in a step"
        self._tally.note("too many commands", max(len(rows) - COMMAND_LIMIT, 0), words)
        rows = rows[-COMMAND_LIMIT:]
        return list(zip(of_type.found["start"][rows].tolist(), commands[rows], strict=True))

    def _command(self, pdu: np.void) -> messages.Command | None:
        """None for what safsim cannot do: create an entity with no driver, or freeze one alone."""
        if pdu["type"] == pdus.REMOVE_ENTITY.code:
            entity = self._outgoing.own_ids(to_ids(pdu["receiver"][None]))
            return None if is_outside(entity).all() else messages.Remove(entity=entity.item())
        if pdu["type"] == pdus.CREATE_ENTITY.code or pdu["receiver"][2] not in (0, ALL):
            return None
        return messages.Start() if pdu["type"] == pdus.START.code else messages.Freeze()
