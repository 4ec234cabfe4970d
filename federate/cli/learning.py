"""Commands that learn, score and show agents, and convert logs."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...protocol.errors import InputError, SafsimError
from ...protocol.files import check_output, file_stems, numbered, write_whole
from . import importing
from .importing import LOG_HELP, Columns, Driver, KeepSlow, MapPath, Units, check_not_an_input, importing_of
from .terminal import INTERRUPTED, AsJson, Overwrite, Plugins, progress_bar, suggest

if TYPE_CHECKING:
    from ...entities import Agent
    from ...learner.learning import Learner, Material
    from ...learner.workers import Workers

commands = typer.Typer()
commands.add_typer(importing.commands)

AgentPath = Annotated[Path, typer.Argument(metavar="AGENT", help="An agent file.")]
Seed = Annotated[int, typer.Option(metavar="N", help="One seed gives one result.")]
Effort = Annotated[float, typer.Option(metavar="X", help="Search this many times as long.")]
Threads = Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: every core. It changes no result.")]
ClusterAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler. It changes no result.")
]
ClusterKey = Annotated[Path | None, typer.Option(metavar="FILE", help="The cluster's TLS certificate and key.")]
DeviceName = Annotated[
    Literal["cpu", "cuda"], typer.Option(help="With cuda, rules evolve on an NVIDIA GPU, in a larger search.")
]
HierarchyPath = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Contexts of your own; see `show --hierarchy`.")
]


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
    device: DeviceName = "cpu",
    threads: Threads = None,
    cluster: ClusterAddress = None,
    cluster_key: ClusterKey = None,
    hierarchy: HierarchyPath = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn an agent that drives like the driver in some logs. Ctrl-C keeps the best so far; run it again to go on."""
    from ...entities.plugins import load_plugins
    from ...learner.learning import Learner, Material, Observer, Settings
    from ...learner.logs.read import only_driver, tracks_by_driver
    from ...learner.workers import open_workers
    from ...protocol.documents import validate
    from ..logs import log
    from .observer import TerminalObserver

    load_plugins(plugins or ())
    chosen = {
        "model": model,
        "steering": steering,
        "variant": variant,
        "seed": seed,
        "islands": islands,
        "effort": effort,
        "device": device,
    }
    settings = validate(Settings, chosen, "options")
    drivers = tracks_by_driver(logs, driver, importing_of(columns, units, keep_slow, road_map))
    out = out or (numbered("agents") if each_driver else numbered("agent", ".json"))
    if each_driver:
        named = zip(file_stems(drivers), drivers.values(), strict=True)
        jobs = {out / f"{stem}.json": Material.of(tracks, logs) for stem, tracks in named}
    else:
        jobs = {out: Material.of(only_driver(drivers, logs, ", or pass --each-driver"), logs)}
    with open_workers(threads, cluster, cluster_key, log.warning) as workers:
        learner = Learner(settings, hierarchy, workers, Observer())
        if any(_checkpoint_of(path).exists() for path in jobs):  # so this goes on with a run that may have ended some
            jobs = {path: material for path, material in jobs.items() if not _is_done(learner, path, material)}
        for path in jobs:
            check_not_an_input(path, [*logs, *(plugins or ()), *([hierarchy] if hierarchy else ())])
            check_output(path, overwrite or _is_unfinished(path))
        with resumable(out, workers):
            for path, material in jobs.items():
                with progress_bar() as show:
                    written, agent = _learn_one(learner.varied(TerminalObserver(show)), material, path, overwrite)
                fit = ", ".join(f"{name} {value:g}" for name, value in agent.file.origin.fit.items())
                print(f"Wrote {written}. On its own log: {fit}")
                if not each_driver:
                    with_plugins = [word for plugin in plugins or () for word in ("--plugin", plugin)]
                    suggest("see it in traffic", "run", "city", "--agent", written, *with_plugins)


@contextlib.contextmanager
def resumable(out: Path, workers: "Workers") -> Iterator[None]:
    """When Ctrl-C or a failure of the workers stops the work, say how to go on with it."""
    from ...learner.workers import WorkersError
    from ..logs import log

    advice = f"the same command with --out {out} goes on from here"
    try:
        yield
    except WorkersError as error:
        raise SafsimError(f"{error}; {advice}") from None
    except KeyboardInterrupt:
        workers.close()
        log.info(f"stopped; {advice}")
        sys.stdout.flush()
        os._exit(INTERRUPTED)  # an ordinary exit would wait for the kernels that threads are in


def _learn_one(learner: "Learner", material: "Material", path: Path, overwrite: bool) -> tuple[Path, "Agent"]:
    from ...learner import Interrupted
    from ..logs import log

    try:
        agent = learner.learn(material, _checkpoint_of(path))
    except Interrupted as interruption:
        # An agent that --overwrite would have replaced is worth more than an unfinished one.
        kept = path if not path.exists() or _is_unfinished(path) else numbered(path.stem, path.suffix, path.parent)
        interruption.agent.save(kept, overwrite=True)
        log.info(f"saved the best so far in {kept}")
        raise
    if path.exists() and not (overwrite or _is_unfinished(path)):  # it appeared while this one was learned
        path = numbered(path.stem, path.suffix, path.parent)
    agent.save(path, overwrite=True)
    return path, agent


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


def _is_done(learner: "Learner", path: Path, material: "Material") -> bool:
    return (
        not _checkpoint_of(path).exists()
        and (agent := _agent_at(path)) is not None
        and learner.has_made(agent, material)
    )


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
        check_not_an_input(trace, [agent, log])
        check_output(trace, overwrite)
    result = learner.evaluate(load_agent(agent), log, driver, importing_of(columns, units, keep_slow, road_map))
    if trace:
        write_tidy(result.traces, trace, overwrite)
    lines = (f"{name:24}{value}" for name, value in result.figures.items())
    print(json.dumps(result.figures) if as_json else "\n".join(lines))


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
    from .live.recordings import describe_recording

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
        check_not_an_input(python, [agent, *(plugins or ())])
        write_whole(python, as_python(file), overwrite)
    print(describe(file))
