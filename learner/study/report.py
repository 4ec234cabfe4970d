"""A study's page."""

from collections.abc import Mapping, Sequence

import polars as pl

from ...entities.describe import describe
from ...protocol.text import counted
from ..report.page import Page
from .measures import EVOLVED, IDM, POOLED
from .subjects import Subject

# Each section's file name, heading and introduction, in the page's order.
_SECTIONS = (
    (
        "table-1-learning",
        "Table I. Learning",
        "Each agent against the drive that it learned from, in closed loop. For context, Fernlund and others (2006) "
        "report 2.4 to 8.1 km/h for their five people, in open loop.",
    ),
    (
        "table-2-choices",
        "Table II. Stopping or running at yellow lights",
        "The first seed's agents on the validation drives. table-2-each-light.csv lists every light.",
    ),
    (
        "table-3-generalisation",
        "Table III. Generalisation",
        "Each agent on drives that it has not seen. For context, the paper reports 7.1 to 17.0 km/h and 1.5 to 38 s.",
    ),
    (
        "table-4-stability",
        "Table IV. Forty minutes of driving",
        "The first seed's agents alone in the city scenario, with timed lights, their own steering, a grip limit and "
        "no safety layer. An agent that ignored turns would leave the road.",
    ),
    (
        "table-5-evolved-against-engineered",
        "Table V. Evolved against engineered",
        "On the validation drives. The engineered agent is IDM with signal and turn rules, calibrated to the same "
        "training log. The pooled agent is evolved from all drivers' training logs together. For context, the paper "
        "reports 7.1 and 10.5 km/h for two evolved agents, and 8.5 and 9.0 km/h for hand-built ones.",
    ),
    (
        "paired-differences",
        "Paired differences",
        "The evolved agent's error less the other model's, paired by driver, with a 95% interval over drivers. "
        "Below zero, the evolved agent is closer.",
    ),
    (
        "matrix",
        "Every agent against every driver",
        "Speed error (RMS, km/h) on the validation drives. An agent that has learned a person is closest to that one.",
    ),
    (
        "contexts-along-the-road",
        "The active context along the road",
        "The start of each driver's longest validation drive. The band shows the evolved agent's active context.",
    ),
    (
        "trigger-sweep",
        "Where each agent stops",
        "As in Fernlund's Figure 6, a light under a limit of 50 km/h turns yellow at several distances.",
    ),
    (
        "steering",
        "The neural movement model",
        "The networks of Henninger and others (2000) and the doctrine waypoint follower on the validation routes. "
        "Where a light or a leader held the driver up, both are given the driver's speed.",
    ),
    ("turns", "Through one turn", "The path and the speed of the operator, doctrine and the network."),
)
_UNITS = {"_rms_kmh": " RMS, km/h", "_sd_kmh": " SD, km/h", "_rms_s": " RMS, s", "_sd_s": " SD, s", "_rms_m": " RMS, m"}
_UNITS |= {"_sd_m": " SD, m", "_m": ", m"}


def study_page(
    title: str,
    subjects: Sequence[Subject],
    tables: Mapping[str, pl.DataFrame],
    figures: Mapping[str, str],
    problems: Sequence[str],
) -> Page:
    page = Page(f"Study of {title}")
    seeds = len(subjects[0].evolved)
    simulated = [subject.name for subject in subjects if subject.evolved[0].file.origin.simulated]
    page.paragraph(
        f"{len(subjects)} of the folder's drivers, each learned with {counted(seeds, 'seed')}. Tables give "
        "means over seeds, and lie beside this page as CSV. The papers' own drivers are not available, so their "
        "figures are context and not a comparison on equal data."
        + (f" These drivers are simulated: {', '.join(simulated)}." if simulated else "")
    )
    errors = dict(
        tables["table-5-evolved-against-engineered"].group_by("model").agg(pl.col("speed_rms_kmh").mean()).iter_rows()
    )
    page.headlines(
        {
            f"{model}: mean speed error on unseen drives": f"{errors[model]:.2f} km/h"
            for model in (EVOLVED, IDM, POOLED)
            if model in errors
        }
    )
    if problems:
        page.heading("Left out")
        page.bullets(problems)
    for name, heading, introduction in _SECTIONS:
        if name in tables or name in figures:
            page.heading(heading)
            page.paragraph(introduction)
        if name in tables:
            page.table(tables[name].rename(_in_words))
        if name in figures:
            page.figure(figures[name], f"figures/{name}.svg")
    page.heading("The agents")
    for subject in subjects:
        file = subject.evolved[0].file
        page.heading(f"Driver {subject.name}", 3)
        page.bullets(file.origin.notes)
        page.code(describe(file), "The evolved rules")
    return page


def _in_words(column: str) -> str:
    if column.startswith("driver "):
        return column
    ending = next((ending for ending in _UNITS if column.endswith(ending)), "")
    return column.removesuffix(ending).replace("_", " ") + _UNITS.get(ending, "")
