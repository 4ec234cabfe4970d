"""The whole loop in one go: record a stand-in, learn an agent from the recording, and inject it into traffic."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..entities import Agent
from ..entities.describe import describe
from ..learner import Evaluation, Observer, evaluate, learn
from ..learner.fidelity import KMH
from ..learner.logs.track import Track
from ..learner.report import plots
from ..learner.report.agent import fit_headlines
from ..learner.report.page import Page
from ..protocol.files import check_output, write_whole
from ..protocol.observation import STEP_S
from ..protocol.recording import Recording
from ..scenarios import Scenario, load_scenario
from ..scenarios.network import build_network
from .launcher import Injection, Summary, run_exercise
from .logs import log
from .roles.rehearsal import compiling_the_learner

ISLANDS = 4  # half of a full search
TRAFFIC_VEHICLES = 150
TRAFFIC_S = 300
INJECTED_AT_STEP = 100
PROFILE_ROWS = 3


@dataclass(frozen=True)
class DemoFiles:
    recording: Path
    agent: Path
    exercise: Path
    report: Path


def run_demo(folder: Path, overwrite: bool, show: Callable[[float, str], None], observer: Observer) -> DemoFiles:
    files = DemoFiles(*(folder / name for name in ("drive.mcap", "agent.json", "exercise.mcap", "report.html")))
    for path in vars(files).values():
        check_output(path, overwrite)

    def exercise(scenario: Scenario, record: Path, doing: str, *injections: Injection) -> Summary:
        summary = run_exercise(
            scenario,
            lockstep=True,
            record=record,
            overwrite=overwrite,
            injections=injections,
            on_progress=lambda step, last: show(step / last, doing),
        )
        if summary.interrupted:
            raise KeyboardInterrupt
        return summary

    log.info("1/3 recording a scripted stand-in on the training drive")
    with compiling_the_learner():
        exercise(load_scenario("training-drive"), files.recording, "recording")
    log.info("2/3 evolving an agent from that recording")
    agent = learn(files.recording, islands=ISLANDS, observer=observer)
    agent.save(files.agent, overwrite)
    log.info("3/3 injecting the agent into city traffic")
    city = load_scenario("city", vehicles=TRAFFIC_VEHICLES, duration=TRAFFIC_S)
    summary = exercise(city, files.exercise, "driving", Injection(agent, INJECTED_AT_STEP))

    page = Page("From a recorded drive to an agent in traffic")
    _describe_learning(page, agent, evaluate(agent, files.recording), files)
    _describe_exercise(page, agent, city, summary, files)
    write_whole(files.report, page.html(), overwrite)
    return files


def _describe_learning(page: Page, agent: Agent, fit: Evaluation, files: DemoFiles) -> None:
    drive, own = fit.drives[0], fit.own_drives[0]
    km = drive.position[-1] / 1000
    page.paragraph(
        f"A scripted stand-in, which is a simulated driver and not a person, drove {km:.1f} km at a station and was "
        f"recorded in {files.recording.name}. An agent was evolved from that recording alone, starting from empty "
        "contexts, and then joined a second exercise. Everything here was computed in this run."
    )
    page.headlines(fit_headlines(fit))
    page.heading("The stand-in and its agent")
    with plots.drawing(7, PROFILE_ROWS, sharey=True) as drawing:
        for row, axes in enumerate(drawing.axes):
            plots.plot_speeds(axes, drive, "scripted stand-in", own, {})
            axes.set_xlim(km * row / PROFILE_ROWS, km * (row + 1) / PROFILE_ROWS)
        drawing.legend(plots.context_key(agent.context_names, own.context))
    page.figure(
        drawing.svg, "The agent drives the whole road in one closed-loop run. The band shows its active context."
    )
    with plots.drawing(2.4) as drawing:
        plots.plot_course(drawing.axes[0], drive)
        drawing.legend()
    page.figure(drawing.svg, "The training drive.")
    page.heading("The evolved code")
    page.paragraph(f"This is {files.agent.name}, from a short search (--islands {ISLANDS}).")
    page.code(describe(agent.file))


def _describe_exercise(page: Page, agent: Agent, city: Scenario, summary: Summary, files: DemoFiles) -> None:
    batches = [batch.records for batch in Recording(files.exercise).batches("entity_state")]
    states = np.concatenate([records[records["id"] == summary.injected[0]] for records in batches])
    path = Track(agent.name, "", {"t": states["time"], "x": states["x"], "y": states["y"], "speed": states["speed"]})
    page.heading("Injected into traffic")
    page.paragraph(
        f"After {INJECTED_AT_STEP * STEP_S:g} s the agent joined {TRAFFIC_VEHICLES} doctrine drivers in the city "
        f"scenario, recorded in {files.exercise.name}. It drove {path.travelled()[-1] / 1000:.1f} km there, and the "
        f"exercise had {summary.collisions} collisions."
    )
    with plots.drawing(4.6, 1, 2) as drawing:
        on_map, in_time = drawing.axes
        plots.plot_roads(on_map, build_network(city).centre_lines(), path, states["context"])
        others = batches[-1][batches[-1]["id"] != summary.injected[0]]
        on_map.plot(others["x"], others["y"], ".", color=plots.DRIVER, markersize=3, label="other traffic at the end")
        in_time.plot(path["t"], path["speed"] * KMH, color=plots.AGENT, label="learned agent")
        plots.plot_contexts(in_time, path["t"], states["context"])
        in_time.set(xlabel="s", ylabel="km/h")
        drawing.legend(plots.context_key(agent.context_names, states["context"]))
    page.figure(drawing.svg, "The agent's path and speed, coloured by its active context.")
