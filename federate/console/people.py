"""The operators as an instructor sees them: what each is driving now, and who has left."""

from typing import Any

from ...protocol.classes import Batch
from ...protocol.messages import Member
from ...protocol.records import REMOVED
from .summaries import people_among

STATION_STATES = 2  # in one batch: the vehicle that its person drives, and the one that they have just left


class People:
    def __init__(self) -> None:
        self._operators: list[dict[str, Any]] = []
        self._driving: dict[str, int] = {}  # by sender; after a takeover, not its operator's own entity

    def hear(self, entities: Batch) -> None:
        states = entities.records
        if len(states) <= STATION_STATES and len(present := states["id"][states["flags"] & REMOVED == 0]):
            self._driving[entities.sender] = int(present[-1])

    def names(self, members: list[Member]) -> dict[int, str]:
        """Of those present, by the entity that each drives."""
        return {int(each["drives"]): each["name"] for each in self.fields(members, [])["operators"]}

    def fields(self, members: list[Member], learnable: list[int]) -> dict[str, Any]:
        """One who has left is listed for as long as the learner holds their driving, unless they have come back."""
        people = people_among(members)
        self._driving = {name: entity for name, entity in self._driving.items() if name in people["stations"]}
        left = set(learnable) - {each["id"] for each in people["operators"]}
        gone = {_driver(each): each | {"station": None} for each in self._operators if each["id"] in left}
        for each in people["operators"]:  # a guest has another entity after each reset
            gone.pop(_driver(each), None)
        self._operators = [*gone.values(), *people["operators"]]
        operators = [
            each | {"id": str(each["id"]), "drives": str(self._driving.get(each["station"], each["id"]))}
            for each in self._operators
        ]
        return {"operators": operators, "stations": people["stations"]}


def _driver(operator: dict[str, Any]) -> tuple[str, bool]:
    return operator["name"], operator["scripted"]
