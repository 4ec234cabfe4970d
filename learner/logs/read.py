"""One way in for every kind of log, and the choice of a driver from them."""

from collections.abc import Sequence
from pathlib import Path

from ...protocol.errors import InputError
from ...protocol.recording import is_recording
from .recorded import read_recording
from .tidy import read_tidy
from .track import SIMULATED_MARK, Track, at_agent_rate


def read_log(path: Path, unnamed_driver: str | None = None, everyone: bool = True) -> list[Track]:
    """The tracks in a recording or a tidy log. A driver whom the log does not name is called after the file."""
    return read_recording(path, everyone) if is_recording(path) else read_tidy(path, unnamed_driver or path.stem)


def tracks_by_driver(paths: Sequence[Path], driver: str | None = None) -> dict[str, list[Track]]:
    """The drives of each person or stand-in at 10 Hz, or only those of `driver`, who may be any recorded vehicle.

    Logs that name no driver are taken as one driver's.
    """
    source = ", ".join(map(str, paths))
    everyone = driver is not None and driver.startswith("vehicle-")
    tracks = [track for path in paths for track in read_log(path, driver or paths[0].stem, everyone)]
    names = list(dict.fromkeys(track.driver for track in tracks if track.operated))
    if driver is None:
        tracks = [track for track in tracks if track.operated]
    else:
        tracks = [track for track in tracks if track.driver in (driver, driver + SIMULATED_MARK)]
    if not tracks and driver is None:
        raise InputError(source, "no operator drove in it; name one of its vehicles, as in --driver vehicle-1")
    if not tracks:
        raise InputError(source, f"has no driver {driver!r}" + (f"; it has {listed(names)}" if names else ""))
    drivers: dict[str, list[Track]] = {}
    for track in tracks:
        drivers.setdefault(track.driver, []).extend(at_agent_rate(track))
    for name in [name for name, drives in drivers.items() if not drives]:
        raise InputError(
            source, f"has no two samples of {name!r} close enough in time to make a drive; is t in seconds?"
        )
    return drivers


def only_driver(drivers: dict[str, list[Track]], paths: Sequence[Path], otherwise: str = "") -> list[Track]:
    if len(drivers) > 1:
        cause = f"has {len(drivers)} drivers ({listed(list(drivers))}); choose one with --driver{otherwise}"
        raise InputError(", ".join(map(str, paths)), cause)
    return next(iter(drivers.values()))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (" and more" if len(names) > 8 else "")
