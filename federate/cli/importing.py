"""Commands that convert logs and save their roads, and the options with which any command reads a log."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...protocol.errors import InputError
from ...protocol.files import check_output, numbered, write_whole
from ...protocol.text import counted, printable
from .terminal import Overwrite, suggest

if TYPE_CHECKING:
    from ...learner.logs.options import Importing

commands = typer.Typer()

Driver = Annotated[str | None, typer.Option(metavar="NAME", help="Whose driving, where a log has several drivers.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column", metavar="WHAT=NAME", help="Name a column by its header or number, as in speed=OBD or t=2."
    ),
]
Units = Annotated[
    list[str] | None,
    typer.Option(
        "--unit", metavar="WHAT=UNIT", help="Name a unit that the log does not show, as in speed=km/h or t=ms."
    ),
]
KeepSlow = Annotated[bool, typer.Option("--keep-slow", help="Keep what looks like walking or parking.")]
MapPath = Annotated[
    str | None,
    typer.Option("--map", metavar="FILE", help="Take signals and limits from an .osm, a SUMO network or a scenario."),
]
LOG_HELP = "GPX, NMEA, CSV, xlsx, SUMO floating-car data, a recording, a DIS capture, or a folder of them."


def importing_of(
    columns: list[str] | None,
    units: list[str] | None,
    keep_slow: bool,
    road_map: str | None = None,
    tell: Callable[[str], None] | None = None,
) -> "Importing":
    from ...learner.logs.options import Importing
    from ..logs import log

    def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
        for text in [text for text in texts or () if "=" not in text]:
            raise InputError(option, f"say which column {text!r} is for, as in {option} speed={text}")
        return {what.strip().lower(): value.strip() for what, _, value in (text.partition("=") for text in texts or ())}

    return Importing(pairs("--column", columns), pairs("--unit", units), keep_slow, road_map, tell or log.info)


def check_not_an_input(output: Path, inputs: list[Path]) -> None:
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError(output, "is also an input of this command; choose another name")


@commands.command()
def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=LOG_HELP)],
    out: Annotated[Path, typer.Argument(metavar="OUT.csv", help="The tidy log to write.")],
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    overwrite: Overwrite = False,
) -> None:
    """Write any log as a tidy CSV log, with a track for every vehicle, and say what was understood."""
    from ...learner.logs.read import read_log
    from ...learner.logs.tidy import write_tidy

    check_not_an_input(out, [file])
    check_output(out, overwrite)
    tracks = read_log(file, importing=importing_of(columns, units, keep_slow, tell=lambda line: print(printable(line))))
    if (first := next(iter(tracks), None)) is None:
        raise InputError(file, "no vehicle was recorded in it")
    written = write_tidy(tracks if isinstance(tracks, list) else itertools.chain([first], tracks), out, overwrite)
    print(f"Wrote {out}: {counted(written.rows, 'row')} in {counted(written.tracks, 'track')}")


@commands.command()
def road(
    log: Annotated[Path, typer.Argument(metavar="LOG", help=LOG_HELP)],
    out: Annotated[Path | None, typer.Option(metavar="TOML", help="The scenario. Default: a numbered name.")] = None,
    agent: Annotated[Path | None, typer.Option(metavar="FILE", help="Who is to drive it. Default: doctrine.")] = None,
    driver: Driver = None,
    run: Annotated[str | None, typer.Option(metavar="NAME", help="Which drive. Default: the longest.")] = None,
    columns: Columns = None,
    units: Units = None,
    keep_slow: KeepSlow = False,
    road_map: MapPath = None,
    overwrite: Overwrite = False,
) -> None:
    """Save the road of a drive as a scenario, to watch an agent drive it with `safsim run`."""
    from ...learner.evaluation import drives_of
    from ...learner.logs.read import listed, only_driver, tracks_by_driver
    from ...learner.road.saving import scenario_text
    from ...scenarios.scenario import DOCTRINE

    out = out or numbered("road", ".toml")
    check_not_an_input(out, [log, *(Path(path) for path in (agent, road_map) if path)])
    check_output(out, overwrite)
    if agent and not agent.is_file():
        raise InputError(agent, "no such file")
    tracks = only_driver(tracks_by_driver([log], driver, importing_of(columns, units, keep_slow, road_map)), [log])
    if not (chosen := [track for track in tracks if run in (None, track.run)]):
        raise InputError(log, f"has no run {run!r}; it has {listed([track.run for track in tracks])}")
    (drive,) = drives_of([max(chosen, key=lambda track: track.travelled()[-1])], log)
    write_whole(out, scenario_text(drive, _as_named_from(out, agent) if agent else DOCTRINE, log), overwrite)
    print(printable(f"Wrote {out}: {drive.position[-1] / 1000:.2f} km of {drive.track.run!r}"))
    suggest("watch it driven", "run", out)


def _as_named_from(scenario: Path, agent: Path) -> str:
    """An agent beside or below the scenario can move with it."""
    folder, agent = scenario.resolve().parent, agent.resolve()
    return f"./{agent.relative_to(folder).as_posix()}" if agent.is_relative_to(folder) else agent.as_posix()
