"""The entry point: gathers the commands, and turns safsim's own errors into one line."""

import sys

import typer

from ...protocol.errors import SafsimError
from . import learning, maps, reports
from .live import dis, exercises, hosts, recordings, station

app = typer.Typer(
    help="Record a person driving, learn an agent that drives like them, and inject it into live exercises.",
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


@app.callback()
def _before_any_command() -> None:
    from ..logs import log_to_terminal

    log_to_terminal()


def main() -> None:
    try:
        app()
    except SafsimError as error:
        sys.exit(f"safsim: {error}")
    except OSError as error:
        sys.exit(f"safsim: {error.filename}: {error.strerror}" if error.filename else f"safsim: {error}")
