"""Text with a row on each line, and commas, semicolons, tabs, bars or spaces between its cells."""

import csv
import os
import re
from pathlib import Path

import polars as pl

from ....protocol.errors import InputError
from ..options import Importing
from ..tables.header import MAX_TITLE_ROWS, MOST_HEADER_ROWS, Header, NotALog, Table, find_header, why_no_header
from ..tables.reading import SPARE

SEPARATORS = ",;\t| "
LONGEST_LINE = 65_536  # characters
CUT_SHORT = "the file ends in the middle of this line; delete the line if the log was cut short"


def read_delimited(path: Path, head: str, importing: Importing) -> Table:
    line_end = "\n" if "\n" in head.rstrip() else "\r"
    lines = head.split(line_end, MAX_TITLE_ROWS + MOST_HEADER_ROWS)[: MAX_TITLE_ROWS + MOST_HEADER_ROWS]
    if "\x00" in lines[0]:
        raise NotALog(path, "not a log: it is binary, or text that is not UTF-8; save a table as CSV UTF-8")
    for separator in SEPARATORS:
        if header := find_header([_cells(line, separator) for line in lines], importing):
            _check_last_line(path, line_end, separator, header, lines[header.first_row : header.first_row + 1])
            return Table(path, "delimited text", header.headings, _scan(path, line_end, separator, header))
    separator = max(SEPARATORS[:-1], key=head.count)
    raise why_no_header(path, [_cells(line, separator) for line in lines], importing)


def _cells(line: str, separator: str) -> list[str]:
    line = line[:LONGEST_LINE].strip("\r\n").replace("\r", " ")
    if separator == " ":
        return re.findall(r"\S+(?: [(\[]\S+[)\]])?", line.removeprefix("#"))  # a unit stays with its name
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def scan_cells(
    path: Path, line_end: str, separator: str, names: list[str], skipped: int, quote: str | None
) -> pl.LazyFrame:
    """Each line's first cells as text, and its number."""
    return pl.scan_csv(
        path.resolve(),
        glob=False,
        has_header=False,
        schema=dict.fromkeys(names, pl.String),
        separator=separator,
        quote_char=quote,
        eol_char=line_end,
        skip_lines=skipped,
        encoding="utf8-lossy",
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
        row_index_name="line",
        row_index_offset=skipped + 1,
    )


def _scan(path: Path, line_end: str, separator: str, header: Header) -> pl.LazyFrame:
    names = [*(heading.key for heading in header.headings), SPARE]
    if separator != " ":
        return scan_cells(path, line_end, separator, names, header.first_row, '"')
    words = pl.col("text").str.extract_all(r"\S+").list.to_struct(fields=names)
    return scan_cells(path, line_end, "\x00", ["text"], header.first_row, None).with_columns(words).unnest("text")


def unended_line(path: Path, line_end: str) -> str:
    """What follows the file's last line end."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - LONGEST_LINE, 0))
        return file.read().decode(errors="replace").rpartition(line_end)[2].strip("\x00\x1a")


def _check_last_line(path: Path, line_end: str, separator: str, header: Header, first_line: list[str]) -> None:
    last = unended_line(path, line_end)
    width = min([len(header.headings), *(len(_cells(line, separator)) for line in first_line if line != last)])
    is_short = len(_cells(last, separator)) < width or last.count('"') % 2
    if is_short and any(character.isdigit() for character in last) and not last.startswith("#"):
        raise InputError(path, CUT_SHORT, "last line")
