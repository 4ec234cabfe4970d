"""Commands that learn, score and show agents, and convert logs."""

import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...protocol.errors import InputError, SafsimError
from ...protocol.files import check_output, file_stems, numbered, write_whole
from ...protocol.text import printable
from .terminal import INTERRUPTED, AsJson, Overwrite, Plugins, counted, progress_bar

if TYPE_CHECKING:
    from ...entities import Agent
    from ...learner.learning import Learner
    from ...learner.logs.options import Importing
    from ...learner.logs.track import Track

commands = typer.Typer()

AgentPath = Annotated[Path, typer.Argument(metavar="AGENT", help="An agent file.")]
Driver = Annotated[str | None, typer.Option(metavar="NAME", help="Whose driving, where a log has several drivers.")]
Seed = Annotated[int, typer.Option(metavar="N", help="One seed gives one result.")]
Effort = Annotated[float, typer.Option(metavar="X", help="Search this many times as long.")]
Threads = Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: every core. It changes no result.")]
HierarchyPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Contexts of your own; see `show --hierarchy`.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="WHAT=NAME", help="Name a column by its header or number, as in speed=OBD or t=2."
    ),
]
Units = Annotated[
    list[str] | None,
    typer.Option(
        "--unit", metavar="WHAT=UNIT", help="Name a unit that the log does not show, as in speed=km/h or t=ms."
    ),
]
KeepSlow = Annotated[bool, typer.Option("--keep-slow", help="Keep what looks like walking or parking.")]
MapPath = Annotated[
    str | None,
    typer.Option("--map", metavar="FILE", help="Take signals and limits from an .osm, a SUMO network or a scenario."),
]
LOG_HELP = "GPX, NMEA, CSV, xlsx, SUMO floating-car data, a recording, a DIS capture, or a folder of them."


def _importing(
    columns: list[str] | None,
    units: list[str] | None,
    keep_slow: bool,
    road_map: str | None = None,
    tell: Callable[[str], None] | None = None,
) -> "Importing":
    from ...learner.logs.options import Importing
    from ..logs import log

    def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
        for text in [text for text in texts or () if "=" not in text]:
            raise InputError(option, f"say which column {text!r} is for, as in {option} speed={text}")
        return {what.strip().lower(): value.strip() for what, _, value in (text.partition("=") for text in texts or ())}

    return Importing(pairs("--column", columns), pairs("--unit", units), keep_slow, road_map, tell or log.info)


@commands.command()
def learn(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG...", help=LOG_HELP)],
    out: Annotated[
        Path | None,
        typer.Option(metavar="AGENT", help="The agent file, or with --each-driver a folder. Default: a numbered name."),
    ] = None,
    model: Annotated[
        Literal["cxbr", "nn", "idm"], typer.Option(help="Evolved rules, Henninger's networks, or calibrated IDM.")
    ] = "cxbr",
    steering: Annotated[
        Literal["doctrine", "neural"], typer.Option(help="With neural, it also takes the driver's line through turns.")
    ] = "doctrine",
    variant: Annotated[
        Literal["difference", "ratio"], typer.Option(help="The networks' heading inputs; ratio is the paper's form.")
    ] = "difference",
    driver: Driver = None,
    each_driver: Annotated[bool, typer.Option("--each-driver", help="Learn one agent for every driver.")] = False,
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    road_map: MapPath = None,
    seed: Seed = 0,
    effort: Effort = 1.0,
    islands: Annotated[int, typer.Option(metavar="N", help="Independent searches for each rule.")] = 8,
    threads: Threads = None,
    hierarchy: HierarchyPath = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn an agent that drives like the driver in some logs. Ctrl-C keeps the best so far; run it again to go on."""
    from ...entities.plugins import load_plugins
    from ...learner.learning import Learner, Settings
    from ...learner.logs.read import only_driver, tracks_by_driver
    from ...protocol.documents import validate
    from .observer import TerminalObserver

    load_plugins(plugins or ())
    chosen = {
        "model": model,
        "steering": steering,
        "variant": variant,
        "seed": seed,
        "islands": islands,
        "effort": effort,
    }
    settings = validate(Settings, chosen, "options")
    drivers = tracks_by_driver(logs, driver, _importing(columns, units, keep_slow, road_map))
    out = out or (numbered("agents") if each_driver else numbered("agent", ".json"))
    if each_driver:
        jobs = {out / f"{stem}.json": drivers[name] for stem, name in zip(file_stems(drivers), drivers, strict=True)}
    else:
        jobs = {out: only_driver(drivers, logs, ", or pass --each-driver")}
    learner = Learner(settings, hierarchy, threads)
    if any(_checkpoint_of(path).exists() for path in jobs):  # so this goes on with a run that may have finished some
        jobs = {path: tracks for path, tracks in jobs.items() if not _is_done(learner, path, tracks, logs)}
    for path in jobs:
        _check_not_an_input(path, [*logs, *(plugins or ()), *([hierarchy] if hierarchy else ())])
        check_output(path, overwrite or _is_unfinished(path))
    for path, tracks in jobs.items():
        with progress_bar() as show:
            report = _learn_one(learner.varied(TerminalObserver(show)), tracks, logs, path, out, overwrite)
        print(report)


def _learn_one(
    learner: "Learner", tracks: list["Track"], logs: list[Path], path: Path, out: Path, overwrite: bool
) -> str:
    from ...learner import Interrupted
    from ..logs import log

    try:
        agent = learner.learn(tracks, logs, _checkpoint_of(path))
    except Interrupted as interruption:
        # An agent that --overwrite would have replaced is worth more than an unfinished one.
        kept = path if not path.exists() or _is_unfinished(path) else numbered(path.stem, path.suffix, path.parent)
        interruption.agent.save(kept, overwrite=True)
        log.info(f"saved the best so far in {kept}; the same command with --out {out} goes on from here")
        sys.exit(INTERRUPTED)
    if path.exists() and not (overwrite or _is_unfinished(path)):  # it appeared while this one was learned
        path = numbered(path.stem, path.suffix, path.parent)
    agent.save(path, overwrite=True)
    fit = ", ".join(f"{name} {value:g}" for name, value in agent.file.origin.fit.items())
    return f"Wrote {path}. On its own log: {fit}"


def _checkpoint_of(agent: Path) -> Path:
    return agent.with_name(agent.name + ".checkpoint")


def _agent_at(path: Path) -> "Agent | None":
    from ...entities import load_agent

    try:
        return load_agent(path)
    except InputError:
        return None


def _is_unfinished(path: Path) -> bool:
    from ...learner.learning import UNFINISHED

    return (agent := _agent_at(path)) is not None and UNFINISHED in agent.file.origin.settings


def _is_done(learner: "Learner", path: Path, tracks: list["Track"], logs: list[Path]) -> bool:
    return (
        not _checkpoint_of(path).exists()
        and (agent := _agent_at(path)) is not None
        and learner.has_made(agent, tracks, logs)
    )


def _check_not_an_input(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(output, "is also an input of this command; choose another name")


@commands.command()
def evaluate(
    agent: AgentPath,
    log: Annotated[Path, typer.Argument(metavar="LOG", help=LOG_HELP)],
    trace: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Write the agent's own drive as a tidy log.")
    ] = None,
    driver: Driver = None,
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    road_map: MapPath = None,
    as_json: AsJson = False,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Drive an agent along a log's road in closed loop, and compare it with the driver."""
    from ... import learner
    from ...entities import load_agent
    from ...entities.plugins import load_plugins
    from ...learner.logs.tidy import write_tidy

    load_plugins(plugins or ())
    if trace:
        _check_not_an_input(trace, [agent, log])
        check_output(trace, overwrite)
    result = learner.evaluate(load_agent(agent), log, driver, _importing(columns, units, keep_slow, road_map))
    if trace:
        write_tidy(result.traces, trace, overwrite)
    lines = (f"{name:24}{value}" for name, value in result.figures.items())
    print(json.dumps(result.figures) if as_json else "\n".join(lines))


@commands.command()
def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=LOG_HELP)],
    out: Annotated[Path, typer.Argument(metavar="OUT.csv", help="The tidy log to write.")],
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    overwrite: Overwrite = False,
) -> None:
    """Write any log as a tidy CSV log, with a track for every vehicle, and say what was understood."""
    from ...learner.logs.read import read_log
    from ...learner.logs.tidy import write_tidy

    _check_not_an_input(out, [file])
    check_output(out, overwrite)
    tracks = read_log(file, importing=_importing(columns, units, keep_slow, tell=lambda line: print(printable(line))))
    if (first := next(iter(tracks), None)) is None:
        raise InputError(file, "no vehicle was recorded in it")
    written = write_tidy(tracks if isinstance(tracks, list) else itertools.chain([first], tracks), out, overwrite)
    print(f"Wrote {out}: {counted(written.rows, 'row')} in {counted(written.tracks, 'track')}")


@commands.command()
def road(
    log: Annotated[Path, typer.Argument(metavar="LOG", help=LOG_HELP)],
    out: Annotated[Path | None, typer.Option(metavar="TOML", help="The scenario. Default: a numbered name.")] = None,
    agent: Annotated[Path | None, typer.Option(metavar="FILE", help="Who is to drive it. Default: doctrine.")] = None,
    driver: Driver = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Which drive. Default: the longest.")] = None,
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    road_map: MapPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Save the road of a drive as a scenario, to watch an agent drive it with `safsim run`."""
    from ...learner.evaluation import drives_of
    from ...learner.logs.read import listed, only_driver, tracks_by_driver
    from ...learner.road.saving import scenario_text
    from ...scenarios.scenario import DOCTRINE

    out = out or numbered("road", ".toml")
    _check_not_an_input(out, [log, *(Path(path) for path in (agent, road_map) if path)])
    check_output(out, overwrite)
    if agent and not agent.is_file():
        raise InputError(agent, "no such file")
    tracks = only_driver(tracks_by_driver([log], driver, _importing(columns, units, keep_slow, road_map)), [log])
    if not (chosen := [track for track in tracks if run in (None, track.run)]):
        raise InputError(log, f"has no run {run!r}; it has {listed([track.run for track in tracks])}")
    (drive,) = drives_of([max(chosen, key=lambda track: track.travelled()[-1])], log)
    write_whole(out, scenario_text(drive, _as_named_from(out, agent) if agent else DOCTRINE, log), overwrite)
    course = drive.course
    parts = (
        counted(len(course.limits), "limit"),
        counted(len(course.lights), "light"),
        counted(len(course.turns), "curve"),
    )
    print(printable(f"Wrote {out}: {drive.position[-1] / 1000:.2f} km of {drive.track.run!r}, with {', '.join(parts)}"))


def _as_named_from(scenario: Path, agent: Path) -> str:
    """An agent beside or below the scenario can move with it."""
    folder, agent = scenario.resolve().parent, agent.resolve()
    return f"./{agent.relative_to(folder).as_posix()}" if agent.is_relative_to(folder) else agent.as_posix()


@commands.command()
def show(
    agent: Annotated[Path | None, typer.Argument(metavar="FILE", help="An agent file, or a recording.")] = None,
    python: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also export it as a stand-alone Python module.")
    ] = None,
    hierarchy: Annotated[bool, typer.Option("--hierarchy", help="Print the default contexts, to edit.")] = False,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Print an agent as readable rules, or what a recording holds."""
    from ...entities import load_agent
    from ...entities.cxbr.hierarchy import default_text
    from ...entities.describe import describe
    from ...entities.export import as_python
    from ...entities.plugins import load_plugins
    from ...protocol.recording import is_recording
    from .recordings import describe_recording

    if hierarchy:
        print(default_text(), end="")
        return
    if agent is None:
        raise SafsimError("give an agent file, or --hierarchy")
    if not python and agent.is_file() and is_recording(agent):
        print(describe_recording(agent))
        return
    load_plugins(plugins or ())
    file = load_agent(agent).file
    if python:
        _check_not_an_input(python, [agent, *(plugins or ())])
        write_whole(python, as_python(file), overwrite)
    print(describe(file))
