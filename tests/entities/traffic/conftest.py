import json

import numpy as np
import pytest
from safsim.entities.traffic import Exercise
from safsim.protocol.records import ENTITY_STATE
from safsim.scenarios import Scenario


def _one_rule(name, action, **habits):
    speed = {"kind": "cxbr", "contexts": [{"name": "Always", "source": "evolved", "action": action}]}
    return json.dumps({"name": name, "habits": habits, "speed": speed})


def _idm(name, habits, **parameters):
    return json.dumps({"name": name, "habits": habits, "speed": {"kind": "idm", **parameters}})


# Far worse than any learned agent, each in its own way.
BAD_DRIVERS = {
    "blind": _one_rule("blind", "select(limit_share < 1.2, 4, -1)"),
    "jerky": _one_rule("jerky", "select(haste < 1.2, select(limit_share < 1.1, 3, 0), -9)", haste_time=1),
    "asleep": _one_rule("asleep", "-1"),
    "timid": _idm("timid", {"reaction_time": 1.5, "pedal_lag": 0.8}, standstill_gap=12, stop_margin=12),
    "late": _idm("late", {"reaction_time": 1, "pedal_lag": 0.5}, standstill_gap=1, turn_grip=7, yellow_braking=1.5),
}


class Run:
    """An exercise made from a scenario's keys, which keeps every state that is published."""

    def __init__(self, parts=1, **keys):
        self.exercise = Exercise(Scenario.model_validate({"agent_files": BAD_DRIVERS, **keys}), parts)
        self._published = [self.exercise.states.tobytes()]

    def drive(self, seconds):
        for _ in range(round(seconds * 10)):
            self.exercise.step()
            self._published.append(self.exercise.states.tobytes())
        return self

    @property
    def counters(self):
        return self.exercise.counters

    @property
    def history(self):
        return np.frombuffer(b"".join(self._published), ENTITY_STATE)

    def tracks(self):
        """Each entity's states, in order of id."""
        history = self.history[np.argsort(self.history["id"], kind="stable")]
        return np.split(history, np.flatnonzero(np.diff(history["id"])) + 1)


@pytest.fixture
def run():
    return Run


@pytest.fixture
def crossroads():
    def crossroads(side_road=None, **chart):
        main, side = [[-300, 0], [0, 0], [300, 0]], [[0, -300], [0, 0], [0, 300]]
        return {"roads": [{"points": main}, {"points": side, **(side_road or {})}], **chart}

    return crossroads
