"""The command that shows a scenario's map."""

from pathlib import Path
from typing import Annotated

import typer

from ...protocol.errors import InputError
from ...protocol.files import check_output, write_whole
from .terminal import SCENARIO_HELP, Overwrite, Plugins, Vehicles, load_given_plugins, progress_bar

commands = typer.Typer()

FORMATS = ("png", "svg", "pdf")


@commands.command("map")
def draw_map(
    scenario: Annotated[str, typer.Argument(help=SCENARIO_HELP)],
    out: Annotated[Path, typer.Argument(help="The picture to write: .png, .svg or .pdf.")],
    after: Annotated[float | None, typer.Option(metavar="S", help="Show the traffic after this many seconds.")] = None,
    vehicles: Vehicles = None,
    plugins: Plugins = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a scenario's lanes and vehicles, with axes in the metres that its routes use."""
    from ...entities.traffic import Exercise
    from ...entities.traffic.picture import draw
    from ...scenarios import load_scenario

    image_format = out.suffix.lower().removeprefix(".")
    if image_format not in FORMATS:
        raise InputError(out, "must end in .png, .svg or .pdf")
    check_output(out, overwrite)
    load_given_plugins(plugins)
    with progress_bar() as show:
        exercise = Exercise(load_scenario(scenario, vehicles=vehicles, duration=after or None))
        while after and not exercise.finished:
            exercise.step()
            show(exercise.time / after, "driving")
    write_whole(out, draw(exercise, image_format), overwrite)
    print(f"Drew {out}")
