"""Readers that each turn one kind of file into a table of cells."""

import re
from pathlib import Path

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import NotALog, Table

HEAD_BYTES = 2**18
MAX_BYTES = {"delimited text": 4 << 30, "NMEA": 2 << 30, "SUMO": 4 << 30, "GPX": 2 << 30, "xlsx": 128 << 20}

_SENTENCE = re.compile(r"\$[A-Z]{2}(GGA|RMC|GLL|GSV|GSA|VTG|GNS)\b")


def read_table(path: Path, importing: Importing) -> Table:
    """The content tells the format, whatever the file is called. Each reader is imported only when it is needed."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES).decode("utf-8-sig", "replace")
    if not head.strip():
        raise NotALog(path, "is empty")
    if head.startswith("PK\x03\x04"):
        from .workbook import read_workbook

        return read_workbook(_within_limit(path, "xlsx"), importing)
    if head.lstrip().startswith("<") and "\x00" not in head[:2]:
        from . import markup

        root = markup.root_of(path)
        if root == "gpx":
            return markup.read_gpx(_within_limit(path, "GPX"), importing)
        if root == "fcd-export":
            return markup.read_floating_cars(_within_limit(path, "SUMO"), importing)
        raise NotALog(path, f"not a log: its XML holds <{root:.40}>, and not <gpx> or SUMO's <fcd-export>")
    if len(_SENTENCE.findall(head)) > 1:
        from .nmea import read_nmea

        return read_nmea(_within_limit(path, "NMEA"), head, importing)
    from .delimited import read_delimited

    return read_delimited(_within_limit(path, "delimited text"), head, importing)


def _within_limit(path: Path, kind: str) -> Path:
    if path.stat().st_size > MAX_BYTES[kind]:
        raise InputError(path, f"larger than the limit of {MAX_BYTES[kind] >> 20:,} MiB for {kind}; split it")
    return path
