"""The command that joins an exercise to DIS."""

import typer

commands = typer.Typer()
