"""The entry point: gathers the commands, and turns safsim's own errors into one line."""

import sys

import typer

from ...protocol.errors import SafsimError
from . import exercises, learning, reports

app = typer.Typer(
    help="Record a person driving, learn an agent that drives like them, and inject it into live exercises.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # plain help is three times as quick
    pretty_exceptions_enable=False,
)
app.add_typer(exercises.commands)
app.add_typer(learning.commands)
app.add_typer(reports.commands)


def main() -> None:
    try:
        app()
    except SafsimError as error:
        sys.exit(f"safsim: {error}")
