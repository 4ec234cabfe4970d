"""Commands that run the whole loop and write a report."""

import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from ...protocol.files import numbered
from .learning import ClusterAddress, ClusterKey, DeviceName, Effort, HierarchyPath, Seed, Threads, resumable
from .terminal import NoBrowser, Overwrite, Plugins, progress_bar

commands = typer.Typer()

Folder = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. Default: a numbered folder.")]


@commands.command()
def demo(out: Folder = None, no_browser: NoBrowser = False, overwrite: Overwrite = False) -> None:
    """Record a scripted stand-in, learn an agent from it, inject that into traffic, and write a report."""
    from ..demo import run_demo
    from .observer import TerminalObserver

    with progress_bar() as show:
        files = run_demo(out or numbered("demo"), overwrite, show, TerminalObserver(show))
    for name, path in vars(files).items():
        print(f"{name:11}{path}")
    if not no_browser:
        webbrowser.open(files.report.resolve().as_uri())


@commands.command()
def study(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder for each driver, with training and validation logs in it.")
    ],
    out: Folder = None,
    seed: Seed = 0,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Learn each with this many seeds.")] = 1,
    effort: Effort = 1.0,
    device: DeviceName = "cpu",
    threads: Threads = None,
    cluster: ClusterAddress = None,
    cluster_key: ClusterKey = None,
    hierarchy: HierarchyPath = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn every driver in a folder, compare the agents with calibrated IDM, and write a report with its tables."""
    from ...entities.plugins import load_plugins
    from ...learner.learning import Learner, Settings
    from ...learner.workers import open_workers
    from ...protocol.documents import validate
    from ..logs import log
    from .observer import TerminalObserver

    load_plugins(plugins or ())
    settings = validate(Settings, {"seed": seed, "effort": effort, "device": device}, "options")
    out = out or numbered("study")
    # Processes would take turns at a GPU, where threads share it.
    workers = open_workers(threads, cluster, cluster_key, log.warning, processes=device == "cpu")
    with workers, resumable(out, workers), progress_bar() as show:
        from ...learner.study.run import run_study  # slow, and meanwhile the processes start

        learner = Learner(settings, hierarchy, workers, TerminalObserver(show))
        report = run_study(folder, out, learner, repeats, overwrite)
    print(f"Wrote {report}")
