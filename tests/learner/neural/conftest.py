import numpy as np
import pytest
from safsim.learner.logs.track import Track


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
