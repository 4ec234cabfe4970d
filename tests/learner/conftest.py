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


@pytest.fixture(scope="session")
def simulated_drive():
    """Makes a track of positions and speed from straights (metres) and arcs (radius, degrees), slower in the arcs."""

    def make(*pieces, heading=0.3, cruise=10.0, cornering=6.0):
        curvature = np.concatenate(
            [
                np.full(round(10 * piece[0] * np.radians(abs(piece[1]))), np.sign(piece[1]) / piece[0])
                if isinstance(piece, tuple)
                else np.zeros(10 * piece)
                for piece in pieces
            ]
        )
        along, course = np.arange(len(curvature)) / 10, heading + np.cumsum(curvature) / 10
        in_arcs = np.r_[-1e9, along[curvature != 0], 1e9]
        after = np.searchsorted(in_arcs, along)
        from_arc = np.minimum(in_arcs[after] - along, along - in_arcs[after - 1])
        speed = np.minimum(cruise, np.sqrt(cornering**2 + 2.4 * from_arc))
        reached = np.cumsum(0.1 / speed)
        t = np.arange(0, reached[-1], 0.1)
        columns = {"x": np.cumsum(np.cos(course)) / 10, "y": np.cumsum(np.sin(course)) / 10, "speed": speed}
        return Track("simulated", "1", {"t": t} | {name: np.interp(t, reached, v) for name, v in columns.items()})

    return make
