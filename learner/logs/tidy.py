"""Writes tidy logs: CSV with a row for each sample."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from ...protocol.files import write_whole
from ...protocol.observation import LIGHT_STATES
from .track import NUMERIC_COLUMNS, Track

FORMULA_START = r"[=+\-@\t\r]"
BLOCK_ROWS = 50_000


class Written(NamedTuple):
    rows: int
    tracks: int


def write_tidy(tracks: Iterable[Track], path: Path, overwrite: bool = False) -> Written:
    """An empty column is kept, as it says "none in sight". An iterator is streamed, with its first track's columns."""
    lengths: list[int] = []

    def texts() -> Iterator[str]:
        present = {name for track in tracks for name in track.columns} if isinstance(tracks, Sequence) else set()
        for number, block in enumerate(_blocks(tracks, lengths)):
            present = present or {name for track in block[:1] for name in track.columns}
            names = [name for name in NUMERIC_COLUMNS if name in ("t", "speed", *present)]
            yield _table(block, names).write_csv(include_header=number == 0)

    write_whole(path, texts(), overwrite)
    return Written(sum(lengths), len(lengths))


def _blocks(tracks: Iterable[Track], lengths: list[int]) -> Iterator[list[Track]]:
    block, rows = [], 0
    for track in tracks:
        lengths.append(len(track))
        for start in range(0, len(track), BLOCK_ROWS):
            if rows >= BLOCK_ROWS:
                yield block
                block, rows = [], 0
            block.append(track.part(slice(start, start + BLOCK_ROWS)) if len(track) > BLOCK_ROWS else track)
            rows += len(block[-1])
    yield block


def _table(tracks: list[Track], names: list[str]) -> pl.DataFrame:
    owner = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    texts = {"driver": [track.driver for track in tracks], "run": [track.run for track in tracks]}
    owners = _as_text(pl.DataFrame(texts, dict.fromkeys(texts, pl.String)))
    numbers = {name: np.concatenate([np.zeros(0), *(track[name] for track in tracks)]) for name in names}
    table = owners.select(pl.all().gather(owner)).hstack(pl.DataFrame(numbers))
    table = table.with_columns(pl.col(names).round(6).fill_nan(None))
    if "light_state" not in names:
        return table
    states = dict(enumerate(LIGHT_STATES))
    return table.with_columns(pl.col("light_state").cast(pl.Int8).replace_strict(states, default=None))


def write_table(table: pl.DataFrame, path: Path, overwrite: bool = False) -> None:
    write_whole(path, _as_text(table).write_csv(), overwrite)


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    return table.with_columns(pl.col(pl.String).str.replace(f"^({FORMULA_START})", "'$1"))
