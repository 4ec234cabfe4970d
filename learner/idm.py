"""The engineer's model: doctrine's parameters, calibrated to a driver in closed loop by differential evolution."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import differential_evolution

from ..entities.agent_file import IdmSpeed
from ..entities.cxbr.contexts import Habits
from ..entities.cxbr.hierarchy import default_hierarchy
from ..entities.doctrine import Doctrine
from .closed_loop.course import Drive, usual_limit
from .closed_loop.episodes import pack
from .closed_loop.rollout import score
from .gencl.draft import Draft
from .gencl.segmentation import Segments

BOUNDS = {
    "max_acceleration": (0.3, 4.0),
    "comfortable_braking": (0.5, 6.0),
    "time_headway": (0.2, 3.5),
    "standstill_gap": (0.3, 10.0),
    "stop_margin": (0.3, 15.0),
    "limit_factor": (0.5, 1.6),
    "yellow_braking": (0.5, 8.0),
    "turn_grip": (0.5, 10.0),
    "turn_length": (4.0, 40.0),
}
GENERATIONS = 60


def calibrate_idm(drives: Sequence[Drive], seed: int) -> tuple[IdmSpeed, Habits]:
    """Parameters that the drives do not exercise keep their stock values."""
    hierarchy, habits = default_hierarchy(), Habits(usual_limit=usual_limit(drives))
    segments = Segments(drives, hierarchy, habits)
    by_name = Doctrine.model_construct(None, **{name: name for name in BOUNDS})
    program = Draft(hierarchy.filled(by_name), habits, frozenset(segments.absent)).program(dict(Doctrine()))
    bounds = {name: limits for name, limits in BOUNDS.items() if name in program.parameters}
    if not any(drive.track.has("speed_limit") for drive in drives):
        # With no limit to compare with, the desired speed says nothing of how the driver treats limits.
        bounds["usual_limit"] = 0.5 * habits.usual_limit, min(1.5 * habits.usual_limit, 100)
        del bounds["limit_factor"]
    constants = [program.parameters[name] for name in bounds]
    random = np.random.default_rng(seed)
    steps = max(steps for name, steps in segments.steps.items() if name not in segments.absent)
    lanes = pack(segments.all_episodes(2 * steps, random))

    def loss(values: np.ndarray) -> float:
        program.constants[constants] = values
        return score(program, lanes)[0]

    found = differential_evolution(
        loss, list(bounds.values()), maxiter=GENERATIONS, popsize=10, polish=False, rng=random
    )
    values = {name: round(value, 3) for name, value in zip(bounds, found.x.tolist(), strict=True)}
    habits = Habits(usual_limit=values.pop("usual_limit", habits.usual_limit))
    return IdmSpeed.model_validate(values), habits
