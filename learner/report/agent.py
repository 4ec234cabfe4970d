"""The report on one agent: how like its driver it drives, and its rules."""

from pathlib import Path

import numpy as np

from ...entities import Agent
from ...entities.describe import describe
from ...protocol.observation import STEP_S
from ..evaluation import Evaluation
from . import plots
from .page import Page

DRIVES_DRAWN = 4  # the longest
_HEADLINES = {
    "speed_rms_kmh": ("speed error (RMS) on the driving it learned from", "{:.1f} km/h"),
    "correlation": ("correlation with the driver's speed", "{:.3f}"),
    "same_choice_at_yellow": ("same choice at yellow lights", "{:.0%}"),
    "gap_rms_m": ("gap error (RMS) behind the leader", "{:.1f} m"),
}


def fit_headlines(fit: Evaluation) -> dict[str, str]:
    """Those of the main figures that this driving gave."""
    known = {name: value for name, value in fit.figures.items() if value is not None}
    return {label: form.format(known[name]) for name, (label, form) in _HEADLINES.items() if name in known}


def agent_page(title: str, agent: Agent, fit: Evaluation, path: Path) -> Page:
    origin = agent.file.origin
    km = sum(drive.position[-1] for drive in fit.drives) / 1000
    minutes = sum(len(drive.track) for drive in fit.drives) * STEP_S / 60
    page = Page(title)
    page.paragraph(
        f"Learned from {km:.1f} km of driving in {minutes:.1f} minutes, and saved as {path.name}. "
        + "The driver is simulated, and not a person. " * origin.simulated
        + "The figures come from the agent driving the same road in closed loop; on other roads it will be less close."
    )
    page.headlines(fit_headlines(fit))
    if origin.notes:
        page.heading("What this driving does not show")
        page.bullets(origin.notes)
    page.heading("The driver and the agent")
    longest = sorted(np.argsort([-len(drive.track) for drive in fit.drives])[:DRIVES_DRAWN])
    with plots.drawing(0.6 + 2.2 * len(longest), len(longest), sharey=True) as drawing:
        for axes, index in zip(drawing.axes, longest, strict=True):
            plots.plot_speeds(axes, fit.drives[index], "driver", fit.own_drives[index], {})
        used = np.concatenate([fit.own_drives[index].context for index in longest])
        drawing.legend(plots.context_key(agent.context_names, used))
    shown = f"The {len(longest)} longest of {len(fit.drives)} stretches. " * (len(fit.drives) > len(longest))
    page.figure(drawing.svg, f"{shown}The band shows the agent's active context.")
    page.heading("The evolved rules")
    page.code(describe(agent.file))
    return page
