"""Commands that run exercises."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...protocol.errors import SafsimError
from ...protocol.observation import STEP_S
from .terminal import INTERRUPTED, AsJson, NoBrowser, Overwrite, Plugins, progress_bar

if TYPE_CHECKING:
    from ...scenarios import Scenario
    from ..launcher import Summary

commands = typer.Typer()

PATIENCE_S = 5.0  # how long a command waits for an exercise to answer

Join = Annotated[str, typer.Option(metavar="ADDRESS", help="The address that `safsim run` printed.")]


@commands.command()
def run(
    scenario: Annotated[str, typer.Argument(help="A TOML file, or a bundled name such as city or road-march.")],
    lockstep: Annotated[
        bool, typer.Option("--lockstep", help="Run as fast as possible, with one result for one seed.")
    ] = False,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds of exercise time.")] = None,
    vehicles: Annotated[int | None, typer.Option(metavar="N", help="How many vehicles the SAFs drive.")] = None,
    agent: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Replace the scenario's drivers. Repeat it for a mix.")
    ] = None,
    federates: Annotated[int | None, typer.Option(metavar="K", help="How many SAF processes share them.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Replace the scenario's seed.")] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help="Record the exercise to this MCAP file.")] = None,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    no_browser: NoBrowser = False,
    as_json: AsJson = False,
) -> None:
    """Run an exercise, with each role in its own process. Ctrl-C ends it and keeps the recording."""
    from ...scenarios import load_scenario
    from ..launcher import run_exercise
    from ..logs import log

    if plugins:  # this loads numba, which the launcher does not otherwise need
        from ...entities.plugins import load_plugins

        load_plugins(plugins)
    loaded = load_scenario(scenario, vehicles=vehicles, agents=agent or (), duration=duration, seed=seed)
    with progress_bar() as show:
        summary = run_exercise(
            loaded,
            lockstep=lockstep,
            federates=federates,
            record=record,
            overwrite=overwrite,
            on_address=lambda address: log.info(f"{_describe(loaded, lockstep)}; federates join at {address}"),
            on_progress=lambda step, last: show(step / max(last, 1), f"{step * STEP_S:.0f} of {last * STEP_S:g} s"),
        )
    print(json.dumps(summary.as_dict()) if as_json else _report(summary))
    if summary.interrupted:
        sys.exit(INTERRUPTED)
    if summary.evicted:
        raise SafsimError(f"the exercise is incomplete: it went on without {', '.join(summary.evicted)}")


@commands.command()
def inject(
    agent: Annotated[Path, typer.Argument(help="An agent file.")],
    join: Join,
    vehicle: Annotated[str, typer.Option(metavar="TYPE", help="The type of vehicle that it drives.")] = "car",
    near: Annotated[
        tuple[float, float] | None, typer.Option(metavar="X Y", help="Where it starts, in metres east and north.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Add a vehicle driven by an agent to a running exercise."""
    from ...entities import load_agent
    from ...entities.plugins import load_plugins
    from ..base import Federate
    from ..launcher import Injection

    load_plugins(plugins or ())
    command = Injection(load_agent(agent), vehicle=vehicle, near=near).command()
    with Federate(join, f"inject-{os.getpid()}", patience_s=PATIENCE_S) as instructor:
        answer = instructor.ask(command)
    if not answer.done:
        raise SafsimError(f"{agent} could not be injected: {answer.reason}")
    print(f"Injected {agent} as entity {answer.entity}, at {answer.step * STEP_S:.1f} s")


@commands.command()
def order(
    convoy: Annotated[str, typer.Argument(help="Its name in the scenario.")],
    order: Annotated[str, typer.Argument(help="halt, resume, speed or reroute.")],
    join: Join,
    speed: Annotated[float | None, typer.Option(metavar="M/S", help="For speed: the new ordered speed.")] = None,
    via: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="For reroute: each place to pass, in turn.")
    ] = None,
) -> None:
    """Give an order to a convoy in a running exercise."""
    from ...protocol.documents import validate
    from ...protocol.messages import Order
    from ...scenarios.scenario import ConvoyOrder
    from ..base import Federate

    route = [place.split(",") for place in via or ()]
    given = validate(ConvoyOrder, {"order": order, "speed": speed, "route": route}, "order")
    with Federate(join, f"order-{os.getpid()}", patience_s=PATIENCE_S) as instructor:
        answer = instructor.ask(Order(convoy=convoy, order=given.order, speed=given.speed, route=given.route))
    if not answer.done:
        raise SafsimError(answer.reason)
    print(f"Gave {convoy} the order at {answer.step * STEP_S:.1f} s")


def _describe(scenario: "Scenario", lockstep: bool) -> str:
    parts = [_count(scenario.vehicle_count, "SAF vehicle")]
    parts += [f"{operator.name} (a scripted stand-in)" for operator in scenario.operators]
    return f"{scenario.name} in {'lockstep' if lockstep else 'real time'}: {', '.join(parts)}"


def _report(summary: "Summary") -> str:
    verb = "Interrupted after" if summary.interrupted else "Ran"
    lines = [
        f"{verb} {summary.steps * STEP_S:g} s of exercise in {summary.stepping_seconds:.1f} s: "
        f"{_count(summary.vehicle_steps, 'vehicle step')}, mean speed {summary.mean_speed:.1f} m/s, "
        f"{_count(summary.collisions, 'collision')}"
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
    if summary.recording:
        lines.append(f"Recorded in {summary.recording}")
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
