"""The lane graph, as the flat arrays that traffic kernels read.

A *link* is a lane together with one way through the junction at its end, and a vehicle is always on exactly one.
Distances `along` a link count from the start of its lane. Its points, turns and conflicts are ranges of shared
arrays, relative to the link itself, so that a large grid holds the geometry of only a few junctions.
"""

from typing import NamedTuple

import numpy as np

NO_CONTROL, GIVE_WAY, STOP = range(3)
RADIUS_PER_METRE = 1.2  # how fast a bend's hold on speed relaxes with distance: braking at half the grip


class Body(NamedTuple):
    """The size of a vehicle, in metres."""

    length: float
    width: float


CAR = Body(4.5, 1.8)


def record(integers: str = "", reals: str = "", doubles: str = "") -> np.dtype:
    kinds = ((doubles, "f8"), (integers, "i4"), (reals, "f4"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


LANE = record(
    # left and right are the neighbouring lanes of its road, or -1; arrivals are the links that lead into it
    integers="first_link last_link first_arrival last_arrival left right road",
    reals="length width",
)
LINK = record(
    doubles="x y",  # of its start
    # next_lane is -1 at the map's edge; it is guarded if it has a signal, a control or a conflict
    integers="lane next_lane signal guarded control first_point last_point first_turn last_turn"
    " first_conflict last_conflict",
    # line is where its lane ends; beyond parted it is clear of the lane's other links; angle is the junction's turn
    # roamers choose among a road's links in proportion to their appeal
    reals="line length parted speed_limit angle appeal",
)
POINT = record(
    # cos, sin, grade and curvature hold as far as the next point; radius_ahead is the tightest bend from that one on,
    # widened by RADIUS_PER_METRE for each metre that it lies further
    reals="along x y z heading cos sin grade pitch curvature radius_ahead",
)
# x and y are where its entry and exit lines meet, and heading is the entry's
TURN = record(reals="start middle end angle x y heading")
CONFLICT = record(
    integers="other yields",  # the other link's index less this one's; whether this one gives way to it
    # along the other link, past which a vehicle is out of this one's way: sooner, or always, if both are within CAR
    reals="clear clear_for_cars",
)
SIGNAL = record(integers="first_phase last_phase offset lane", reals="trigger")  # steps; trigger is 0 for a timed one
PHASE = record(integers="until state")  # steps into the cycle


class Network(NamedTuple):
    """Each first_ and last_ pair is a half-open range, except that a link's last point is its own."""

    lanes: np.ndarray
    links: np.ndarray
    arrivals: np.ndarray
    points: np.ndarray
    turns: np.ndarray
    conflicts: np.ndarray
    signals: np.ndarray
    phases: np.ndarray

    def points_of(self, link: np.void) -> np.ndarray:
        return self.points[link["first_point"] : link["last_point"] + 1]

    def centre_line(self, link: int) -> np.ndarray:
        """The x and y of a link's points."""
        record = self.links[link]
        points = self.points_of(record)
        return np.column_stack([record["x"] + points["x"], record["y"] + points["y"]])

    def centre_lines(self) -> list[np.ndarray]:
        return [self.centre_line(link) for link in range(len(self.links))]


def index_arrivals(lanes: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The links in order of the lane that they lead into. Fills in each lane's range of them."""
    order = np.argsort(links["next_lane"], kind="stable").astype(np.int32)
    edges = np.searchsorted(links["next_lane"][order], np.arange(len(lanes) + 1))
    lanes["first_arrival"], lanes["last_arrival"] = edges[:-1], edges[1:]
    return order
