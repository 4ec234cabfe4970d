"""Commands that run exercises."""

import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ....protocol.observation import STEP_S
from ....protocol.text import counted
from ...guests import guest_name
from ..overview import WholeSentences
from ..terminal import (
    INTERRUPTED,
    LOOPBACK,
    SCENARIO_HELP,
    Agents,
    AsJson,
    Listen,
    NoBrowser,
    Overwrite,
    Plugins,
    Vehicles,
    announce_page,
    announce_pages,
    load_given_plugins,
    progress_bar,
)
from . import control, instructor
from .joining import Join

if TYPE_CHECKING:
    from ....scenarios import Scenario
    from ...launcher import Summary

commands = typer.Typer()


@commands.command()
def run(
    scenario: Annotated[str, typer.Argument(help=SCENARIO_HELP)],
    lockstep: Annotated[
        bool, typer.Option("--lockstep", help="Run as fast as possible, with one result for one seed.")
    ] = False,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds of exercise time.")] = None,
    vehicles: Vehicles = None,
    agent: Agents = None,
    federates: Annotated[int | None, typer.Option(metavar="K", help="How many processes share the traffic.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Replace the scenario's seed.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the exercise to this MCAP file.")] = None,
    overwrite: Overwrite = False,
    here: Annotated[
        bool, typer.Option("--here", help="Run everything on this machine, whatever hosts the scenario names.")
    ] = False,
    listen: Listen = LOOPBACK,
    plugins: Plugins = None,
    no_browser: NoBrowser = False,
    as_json: AsJson = False,
) -> None:
    """Run an exercise and, in real time, open its console. Ctrl-C ends it and keeps the recording."""
    from ....scenarios import load_scenario
    from ...launch.cast import instructors_roles, on_one_machine
    from ...launcher import run_exercise
    from ...logs import log

    load_given_plugins(plugins)
    loaded = load_scenario(scenario, vehicles=vehicles, agents=agent or (), duration=duration, seed=seed)
    loaded = on_one_machine(loaded) if here else loaded
    with progress_bar() as show:
        summary = run_exercise(
            loaded,
            lockstep=lockstep,
            federates=federates,
            record=record,
            overwrite=overwrite,
            roles=() if lockstep else instructors_roles(listen),
            on_report=announce_pages(no_browser),
            on_address=lambda address: log.info(f"{_describe(loaded, lockstep)}; join with --join {address}"),
            on_progress=lambda step, last: show(step / max(last, 1), f"{step * STEP_S:.0f} of {last * STEP_S:g} s"),
        )
    print(json.dumps(summary.as_dict()) if as_json else _report(summary))
    if summary.interrupted:
        sys.exit(INTERRUPTED)
    summary.check_complete()


@commands.command()
def console(join: Join, listen: Listen = LOOPBACK, plugins: Plugins = None, no_browser: NoBrowser = False) -> None:
    """Open a console on an exercise that is already running. Ctrl-C closes it, and the exercise goes on."""
    from ...console.console import Console

    load_given_plugins(plugins)
    joined = Console(join, guest_name("console"), listen, lambda url: announce_page("console", url, no_browser))
    with contextlib.suppress(KeyboardInterrupt):
        joined.run()


commands.add_typer(instructor.commands)
commands.add_typer(control.commands, name="control", cls=WholeSentences, no_args_is_help=True)


def _describe(scenario: "Scenario", lockstep: bool) -> str:
    parts = [counted(scenario.vehicle_count, "SAF vehicle")]
    people = {name for host in scenario.hosts for name in host.stations}
    parts += [each.name if each.name in people else f"{each.name} (a scripted stand-in)" for each in scenario.operators]
    return f"{scenario.name} in {'lockstep' if lockstep else 'real time'}: {', '.join(parts)}"


def _report(summary: "Summary") -> str:
    verb = "Interrupted after" if summary.interrupted else "Ran"
    lines = [
        f"{verb} {summary.steps * STEP_S:g} s of exercise in {summary.stepping_seconds:.1f} s: "
        f"{counted(summary.vehicle_steps, 'vehicle step')}, mean speed {summary.mean_speed:.1f} m/s, "
        f"{counted(summary.collisions, 'collision')}"
    ]
    counts = summary.counters
    deciders = {"evolved code": "evolved", "doctrine": "fallback", "the safety layer": "safety", "orders": "ordered"}
    if shares := [f"{name} {share:.1%}" for name, key in deciders.items() if (share := counts[f"{key}_share"])]:
        lines.append(f"Steps decided by {', '.join(shares)}")
    events = "entered", "left", "off_road", "stuck", "deadlocks_broken", "stalls_broken"
    if happened := [f"{name.replace('_', ' ')} {counts[name]:,}" for name in events if counts[name]]:
        lines.append(f"Vehicles: {', '.join(happened)}")
    if summary.state_digest:
        lines.append(f"State digest {summary.state_digest}")
    if summary.rejoined:
        lines.append(f"Fell silent, and came back: {', '.join(summary.rejoined)}")
    if summary.restarted:
        lines.append(f"Started again after a failure: {', '.join(summary.restarted)}")
    if summary.recordings:
        lines.append(f"Recorded in {', '.join(map(str, summary.recordings))}")
    return "\n".join(lines)
