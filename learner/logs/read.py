"""One way in for every kind of log, and the choice of a driver from them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from ...protocol.dis.capture import is_capture
from ...protocol.errors import InputError
from ...protocol.files import file_stems
from ...protocol.recording import is_recording
from .formats import read_table
from .options import AS_WRITTEN, Importing
from .resample import at_agent_rate
from .tables.header import NotALog, check_options
from .track import ROAD_COLUMNS, SIMULATED_MARK, Track

LOG_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".log", ".dat", ".xlsx", ".gpx", ".nmea", ".nma", ".xml"),
    *(".mcap", ".pcap", ".pcapng"),
)


def read_log(
    path: Path, unnamed_driver: str | None = None, everyone: bool = True, importing: Importing = AS_WRITTEN
) -> Iterable[Track]:
    """The tracks in a file or a folder. A driver whom the log does not name is called after it.

    With `everyone`, a recording gives its other vehicles too, one at a time.
    """
    check_options(importing)
    unnamed_driver = unnamed_driver or path.resolve().stem
    try:
        if path.is_dir():
            return _read_folder(path, unnamed_driver, everyone, importing)
        return _read_file(path, unnamed_driver, everyone, importing)
    except OSError as error:
        raise InputError(error.filename or path, f"cannot be read ({error.strerror or error})") from None


def _read_file(path: Path, unnamed_driver: str, everyone: bool, importing: Importing) -> Iterable[Track]:
    if path.exists() and not path.is_file():
        raise InputError(path, "is not a file; save what comes through a pipe or a port first")
    if is_recording(path):  # each of the three readers takes long to import
        from .recorded import read_recording

        return read_recording(path, everyone)
    if is_capture(path):
        from .capture import read_capture

        return read_capture(path)
    from .importing import import_table

    try:
        return import_table(read_table(path, importing), unnamed_driver, importing)
    except pl.exceptions.ComputeError as error:
        cause = f"not valid CSV; a quote may be left open ({str(error).splitlines()[0]:.80})"
        raise InputError(path, cause) from None


def _read_folder(folder: Path, unnamed_driver: str, everyone: bool, importing: Importing) -> list[Track]:
    """Runs that would share a name with another file's are told apart by their file's."""
    files, tracks, taken = files_in([folder]), [], set()
    stems = file_stems(str(file.relative_to(folder).with_suffix("")) for file in files)
    for file, stem in zip(files, stems, strict=True):
        try:
            own = list(_read_file(file, unnamed_driver, everyone, importing))
        except NotALog as reason:
            if not tracks and file == files[-1]:
                raise
            for hear in (importing.tell, importing.warn):
                hear(f"Passed over {reason}")
            continue
        if any((track.driver, track.run) in taken for track in own):
            own = [replace(track, run=f"{stem}/{track.run}") for track in own]
        taken |= {(track.driver, track.run) for track in own}
        tracks += own
    return tracks


def files_in(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder replaced by the logs in and below it."""
    return [file for path in paths for file in (_logs_in(path) if path.is_dir() else [path])]


def _logs_in(folder: Path) -> list[Path]:
    def is_log(file: Path) -> bool:
        is_hidden = any(part.startswith((".", "~$", "__")) for part in file.relative_to(folder).parts)
        return file.suffix.lower() in LOG_SUFFIXES and not is_hidden and file.is_file()

    if files := sorted(filter(is_log, folder.rglob("*"))):
        return files
    raise InputError(folder, f"has no log in it; their names end in {', '.join(LOG_SUFFIXES)}")


def tracks_by_driver(
    paths: Sequence[Path], driver: str | None = None, importing: Importing = AS_WRITTEN
) -> dict[str, list[Track]]:
    """The drives of each person or stand-in at 10 Hz, or only those of `driver`, who may be any recorded vehicle.

    Logs that name no driver are taken as one driver's.
    """
    source, names, drivers = ", ".join(map(str, paths)), {}, dict[str, list[Track]]()
    for track in _all_tracks(paths, driver, importing):
        if track.operated:
            names[track.driver] = None
        if track.operated if driver is None else track.driver in (driver, driver + SIMULATED_MARK):
            drivers.setdefault(track.driver, []).extend(at_agent_rate(track))
    if not drivers and driver is None:
        raise InputError(source, "no operator drove in it; name one of its vehicles with --driver vehicle-ID")
    if not drivers:
        raise InputError(source, f"has no driver {driver!r}" + (f"; it has {listed(list(names))}" if names else ""))
    if not any(drivers.values()):
        raise InputError(source, f"has no two samples of {listed(list(drivers))} close enough in time to make a drive")
    drivers = {name: _without_unknown_road(tracks) for name, tracks in drivers.items() if tracks}
    if importing.map is None:
        return drivers
    from ..road.matching import on_map

    return on_map(drivers, importing.map, importing.tell)


def _without_unknown_road(tracks: list[Track]) -> list[Track]:
    """Road columns that are all empty for a driver are a template's, or another vehicle's, and say nothing."""
    if any(track.has(name) for track in tracks for name in ROAD_COLUMNS):
        return tracks
    return [
        replace(track, columns={name: values for name, values in track.columns.items() if name not in ROAD_COLUMNS})
        for track in tracks
    ]


def _all_tracks(paths: Sequence[Path], driver: str | None, importing: Importing) -> Iterator[Track]:
    everyone = driver is not None and driver.startswith("vehicle-")
    for path in paths:
        yield from read_log(path, driver or paths[0].resolve().stem, everyone, importing)


def only_driver(drivers: dict[str, list[Track]], paths: Sequence[Path], otherwise: str = "") -> list[Track]:
    if len(drivers) > 1:
        cause = f"has {len(drivers)} drivers ({listed(list(drivers))}); choose one with --driver{otherwise}"
        raise InputError(", ".join(map(str, paths)), cause)
    return next(iter(drivers.values()))


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (" and more" if len(names) > 8 else "")
