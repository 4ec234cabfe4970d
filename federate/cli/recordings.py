"""Commands that record an exercise and play one back."""

import typer

commands = typer.Typer()
