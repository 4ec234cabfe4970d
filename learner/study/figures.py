"""A study's figures, each of the first seed's agents."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from ...entities.agent import doctrine_agent
from ..evaluation import evaluate_on
from ..fidelity import KMH
from ..logs.track import Track
from ..neural import drive_route
from ..report import plots
from ..route import with_route
from .experiments import SWEEP_LINE_M, sweep
from .subjects import Subject

SHOWN_KM = 4.0
TURN_RADIUS_M = 25.0  # how much of a turn is shown


def all_figures(subjects: Sequence[Subject]) -> dict[str, str]:
    """SVG text, by file name."""
    figures = {"contexts-along-the-road": _along_the_road(subjects), "trigger-sweep": _sweeps(subjects)}
    steering = [subject for subject in subjects if subject.network]
    return figures | ({"turns": _turns(steering)} if steering else {})


def _along_the_road(subjects: Sequence[Subject]) -> str:
    with plots.drawing(0.7 + 2.0 * len(subjects), len(subjects)) as drawing:
        contexts = []
        for axes, subject in zip(drawing.axes, subjects, strict=True):
            drive = max(subject.validation, key=lambda each: each.position[-1])
            evolved, idm = (evaluate_on(agents[0], [drive]).own_drives[0] for agents in (subject.evolved, subject.idm))
            plots.plot_speeds(axes, drive, "driver", evolved, {"calibrated IDM": idm})
            axes.set_title(f"Driver {subject.name}")
            if axes.get_xlabel() == "km":
                axes.set_xlim(0, min(SHOWN_KM, drive.position[-1] / 1000))
            contexts.append(evolved.context)
        drawing.legend(plots.context_key(subjects[0].evolved[0].context_names, np.concatenate(contexts)))
    return drawing.svg


def _sweeps(subjects: Sequence[Subject]) -> str:
    with plots.drawing(0.7 + 1.7 * len(subjects), len(subjects), 2, sharey=True) as drawing:
        panels = [(subject, turning) for subject in subjects for turning in (False, True)]
        for axes, (subject, turning) in zip(drawing.axes, panels, strict=True):
            for shade, (trigger, own) in enumerate(sweep(subject.evolved[0], turning).items()):
                colour = colormaps["viridis"](shade / 5.5)
                axes.plot(
                    SWEEP_LINE_M - own.position, own.track["speed"] * KMH, color=colour, label=f"yellow at {trigger} m"
                )
            axes.axvline(0, color="grey", linewidth=0.6)
            axes.set(
                xlim=(120, -40),
                ylabel="km/h",
                title=f"Agent {subject.name}, {'turning' if turning else 'going straight'}",
            )
        for axes in drawing.axes[-2:]:
            axes.set_xlabel("m before the stop line")
        drawing.legend()
    return drawing.svg


def _turns(subjects: Sequence[Subject]) -> str:
    with plots.drawing(0.5 + 2.8 * len(subjects), len(subjects), 2, width_ratios=(1, 2)) as drawing:
        for row, subject in enumerate(subjects):
            _one_turn(drawing.axes[2 * row], drawing.axes[2 * row + 1], subject)
        drawing.legend()
    return drawing.svg


def _one_turn(on_map: Axes, along: Axes, subject: Subject) -> None:
    """The first sharp turn of the validation drives that is taken with no light in sight, if there is one."""
    assert subject.network
    track = with_route(max((drive.track for drive in subject.validation), key=len))
    middles = (track["turn_distance"] < 2) & (np.abs(track["turn_angle"]) > 0.8)
    lit_lately = np.convolve(np.isfinite(track["light_distance"]), np.ones(150))[: len(track)] > 0
    at = int(np.argmax(middles * (2 - lit_lately)))
    centre, position = complex(track["x"][at], track["y"][at]), track.travelled()
    track = track.part(np.abs(position - position[at]) < 6 * TURN_RADIUS_M)
    runs = {"doctrine": drive_route(doctrine_agent(), track), "network": drive_route(subject.network, track)}
    paths: dict[str, Track] = {"operator": track} | {name: run.track for name, run in runs.items() if run}
    colours = {"operator": plots.DRIVER, "doctrine": plots.ENGINEERED, "network": plots.AGENT}
    if run := runs["network"]:
        on_map.plot(*run.route.T, ":", color="grey", label="route")
    for name, path in paths.items():
        on_map.plot(path["x"], path["y"], color=colours[name], label=name)
        travelled = path.travelled()
        nearest = np.abs(path["x"] + 1j * path["y"] - centre).argmin()
        along.plot(travelled - travelled[nearest], path["speed"] * KMH, color=colours[name])
    limits = {
        f"{axis}lim": (middle - TURN_RADIUS_M, middle + TURN_RADIUS_M)
        for axis, middle in (("x", centre.real), ("y", centre.imag))
    }
    on_map.set(aspect="equal", title=f"Driver {subject.name}", xlabel="m east", ylabel="m north", **limits)
    along.set(xlim=(-4 * TURN_RADIUS_M, 3 * TURN_RADIUS_M), xlabel="m from the middle of the turn", ylabel="km/h")
