"""Commands that look at a running exercise, add to it and give it orders, as the console does."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ....protocol.errors import InputError, SafsimError
from ....protocol.observation import STEP_S
from ....protocol.text import counted, printable
from ...guests import PATIENCE_S, guest_name, visit
from ..terminal import AsJson, Plugins, load_given_plugins
from .joining import Join

if TYPE_CHECKING:
    from ....protocol.messages import Acknowledge, Command
    from ...console.errands import Errand

commands = typer.Typer()

Near = Annotated[
    tuple[float, float] | None, typer.Option(metavar="X Y", help="Where it starts, in metres east and north.")
]


@commands.command()
def status(
    join: Join,
    entities: Annotated[bool, typer.Option("--entities", help="Also list every entity.")] = False,
    entity: Annotated[
        int | None, typer.Option(metavar="ID", help="Also show one entity, with the rule that is firing.")
    ] = None,
    plugins: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Show a running exercise's time, and each federate's health, lag and losses."""
    report = look(join)
    if entities or entity is not None:
        load_given_plugins(plugins)
        report["entities"] = [each for each in errand(join).look_at_entities() if entity in (None, each["id"])]
        if entity is not None and not report["entities"]:
            raise SafsimError(f"there is no entity {entity} on the map")
    print(json.dumps(report) if as_json else "\n".join(map(printable, _status_lines(report, entity is not None))))


@commands.command()
def inject(
    agent: Annotated[str, typer.Argument(help="An agent file, or doctrine, or the scenario's name for a driver.")],
    join: Join,
    vehicle: Annotated[str, typer.Option(metavar="TYPE", help="The type of vehicle that it drives.")] = "car",
    near: Near = None,
    plugins: Plugins = None,
    as_json: AsJson = False,
) -> None:
    """Add a vehicle driven by an agent to a running exercise."""
    from ....protocol.messages import Create

    if Path(agent).is_file() or agent not in look(join)["agents"]:
        from ....entities import load_agent

        load_given_plugins(plugins)
        text = load_agent(agent).to_json()
    else:
        text = agent
    answer = give(join, checked(Create, agent=text, vehicle=vehicle, near=near), f"{agent} could not be injected: ")
    time = round(answer.step * STEP_S, 1)
    said = printable(f"Injected {agent} as entity {answer.entity}, at {time} s")
    print(json.dumps({"entity": answer.entity, "time": time}) if as_json else said)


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
    from ....protocol.documents import validate
    from ....protocol.messages import Order
    from ....scenarios.scenario import ConvoyOrder

    given = validate(ConvoyOrder, {"order": order, "speed": speed, "route": places_of(via or [])}, "order")
    answer = give(join, checked(Order, convoy=convoy, order=given.order, speed=given.speed, route=given.route))
    print(printable(f"Gave {convoy} the order at {answer.step * STEP_S:.1f} s"))


def places_of(via: list[str]) -> list[tuple[float, float]]:
    places = []
    for text in via:
        try:
            east, north = map(float, text.split(","))
        except ValueError:
            raise InputError("--via", f"{text!r} is not metres east and north, such as 250,-40") from None
        places.append((east, north))
    return places


def checked(command_type: "type[Command]", **fields: object) -> "Command":
    from pydantic import ValidationError

    from ....protocol.messages import first_problem

    try:
        return command_type.model_validate(fields, strict=False)
    except ValidationError as error:
        raise InputError(command_type.kind, first_problem(error)) from None


def give(join: str, command: "Command", failure: str = "") -> "Acknowledge":
    """Raises SafsimError, whose message begins with `failure`, if the command is refused."""
    from ....protocol import messages
    from ...logs import log

    needs_a_step = messages.Create, messages.Remove, messages.Order, messages.Route, messages.Transfer
    with visit(join, command.kind) as instructor:
        if isinstance(command, needs_a_step) and (health := instructor.ask(messages.Status()).health) and health.frozen:
            log.info("The exercise is frozen. This takes effect when it starts again.")
        answer = instructor.ask(command)
    if not answer.done:
        raise SafsimError(printable(failure + answer.reason))
    return answer


def errand(join: str) -> "Errand":
    from ...console.errands import Errand

    return Errand(join, guest_name("shell"), patience_s=PATIENCE_S)


def look(join: str) -> dict[str, Any]:
    """What `status --json` prints."""
    from ....protocol.messages import Status
    from ....scenarios import Scenario
    from ...console.summaries import agents_of, people_among, timing_of

    with visit(join, "status") as instructor:
        answer, members = instructor.ask(Status()), instructor.members
    if not (health := answer.health):
        raise SafsimError(answer.reason)
    scenario = Scenario.from_json(instructor.scenario, join)
    return {
        "scenario": scenario.name,
        **timing_of(health),
        "federates": [each.model_dump() for each in health.federates if each.name != instructor.name],
        "evicted": health.evicted,
        **people_among(members),
        "convoys": [convoy.name for convoy in scenario.convoys],
        "agents": agents_of(scenario),
    }


def _status_lines(report: dict[str, Any], with_rules: bool) -> list[str]:
    of = "" if report["duration"] is None else f" of {report['duration']:.10g}"
    lines = [f"{report['scenario']}: {report['state']} at {report['time']:.1f}{of} s, run {report['run']}"]
    width = max((len(each["name"]) for each in report["federates"]), default=0)
    for each in report["federates"]:
        facts = [f"lag {each['lag_s']:.1f} s" if each["ready"] else "starting"]
        facts += [counted(each["entities"], "entity", "entities")] if each["entities"] else []
        facts += [f"{kind}: {number:,}" for kind, number in each["faults"].items()] or ["no losses"]
        lines += [f"  {each['name']:{width}}  {', '.join(facts)}", *(f"  {'':{width}}  {n}" for n in each["notes"])]
    lines += [f"Evicted: {', '.join(report['evicted'])}"] if report["evicted"] else []
    for each in report["operators"]:
        kind = ", a scripted stand-in," if each["scripted"] else ""
        lines.append(f"{each['name']}{kind} drives entity {each['id']} at {each['station']}")
    lines += [f"Convoys: {', '.join(report['convoys'])}"] if report["convoys"] else []
    if "entities" in report:
        lines += ["", f"{'entity':>15} {'m east':>9} {'m north':>9} {'m/s':>5}  driver, context and what decided"]
        for each in report["entities"]:
            is_decided_here = each["context"] or each["decided_by"] == "operator"
            driven = [each["driver"], each["dis"], each["context"], is_decided_here and each["decided_by"]]
            speed = "" if each["speed"] is None else f"{each['speed']:.1f}"
            figures = f"{each['id']:15} {each['x']:9.1f} {each['y']:9.1f} {speed:>5}"
            lines.append(f"{figures}  {', '.join(filter(None, driven))}")
            rule = each["rule"] if with_rules and each["rule"] else {}
            lines += [f"  {key}: {rule[key]}" for key in ("while", "from", "until", "acceleration") if rule.get(key)]
    return lines
