"""The command that seats a person at a station."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ....protocol.errors import InputError
from ..terminal import (
    INTERRUPTED,
    LOOPBACK,
    SCENARIO_HELP,
    Agents,
    Listen,
    NoBrowser,
    Overwrite,
    Plugins,
    Vehicles,
    announce_page,
    load_given_plugins,
    suggest,
)
from .joining import OptionalJoin

commands = typer.Typer()

NAME_LIMIT = 100


@commands.command()
def station(
    scenario: Annotated[str | None, typer.Argument(help=f"{SCENARIO_HELP} Default: study.")] = None,
    join: OptionalJoin = None,
    driver: Annotated[str | None, typer.Option(metavar="NAME", help="Who drives, for the recording.")] = None,
    record: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to this MCAP file, in place of a numbered one.")
    ] = None,
    vehicle: Annotated[str | None, typer.Option(metavar="TYPE", help="car, tracked, or another type.")] = None,
    vehicles: Vehicles = None,
    agent: Agents = None,
    duration: Annotated[float | None, typer.Option(metavar="S", help="Seconds of exercise time.")] = None,
    copy_to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Only copy a bundled scenario's files here, to be edited.")
    ] = None,
    listen: Listen = LOOPBACK,
    overwrite: Overwrite = False,
    plugins: Plugins = None,
    no_browser: NoBrowser = False,
) -> None:
    """Drive in the browser, alone or in a running exercise. The drive is recorded; Ctrl-C ends it and keeps it."""
    from functools import partial

    from ....protocol.files import check_output
    from ....scenarios import load_scenario
    from ....scenarios.study_files import copy_bundled

    alone = {
        "SCENARIO": scenario,
        "--vehicles": vehicles,
        "--agent": agent,
        "--duration": duration,
        "--copy-to": copy_to,
    }
    if join and (given := [name for name, value in alone.items() if value is not None]):
        raise InputError("--join", f"the running exercise has its scenario already, so leave out {given[0]}")
    if driver is not None and not (driver.strip() and driver.isprintable() and len(driver) <= NAME_LIMIT):
        raise InputError("--driver", f"needs a name of 1 to {NAME_LIMIT} printable characters")
    if record:
        check_output(record, overwrite)
    load = partial(load_scenario, vehicles=vehicles, agents=agent or (), duration=duration)
    loaded = None if join else load(scenario or "study")
    if loaded and copy_to:
        print("Wrote", ", ".join(map(str, copy_bundled(loaded, copy_to, overwrite))))
        return

    from ...station.dashboard import Dashboard
    from ...station.sitting import Sitting

    load_given_plugins(plugins)
    with Dashboard(lambda url: announce_page("station", url, no_browser), listen) as dashboard:
        sitting = Sitting(dashboard, driver, vehicle, record, overwrite)
        if loaded:
            sitting.drive(loaded, load)
        elif join:
            sitting.join(join)
    for path in sitting.recordings:
        print(f"Recorded in {path}")
    if sitting.recordings and loaded and loaded.parts:
        suggest("compare the drivers once they have driven every part", "study", sitting.recordings[0].parent)
    elif sitting.recordings:
        suggest("learn an agent", "learn", *sitting.recordings, *(["--driver", driver] if driver else []))
    if sitting.interrupted:
        sys.exit(INTERRUPTED)
