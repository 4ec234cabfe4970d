"""The operators as pages show them: what each is driving now, and who has left."""

from typing import Any

from ...protocol.classes import Batch
from ...protocol.messages import Member
from ...protocol.records import REMOVED
from .summaries import people_among


class People:
    def __init__(self) -> None:
        self._operators: dict[int, dict[str, Any]] = {}  # by their own entity
        self._driving: dict[str, int | None] = {}  # by station; another entity than its own after a takeover

    def hear(self, entities: Batch) -> None:
        if entities.sender in self._driving:
            states = entities.records
            if len(present := states["id"][states["flags"] & REMOVED == 0]):
                self._driving[entities.sender] = int(present[-1])

    def fields(self, members: list[Member], learnable: list[int]) -> dict[str, Any]:
        """One who has left is listed for as long as the learner holds their driving."""
        people = people_among(members)
        self._driving = {station: self._driving.get(station) for station in people["stations"]}
        gone = {entity: each | {"station": None} for entity, each in self._operators.items() if entity in learnable}
        self._operators = gone | {each["id"]: each for each in people["operators"]}
        operators = [
            each | {"id": str(entity), "drives": str(self._driving.get(each["station"]) or entity)}
            for entity, each in self._operators.items()
        ]
        return {"operators": operators, "stations": people["stations"]}
