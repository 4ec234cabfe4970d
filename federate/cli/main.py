"""The entry point: gathers the commands, and turns safsim's own errors into one line."""

import io
import sys
from typing import Annotated

import typer

from ...protocol.errors import SafsimError
from ..startup import favour_a_quick_start
from . import learning, maps, reports
from .live import dis, exercises, hosts, recordings, station
from .overview import ByTask

app = typer.Typer(
    cls=ByTask,
    help="Record a person driving, learn an agent that drives like them, and inject it into live exercises.",
    epilog="`safsim COMMAND --help` gives a command's options.",
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help is three times as quick
    pretty_exceptions_enable=False,
)
app.add_typer(exercises.commands)
app.add_typer(station.commands)
app.add_typer(recordings.commands)
app.add_typer(dis.commands)
app.add_typer(hosts.commands)
app.add_typer(maps.commands)
app.add_typer(learning.commands)
app.add_typer(reports.commands)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("safsim", version("safsim"))
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    from ..logs import log_to_terminal

    log_to_terminal()


def main() -> None:
    favour_a_quick_start()
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")  # Windows would use a code page that lacks most names
    run_command()


def run_command() -> None:
    try:
        app()
    except SafsimError as error:
        sys.exit(f"safsim: {error}")
    except OSError as error:
        sys.exit(f"safsim: {error.filename}: {error.strerror}" if error.filename else f"safsim: {error}")
