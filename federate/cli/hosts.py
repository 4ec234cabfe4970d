"""Commands for exercises that span machines."""

import typer

commands = typer.Typer()
