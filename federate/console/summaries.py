"""What both the page and the shell say of an exercise."""

from typing import Any

from ...protocol.messages import ENDLESS, Health, Member, Transfer
from ...protocol.observation import STEP_S
from ...scenarios.scenario import DOCTRINE, Scenario


def timing_of(health: Health) -> dict[str, Any]:
    return {
        "state": "starting" if not health.began else "frozen" if health.frozen else "running",
        "run": health.run,
        "time": round(health.step * STEP_S, 1),
        "duration": None if health.last_step == ENDLESS else round(health.last_step * STEP_S, 1),
    }


def people_among(members: list[Member]) -> dict[str, Any]:
    """Who is at the controls, and the stations at which a vehicle can be taken over."""
    operators = [
        {"name": operator.name, "id": operator.entity, "scripted": operator.scripted, "station": member.name}
        | {"vehicle": operator.vehicle}
        for member in members
        for operator in member.operators
    ]
    takers = [member for member in members if member.ready and Transfer.kind in member.subscribes]
    stations = [member.name for member in takers if member.rank is None]  # a SAF has a rank
    return {"operators": operators, "stations": stations}


def agents_of(scenario: Scenario) -> list[str]:
    """The names by which its SAFs know drivers."""
    return list(dict.fromkeys([DOCTRINE, *scenario.doctrines, *scenario.agent_files]))
