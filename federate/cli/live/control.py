"""`safsim control`: the rest of what the console's buttons do."""

from typing import Annotated

import typer

from ....protocol.errors import SafsimError
from ....protocol.observation import STEP_S
from ....protocol.text import printable
from ..terminal import progress_bar
from .instructor import Near, checked, errand, give, look, places_of
from .joining import Join

commands = typer.Typer(help="Start, freeze, reset or stop a running exercise, and all else that the console does.")

Entity = Annotated[int, typer.Argument(help="Its id, as `safsim status --entities` lists it.")]


@commands.command()
def start(join: Join) -> None:
    """Let a frozen exercise go on."""
    _give(join, "start", "Started")


@commands.command()
def freeze(join: Join) -> None:
    """Hold the exercise's time still."""
    _give(join, "freeze", "Frozen")


@commands.command()
def reset(join: Join) -> None:
    """Go back to the start, with a new numbered recording."""
    _give(join, "reset", "Reset")


@commands.command()
def stop(join: Join) -> None:
    """End the exercise for everyone."""
    _give(join, "stop", "Stopped")


@commands.command()
def remove(entity: Entity, join: Join) -> None:
    """Take a SAF's vehicle out of the exercise."""
    _give(join, "remove", f"Removed entity {entity}", entity=entity)


@commands.command()
def route(
    entity: Entity,
    join: Join,
    via: Annotated[list[str], typer.Option(metavar="X,Y", help="Each place to pass, in turn.")],
) -> None:
    """Send a SAF's vehicle past some places. For a convoy, see `safsim order`."""
    from ....protocol.documents import validate
    from ....scenarios.scenario import ConvoyOrder

    places = validate(ConvoyOrder, {"order": "reroute", "route": places_of(via)}, "--via").route
    _give(join, "route", f"Routed entity {entity}", entity=entity, route=places)


@commands.command()
def take_over(
    entity: Entity,
    station: Annotated[str, typer.Argument(help="The station's name, or that of the person at it.")],
    join: Join,
) -> None:
    """Give a SAF's vehicle to a person at a station."""
    status = look(join)
    people = {each["station"]: each["name"] for each in status["operators"]}
    labels = {name: f"{name} ({people[name]})" if name in people else name for name in status["stations"]}
    named = [station] if station in labels else [name for name in labels if people.get(name) == station]
    if len(named) != 1:
        fault = "more than one person is" if named else "no station, and nobody at one, is"
        raise SafsimError(
            printable(f"{fault} named {station!r}; the exercise's stations: {', '.join(labels.values()) or 'none'}")
        )
    _give(join, "transfer", f"Gave entity {entity} to {labels[named[0]]}", entity=entity, to=named[0])


@commands.command()
def hand_back(entity: Entity, join: Join) -> None:
    """Give a vehicle that was taken over back to its agent."""
    _give(join, "transfer", f"Handed entity {entity} back", entity=entity)


@commands.command()
def bookmark(join: Join, text: Annotated[str, typer.Argument(help="What to come back to.")] = "") -> None:
    """Mark this moment on the timeline, and in the recording."""
    print(f"Set a bookmark at {errand(join).set_bookmark(text):.1f} s")


@commands.command()
def seek(
    join: Join,
    time: Annotated[float | None, typer.Option(metavar="S", help="Where to go in the recording.")] = None,
    speed: Annotated[float | None, typer.Option(metavar="X", help="Times real time; 0 pauses.")] = None,
) -> None:
    """Change where a replay is, or how fast it plays."""
    from ....protocol.messages import Seek

    if time is None and speed is None:
        raise SafsimError("seek needs --time, --speed or both")
    give(join, checked(Seek, time=time, speed=speed), "no replay was changed: ")
    changes = [] if time is None else [f"{time:.1f} s"]
    changes += [] if speed is None else [f"{speed:g} times real time"]
    print(f"Set the replay to {' and '.join(changes)}")


@commands.command()
def learn(
    driver: Annotated[str, typer.Argument(help="The operator's name, as `safsim status` lists it.")],
    join: Join,
    inject: Annotated[bool, typer.Option("--inject", help="Then add a vehicle that the new agent drives.")] = False,
    vehicle: Annotated[str | None, typer.Option(metavar="TYPE", help="Default: the operator's own type.")] = None,
    near: Near = None,
) -> None:
    """Learn the next version of an agent from all that an operator has driven, while the exercise goes on."""
    from ....protocol.messages import Fetch

    operators = {each["name"]: each for each in look(join)["operators"]}
    if driver not in operators:
        raise SafsimError(
            printable(f"no operator is named {driver!r}; the exercise has {', '.join(operators) or 'none'}")
        )
    entity, vehicle = operators[driver]["id"], vehicle or operators[driver]["vehicle"]
    with progress_bar() as show:
        version, saved = errand(join).learn(entity, show)
    print(printable(f"Learned version {version} of {driver}. {saved}"))
    if inject:
        agent = give(join, Fetch(entity=entity, version_number=version, part="agent")).text
        _give(join, "create", "Injected it", agent=agent, vehicle=vehicle, near=near)


def _give(join: str, kind: str, done: str, **fields: object) -> None:
    from ....protocol.messages import KINDS, Command

    command_type = KINDS[kind]
    assert issubclass(command_type, Command)
    answer = give(join, checked(command_type, **fields))
    entity = f" as entity {answer.entity}" if kind == "create" else ""
    print(printable(f"{done}{entity} at {answer.step * STEP_S:.1f} s"))
