"""Figures of drives, as SVG text."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...protocol.observation import STEP_S
from ..closed_loop.course import GREEN_AT, LINE_M, NEVER, Drive
from ..closed_loop.own_drive import OwnDrive
from ..fidelity import KMH, compared_by_time
from ..logs.track import Track, spells

DRIVER, AGENT, ENGINEERED, ROAD = "#1d2430", "#1f6fd0", "#e08a1e", "#cfd5de"
WIDTH_IN = 11
_CONTEXT_COLOURS = ("#aab4c3", "#8e5bd0", "#e0b81e", "#2e9e5b", "#d43d3d", "#17a2b8", "#e377c2", "#8c564b")
_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "safsim",  # so that one result gives one file
    "text.parse_math": False,  # a driver's name is not a formula
}


class Drawing:
    def __init__(self, height_in: float, rows: int, columns: int, **options: Any) -> None:
        self.figure = Figure((WIDTH_IN, height_in), layout="constrained")
        self.axes: list[Axes] = list(self.figure.subplots(rows, columns, squeeze=False, **options).ravel())
        self.svg = ""

    def legend(self, extra: Sequence[Line2D] = ()) -> None:
        lines = {line.get_label(): line for axes in self.axes for line in axes.get_legend_handles_labels()[0]}
        self.figure.legend(handles=[*lines.values(), *extra], loc="outside upper center", ncols=6)


@contextlib.contextmanager
def drawing(height_in: float, rows: int = 1, columns: int = 1, **options: Any) -> Iterator[Drawing]:
    """A grid of axes in the reports' style. Its `svg` is filled when the block ends."""
    with matplotlib.rc_context(_STYLE):
        result = Drawing(height_in, rows, columns, **options)
        yield result
        text = io.StringIO()
        result.figure.savefig(
            text, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None}
        )
        result.svg = text.getvalue()


def context_colour(index: int) -> str:
    return _CONTEXT_COLOURS[index % len(_CONTEXT_COLOURS)]


def context_key(names: Sequence[str], used: np.ndarray) -> list[Line2D]:
    return [Line2D([], [], color=context_colour(at), linewidth=5, label=names[at]) for at in np.unique(used)]


def plot_speeds(axes: Axes, drive: Drive, driver: str, own: OwnDrive, others: Mapping[str, OwnDrive]) -> None:
    """Speed along the road, or in time behind a leader, with the agent's active context as a band beneath."""
    by_time = compared_by_time([drive])

    def along(position: np.ndarray) -> np.ndarray:
        return np.arange(len(position)) * STEP_S if by_time else position / 1000

    axes.plot(along(drive.position), drive.track["speed"] * KMH, color=DRIVER, label=driver)
    for name, other in others.items():
        axes.plot(along(other.position), other.track["speed"] * KMH, color=ENGINEERED, linewidth=0.8, label=name)
    axes.plot(along(own.position), own.track["speed"] * KMH, color=AGENT, label="learned agent")
    if drive.track.has("speed_limit"):
        axes.plot(along(drive.position), drive.track["speed_limit"] * KMH, ":", color="grey", label="limit")
    plot_contexts(axes, along(own.position), own.context)
    axes.set(ylabel="km/h", xlabel="s" if by_time else "km")


def plot_contexts(axes: Axes, along: np.ndarray, context: np.ndarray) -> None:
    for index in np.unique(context):
        starts, stops = along[np.minimum(spells(context == index), len(along) - 1)].T
        axes.broken_barh(
            list(zip(starts, stops - starts, strict=True)), (-7, 4), color=context_colour(index), linewidth=0
        )


def plot_course(axes: Axes, drive: Drive) -> None:
    """The driver's path, with its lights."""
    track, lights = drive.track, drive.course.lights
    axes.plot(track["x"], track["y"], color=DRIVER)
    for changes, colour, label in (
        (True, "#d43d3d", "light that changes"),
        (False, "#2e9e5b", "light that stays green"),
    ):
        lines = lights[(lights[:, GREEN_AT] < NEVER) == changes, LINE_M]
        axes.plot(
            *(np.interp(lines, drive.position, track[axis]) for axis in "xy"), "o", color=colour, ms=4, label=label
        )
    _as_map(axes)


def plot_roads(axes: Axes, roads: Sequence[np.ndarray], path: Track, context: np.ndarray) -> None:
    """A road network, and a path on it that is coloured by the active context."""
    axes.add_collection(LineCollection(list(roads), colors=ROAD, linewidths=1))
    points = np.c_[path["x"], path["y"]]
    for index in np.unique(context):
        pieces = [points[start : stop + 1] for start, stop in spells(context == index)]
        axes.add_collection(LineCollection(pieces, colors=context_colour(index), linewidths=4))
    axes.autoscale()
    _as_map(axes)


def _as_map(axes: Axes) -> None:
    axes.set(aspect="equal", xlabel="m east", ylabel="m north")
