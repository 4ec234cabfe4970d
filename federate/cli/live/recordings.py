"""Commands that record an exercise, mend a recording and play one back."""

import socket
import zlib
from pathlib import Path
from typing import Annotated

import typer

from ....protocol.errors import SafsimError
from ....protocol.files import check_output, numbered
from ....protocol.observation import STEP_S
from ....protocol.text import printable
from ...guests import PATIENCE_S, guest_name, visit
from ...interrupts import on_interrupt
from ..terminal import LOOPBACK, Listen, NoBrowser, Overwrite, Plugins, announce_pages, load_given_plugins
from .joining import Join, OptionalJoin

commands = typer.Typer()


@commands.command()
def record(
    join: Join,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="An MCAP file. Default: a numbered name.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Record a running exercise until its end or Ctrl-C. An earlier recording of the same run is continued."""
    from ....protocol import recording
    from ...logs import log
    from ...roles.recorder import Recorder, path_for

    path = file or numbered("recording", ".mcap")
    resume = False
    if recording.exercise_of(path):  # ask as a visitor, as senders would wait for a recorder that was refused its file
        with visit(join, "record") as visitor:
            resume = path_for(path, visitor.exercise).exists()
    check_output(path, overwrite or resume)
    # Senders keep observations for a recorder by its name, so the same file must give the same name.
    name = f"recorder-{zlib.crc32(ascii((socket.gethostname(), path.resolve())).encode()):08x}"
    recorder = Recorder(
        join,
        path,
        overwrite,
        name=name,
        resume=resume,
        on_file=lambda file: log.info(f"recording to {file}"),
        patience_s=PATIENCE_S,
    )
    with on_interrupt(recorder.dismiss):
        recorder.run()
    if not recorder.paths:
        raise SafsimError("nothing was recorded, as the exercise ran no step")
    for each in recorder.paths:
        recording.recover(each)
        print(describe_recording(each))


@commands.command()
def recover(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording.")],
    others: Annotated[
        list[Path] | None, typer.Argument(metavar="[OTHER...]", help="Spool files from elsewhere, or other recordings.")
    ] = None,
) -> None:
    """Close a recording that was cut short, and take in the observations that were spooled beside it."""
    from ....protocol import recording

    added = recording.recover(file, others or ())
    print(f"Took in {added:,} observations.\n" * bool(added) + describe_recording(file))


@commands.command()
def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording, or a DIS capture (.pcap, .pcapng).")],
    join: OptionalJoin = None,
    speed: Annotated[float, typer.Option(metavar="X", help="Times real time, up to 1000. 0 begins paused.")] = 1.0,
    begin: Annotated[float | None, typer.Option("--from", metavar="S", min=0, help="Begin at this time.")] = None,
    end: Annotated[float | None, typer.Option("--to", metavar="S", min=0, help="End at this time.")] = None,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="WHO", help="Play only this id, operator or marking. Repeat it.")
    ] = None,
    without: Annotated[list[str] | None, typer.Option(metavar="WHO", help="Leave this one out. Repeat it.")] = None,
    hold: Annotated[
        bool | None, typer.Option("--hold/--no-hold", help="Pause at the end. Default: if it opens a browser.")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option("--scenario", metavar="SCENARIO", help="Play on this one's map, as for a capture.")
    ] = None,
    record_to: Annotated[
        Path | None, typer.Option("--record", metavar="FILE", help="Record it, with whoever drives in it.")
    ] = None,
    overwrite: Overwrite = False,
    dis_exercise: Annotated[
        int | None, typer.Option(metavar="N", help="Also send it to DIS, under this exercise number.")
    ] = None,
    dis_address: Annotated[str | None, typer.Option(metavar="IP", help="Where to; loopback by default.")] = None,
    dis_port: Annotated[int | None, typer.Option(metavar="N", help="The UDP port to send to; 3000 by default.")] = None,
    listen: Listen = LOOPBACK,
    plugins: Plugins = None,
    no_browser: NoBrowser = False,
) -> None:
    """Play a recording in an exercise of its own, with the console, or with --join in one that is running."""
    from ....protocol.documents import validate
    from ....protocol.recording import Recording
    from ....scenarios import Scenario, load_scenario
    from ....scenarios.dis import Dis
    from ...launch.cast import instructors_roles
    from ...launcher import Role, run_exercise
    from ...logs import log
    from ...replay.captures import as_recording
    from ...replay.stage import stage_for
    from ...roles.replay import Programme, Replay

    given = {"exercise": dis_exercise, "address": dis_address, "port": dis_port}
    dis = {key: value for key, value in given.items() if value is not None}
    if join and (dis or scenario or record_to):
        raise SafsimError("--scenario, --record and the --dis options are for a replay's own exercise, not for --join")
    if dis and dis_exercise is None:
        raise SafsimError("give --dis-exercise too: a number that no live exercise on that network is using")
    if record_to and record_to.exists() and file.exists() and record_to.samefile(file):
        raise SafsimError(f"{record_to}: is the file that is played; choose another name")
    gateway = validate(Dis, dis | {"receive": False}, "the --dis options") if dis else None
    choices = {
        "title": file.name,
        "begin": begin,
        "end": end,
        "speed": speed,
        "only": entity or (),
        "without": without or (),
    }
    choices |= {"own_exercise": not join, "hold": not (join or no_browser) if hold is None else hold}
    load_given_plugins(plugins)
    world = load_scenario(scenario) if scenario else None
    if join:
        with visit(join, "replay") as visitor:
            world = Scenario.from_json(visitor.scenario, f"the scenario at {join}")
    with as_recording(file, world) as path:
        programme = validate(Programme, choices | {"path": str(path)}, "options")
        if join:
            player = Replay(join, programme, guest_name("replay"), PATIENCE_S)
            with on_interrupt(player.resign):
                player.run()
            print(printable(f"Played {file} up to {player.position * STEP_S:.1f} s"))
            return
        recording = Recording(path)
        playing = "playing {} from {:.1f} s to {:.1f} s".format(
            file, *(step * STEP_S for step in programme.span(recording))
        )
        stage = stage_for(world or Scenario.from_json(recording.scenario, f"the scenario in {file}"), file.name)
        summary = run_exercise(
            stage.model_copy(update={"dis": gateway}),
            record=record_to,
            overwrite=overwrite,
            roles=[Role("replay", "replay", programme.model_dump()), *instructors_roles(listen)],
            on_address=lambda address: log.info(f"{playing}; join with --join {address}"),
            on_report=announce_pages(no_browser),
        )
    summary.check_complete()
    print(printable(f"Played {file}" + (f", and recorded that in {record_to}" if record_to else "")))


def describe_recording(path: Path) -> str:
    """What it holds and what it lacks, in a few lines."""
    from collections import Counter

    from ....protocol.classes import COLLISIONS, EVENTS, OBSERVATIONS
    from ....protocol.events import BOOKMARK
    from ....protocol.recording import Recording, shortcomings

    recording = Recording(path)
    observed: Counter[int] = Counter()
    for batch in recording.batches(OBSERVATIONS.name):
        observed.update(batch.records["id"].tolist())
    collisions = sum(len(batch.records) for batch in recording.batches(COLLISIONS.name))
    lines = [
        f"{path}: from {recording.first_step * STEP_S:.1f} s to {recording.last_step * STEP_S:.1f} s; "
        f"observations {observed.total():,}, collisions {collisions:,}"
    ]
    for each in recording.operators:
        kind = "a scripted stand-in" if each.scripted else "a person"
        lines.append(f"Operator {each.name}, {kind}: entity {each.entity}, observations {observed[each.entity]:,}")
    for batch in recording.batches(EVENTS.name):
        for mark in batch.records[batch.records["kind"] == BOOKMARK]:
            lines.append(f"Bookmark at {mark['time']:.1f} s: {mark['text'].decode(errors='ignore')}")
    lacks = [f"Incomplete: {line}" for line in shortcomings(recording, every_gap=True)]
    return "\n".join(map(printable, lines + (lacks or ["Nothing is missing."])))
