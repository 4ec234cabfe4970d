"""Drives an agent along logged drives, and scores it against the driver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..entities.agent import Agent
from ..protocol.errors import InputError
from .closed_loop.course import Drive, drives_from
from .closed_loop.own_drive import OwnDrive, own_drive
from .fidelity import KMH, STANDING, Figures, figures, pooled_rms
from .logs.options import AS_WRITTEN, Importing
from .logs.read import only_driver, tracks_by_driver
from .logs.track import Track
from .neural import RouteDrive, drive_route
from .road.inference import with_road

LEAST_MOVING_STEPS = 30


@dataclass(frozen=True)
class Evaluation:
    figures: Figures
    drives: list[Drive]
    own_drives: list[OwnDrive]  # along the driver's path
    traces: list[Track]  # the same, but on the agent's own line where a network steers


def drives_of(tracks: Sequence[Track], source: object) -> list[Drive]:
    """Tracks at 10 Hz with their courses. What a log does not say of its road is inferred."""
    if not any(
        (track["speed"] > STANDING).sum() >= LEAST_MOVING_STEPS and track.travelled()[-1] > 10 for track in tracks
    ):
        raise InputError(
            source, f"{tracks[0].driver!r} never drives for 3 s and 10 m on end, which is too little to use"
        )
    return drives_from([with_road(track) for track in tracks])


def evaluate(agent: Agent, log: str | Path, driver: str | None = None, importing: Importing = AS_WRITTEN) -> Evaluation:
    """Score an agent against a log's only driver, its own driver among several, or the one named."""
    drivers = tracks_by_driver([Path(log)], driver, importing)
    tracks = drivers.get(agent.file.origin.driver) or only_driver(drivers, [Path(log)])
    return evaluate_on(agent, drives_of(tracks, log))


def evaluate_on(agent: Agent, drives: list[Drive]) -> Evaluation:
    own_drives = [own_drive(agent.program, drive, agent.name) for drive in drives]
    result, traces = figures(drives, own_drives), [own.track for own in own_drives]
    # A speed network reads the route, but only a course has lights and leaders; there it drives as with no route.
    in_traffic = any(len(drive.course.lights) or len(drive.course.leader) for drive in drives)
    own_speed = agent.file.speed.kind == "neural" and not in_traffic
    steered = [drive_route(agent, drive.track, own_speed) if agent.steering == "neural" else None for drive in drives]
    if routed := [each for each in steered if each]:
        steps = [len(each.track) for each in routed]
        lateral = {"lateral_rms_m": pooled_rms([each.lateral_rms for each in routed], steps)}
        if own_speed:
            speed_rms = pooled_rms([each.speed_rms * KMH for each in routed], steps)
            result = {"compared_by": "position", "speed_rms_kmh": speed_rms, "finished": True}
        result |= lateral | {"finished": bool(result["finished"]) and all(each.finished for each in routed)}
        traces = [
            own.track if each is None else replace(each.track, driver=agent.name) if own_speed else _on_line(own, each)
            for own, each in zip(own_drives, steered, strict=True)
        ]
    return Evaluation(result, drives, own_drives, traces)


def _on_line(own: OwnDrive, steered: RouteDrive) -> Track:
    along = steered.track.travelled()
    line = {axis: np.interp(own.position, along, steered.track[axis]) for axis in ("x", "y")}
    return replace(own.track, columns=own.track.columns | line)
