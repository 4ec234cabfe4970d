import numpy as np
import pytest
from safsim.entities.motion import advance
from safsim.learner.logs.track import Track


@pytest.fixture(scope="session")
def drive_through():
    """Drives an agent by `step` along lights (line m, trigger m, seconds of red) and turns (m, rad), and logs it."""

    def drive(agent, metres, lights=(), turns=(), limit=13.9):
        agent.reset()
        position, speed, rows, triggered = 0.0, 0.0, [], {}
        while position < metres:
            step = len(rows)
            seen = {"speed": speed, "speed_limit": limit}
            for line, trigger, red_s in [light for light in lights if 0 <= light[0] - position <= 100][:1]:
                age = step - triggered.setdefault(line, step) if line - position <= trigger else -1
                seen |= {
                    "light_distance": line - position,
                    "light_state": 0 if not 0 <= age < 30 + red_s * 10 else 1 + (age >= 30),
                }
            for middle, angle in [turn for turn in turns if 0 <= turn[0] - position <= 100][:1]:
                seen |= {"turn_distance": middle - position, "turn_angle": angle}
            rows.append(seen | {"t": step / 10})
            speed, covered = advance(speed, agent.step(seen).acceleration)
            position += covered
        names = {name for row in rows for name in row}
        return Track(
            "simulated", "1", {name: np.array([row.get(name, np.nan) for row in rows], float) for name in names}
        )

    return drive
