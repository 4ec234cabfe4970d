"""The command that seats a person at a station."""

import typer

commands = typer.Typer()
