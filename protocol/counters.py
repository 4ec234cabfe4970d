"""What a fleet counts. All are whole numbers, so that the sum over fleets does not depend on how vehicles are split."""

from dataclasses import astuple, dataclass

from .observation import STEP_S


@dataclass(frozen=True)
class Counters:
    vehicle_steps: int = 0
    distance_mm: int = 0
    fallback_steps: int = 0  # these four say who decided, where no operator did
    evolved_steps: int = 0
    safety_steps: int = 0
    ordered_steps: int = 0
    junction_steps: int = 0  # in a junction, or on the way up to its line
    junction_safety_steps: int = 0
    collisions: int = 0
    off_road: int = 0  # times that a vehicle left the road
    stuck: int = 0  # times that a vehicle stood for five minutes without an order to
    entered: int = 0  # after time 0
    left: int = 0
    lane_changes: int = 0
    waits_cut_short: int = 0  # took its turn after giving way for too long
    deadlocks_broken: int = 0  # took another exit, or entered a junction whose exit stayed full
    stalls_broken: int = 0  # an agent that would not move off was pushed

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    def summary(self) -> dict[str, int | float]:
        steps = max(self.vehicle_steps, 1)
        open_road_steps = max(self.vehicle_steps - self.junction_steps, 1)
        events = "collisions off_road stuck entered left lane_changes waits_cut_short deadlocks_broken stalls_broken"
        return {
            "vehicle_steps": self.vehicle_steps,
            "mean_speed": round(self.distance_mm / 1000 / (steps * STEP_S), 3),
            **{name: getattr(self, name) for name in events.split()},
            "evolved_share": round(self.evolved_steps / steps, 5),
            "fallback_share": round(self.fallback_steps / steps, 5),
            "safety_share": round(self.safety_steps / steps, 5),
            "ordered_share": round(self.ordered_steps / steps, 5),
            "safety_share_away_from_junctions": round(
                (self.safety_steps - self.junction_safety_steps) / open_road_steps, 5
            ),
        }
