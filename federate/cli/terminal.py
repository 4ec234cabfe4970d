"""What commands share: their common options, and how they show progress."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..web import LOOPBACK as LOOPBACK

INTERRUPTED = 130  # the exit status that shells give to Ctrl-C
SCENARIO_HELP = "A TOML file, an .osm or SUMO .net.xml map, or a bundled name such as city or road-march."

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A Python file of your own sensors or contexts.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Vehicles = Annotated[int | None, typer.Option(metavar="N", help="How many vehicles of traffic.")]
Agents = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="An agent file to drive the traffic. Repeat it for a mix.")
]
Listen = Annotated[
    str, typer.Option(metavar="HOST[:PORT]", help="Where to serve the page. 0.0.0.0 opens it to other machines.")
]


def announce_page(name: str, url: str, no_browser: bool) -> None:
    """Print a page's whole address on standard error, and open it."""
    import threading
    import webbrowser

    from ..logs import log
    from ..web.tickets import ticket_url

    log.info(f"The {name} is at {url}")
    if not no_browser:  # on a thread, because a browser that runs in the terminal does not return
        threading.Thread(target=webbrowser.open, args=(ticket_url(url),), daemon=True).start()


def announce_pages(no_browser: bool) -> Callable[[str, str, Any], None]:
    """An `on_report` for `run_exercise`: prints the address of each role's page, and opens the console."""

    def on_report(name: str, kind: str, value: Any) -> None:
        if kind == "page":
            announce_page(name, value, no_browser or name != "console")

    return on_report


def load_given_plugins(plugins: list[Path] | None) -> None:
    if plugins:  # this loads numba, which a launcher does not otherwise need
        from ...entities.plugins import load_plugins

        load_plugins(plugins)


def suggest(purpose: str, *words: object) -> None:
    """Say on standard error what to run next, quoted so that it can be pasted."""
    import shlex
    import subprocess
    import sys

    from ..logs import log

    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    sys.stdout.flush()
    log.info(f"To {purpose}: {quote(['safsim', *map(str, words)])}")


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """Gives a function of the share done and what is being done. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("starting (the first run compiles)", total=None)
        yield lambda share, doing: bar.update(task, completed=share, total=1, description=doing)
