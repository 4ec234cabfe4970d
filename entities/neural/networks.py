"""Two 5-5-1 networks, for change of speed and change of heading, as a speed model and a steering model."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ...protocol.documents import Model
from ..cxbr.contexts import FREE_ROAD, ContextBase
from ..cxbr.hierarchy import default_hierarchy
from ..doctrine import Doctrine, Positive, WaypointSteering
from ..programs.assembler import Listing
from ..programs.expression import Expression, parse, substitute
from . import operations  # noqa: F401  # pyright: ignore[reportUnusedImport]  (they register themselves)

INPUTS = UNITS = 5
ROW = INPUTS + 1  # a unit's weights, then its bias
# Training covers this much. Further off the line or the heading, the doctrine follower steers back.
WIDEST_OFFSET_M = 10.0
WIDEST_HEADING = 1.6  # rad
TOP_SHARE = 2.0  # of the ordered speed; faster counts as this
CRAWL = 1.0  # m/s

Variant = Literal["difference", "ratio"]
Weights = Annotated[tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...], Field(min_length=ROW, max_length=ROW)]

# A waypoint counts only within reach and if the route turns there, so that nothing pulls a vehicle off a straight.
_AT_TURN = "min(waypoint_distance < reach, abs(corner_angle) > 0.02)"
# The paper's equations 1 to 5.
_DISTANCES = {
    "Rwp": "select(at_turn, waypoint_distance / reach, 1)",
    "Rcl": "centre_offset / ordered_speed",
    "Rs": f"min(speed / ordered_speed, {TOP_SHARE})",
}
_HEADINGS = {
    "difference": {"HRab": "heading_error", "HRbc": "heading_error + corner_angle * at_turn"},
    "ratio": {
        "HRab": "heading_ratio(observed_segment_heading, observed_heading)",
        "HRbc": "heading_ratio(observed_next_heading, observed_heading)",
    },
}


class Network(Model):
    """Five inputs, five sigmoid units and one linear output."""

    hidden: Annotated[tuple[Weights, ...], Field(min_length=UNITS, max_length=UNITS)] = ((0.0,) * ROW,) * UNITS
    output: Weights = (0.0,) * ROW

    @classmethod
    def from_weights(cls, weights: np.ndarray) -> Self:
        """From the hidden units' rows followed by the output's, each in the fewest digits that give its float32."""
        *hidden, output = (tuple(float(str(weight)) for weight in row) for row in np.float32(weights).reshape(-1, ROW))
        return cls(hidden=tuple(hidden), output=output)

    @property
    def weights(self) -> tuple[float, ...]:
        return sum((*self.hidden, self.output), ())


class _NeuralModel(Model):
    kind: Literal["neural"] = "neural"
    variant: Variant = "difference"
    reach: Positive  # m: the paper's max(Dwp)
    network: Network = Network()

    def _inputs(self, ordered_speed: Expression) -> dict[str, Expression]:
        scales = {"reach": self.reach, "ordered_speed": ordered_speed}
        scales["at_turn"] = substitute(parse(_AT_TURN), scales)
        return {name: substitute(parse(text), scales) for name, text in (_DISTANCES | _HEADINGS[self.variant]).items()}

    def _output(self, inputs: dict[str, Expression], weights: Sequence[Expression] | None) -> Expression:
        weights = self.network.weights if weights is None else weights
        *hidden, output = (weights[at : at + ROW] for at in range(0, len(weights), ROW))
        return _weighed([("sigmoid", _weighed(list(inputs.values()), row)) for row in hidden], output)


def _weighed(values: Sequence[Expression], row: Sequence[Expression]) -> Expression:
    total: Expression = ("add_product", row[5], row[0], values[0])
    total = ("add_products", total, row[1], values[1], row[2], values[2])
    return ("add_products", total, row[3], values[3], row[4], values[4])


class NeuralSteering(_NeuralModel):
    """Its network gives the change of heading for each metre driven, so a vehicle that stands does not turn."""

    ordered_speed: Positive  # m/s: that of its log, so that a new order or none at all leaves its line alone

    def inputs(self) -> dict[str, Expression]:
        return self._inputs(self.ordered_speed)

    def yaw_rate(self, weights: Sequence[Expression] | None = None) -> Expression:
        """Training passes names for the weights."""
        astray = f"max(abs(centre_offset) - {WIDEST_OFFSET_M}, abs(heading_error) - {WIDEST_HEADING})"
        values = {"output": self._output(self.inputs(), weights), "follower": WaypointSteering().yaw_rate()}
        return substitute(parse(f"select({astray}, follower, on_route * speed * output)"), values)


class NeuralSpeed(_NeuralModel):
    """Its network gives the change of speed each second. Doctrine sees to lights and leaders, which it cannot see."""

    doctrine: Doctrine = Doctrine()  # its limit_factor and turn_grip also bound the network

    def inputs(self) -> dict[str, Expression]:
        return self._inputs("speed_limit")

    def acceleration(self, weights: Sequence[Expression] | None = None) -> Expression:
        """The network's output, kept from stalling and from overspeeding. Training passes names for the weights."""
        # It sees its speed only as a share of the order, so under a faster one it would not slow enough for a corner.
        in_corner = "turn_grip * turn_length / max(abs(corner_angle), 0.001)"
        for_corner = f"sqrt({in_corner} + 2 * comfortable_braking * max(waypoint_distance - turn_length, 0))"
        ceiling = f"min(limit_factor * speed_limit, {for_corner})"
        bounded = f"clamp(output, {CRAWL} - speed, max({ceiling} - speed, -2 * comfortable_braking))"
        values = {"output": self._output(self.inputs(), weights)}
        return substitute(parse(bounded), values | self.doctrine.model_dump())

    def context_base(self) -> ContextBase:
        base = default_hierarchy().filled(self.doctrine)
        return base.changed(base.contexts[0].name, action="speed_network", source="evolved")

    @property
    def context_names(self) -> tuple[str, ...]:
        return self.context_base().context_names

    def listing(self) -> Listing:
        # The rules for lights and leaders balance against doctrine's own free road; then the lower acceleration wins.
        own = {"speed_network": self.acceleration(), FREE_ROAD: self.doctrine.rules("cruise")["action"]}
        return self.context_base().listing() | own
