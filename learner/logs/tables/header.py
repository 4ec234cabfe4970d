"""Finds a table's header among its first rows, and what its columns hold."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ....protocol.errors import InputError
from ....protocol.observation import COLUMNS
from ..options import Importing
from .names import OTHER_UNITS, ROLES, Heading, heading_of, spaced, with_ngsim_meanings
from .units import UNITS, unit_in

MAX_TITLE_ROWS, MAX_TITLE_CELLS = 100, 2000
MAX_COLUMNS = 2000
MOST_HEADER_ROWS, MOST_SUMMARY_ROWS = 4, 3
NO_COLUMN = "none"


class NotALog(InputError):
    """The file is something else, and not a log with a fault. In a folder, it is passed over."""


@dataclass(frozen=True)
class Table:
    """What every format is read into."""

    path: Path
    kind: str
    headings: list[Heading]
    cells: pl.LazyFrame  # text or numbers under each heading's key, and each row's `line`
    line: str = "line"  # what that counts
    damaged: int = 0  # records that its reader had to leave out
    is_simulated: bool = False  # so nobody in it walks, and no fix drifts

    def fault(self, cause: str, line: int | None = None, heading: Heading | None = None) -> InputError:
        place = [f"{self.line} {line}"] * (line is not None) + ([f"column {heading.text:.60}"] if heading else [])
        return InputError(self.path, cause, ", ".join(place))

    def named(self, role: str) -> list[Heading]:
        """The columns that may hold something, the likeliest first."""
        return sorted((heading for heading in self.headings if heading.role == role), key=lambda each: each.rank)


class Header(NamedTuple):
    headings: list[Heading]
    first_row: int  # of data, from 0


def table_of(path: Path, kind: str, columns: pl.DataFrame, importing: Importing, line: str, damaged: int = 0) -> Table:
    """A table of a format whose reader names the columns itself. The first is `line`."""
    names = columns.columns[1:]
    cells = columns.lazy().rename({name: str(number) for number, name in enumerate(names)})
    headings = [each._replace(text=each.role or each.text) for each in headings_of(names, importing)]
    return Table(path, kind, headings, cells, line, damaged)


def headings_of(row: Sequence[str], importing: Importing) -> list[Heading]:
    """The user's choices replace whatever the names suggest."""
    headings = with_ngsim_meanings([heading_of(number, text) for number, text in enumerate(row[:MAX_COLUMNS])])
    for role, wanted in importing.columns.items():
        headings = [each._replace(role=None) if each.role == role else each for each in headings]
        for each in [each for each in headings if wanted == str(each.number + 1) or _is_called(each, wanted)][:1]:
            unit = unit_in(spaced(each.text), ROLES[role].quantity)[0]
            headings[each.number] = each._replace(role=role, rank=1, unit=unit)
    return headings


def _is_called(heading: Heading, name: str) -> bool:
    text = spaced(heading.text)
    return name != NO_COLUMN and spaced(name) in (text, re.sub(r" ?[(\[].*", "", text))


def find_header(rows: Sequence[Sequence[str]], importing: Importing) -> Header | None:
    """The first row that names a time, and a speed or a position, unless it heads a summary just above a fuller one.

    Rows of units or sources may follow it.
    """
    found: list[Header] = []
    for number, row in enumerate(_title_rows(rows)):
        if found and number > found[0].first_row + MOST_SUMMARY_ROWS:
            break
        above = [*rows[number - 1], *[""] * len(row)] if number else row  # a merged cell leaves those under it empty
        for names in (row, [cell.strip() or over for cell, over in zip(row, above, strict=False)]):
            headings = headings_of(names, importing)
            if len(headings) > 1 and not _lacking(headings):
                headless = any(_is_value(names[each.number]) for each in headings if each.role)
                found.append(_with_units_below(headings, rows, number + (not headless)))
                break
    return max(found, key=lambda header: len({each.role for each in header.headings} - {None}), default=None)


def _title_rows(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """The rows that may be the header. Titles are short, so a wide file of other things is given up quickly."""
    cells_above = accumulate((sum(map(bool, row)) for row in rows[: MAX_TITLE_ROWS - 1]), initial=0)
    return rows[: sum(cells < MAX_TITLE_CELLS for cells in cells_above)]


def is_one_reading_a_row(headings: Sequence[Heading]) -> bool:
    return {"pid", "value", "units"} <= {spaced(heading.text) for heading in headings}


def _lacking(headings: Sequence[Heading]) -> list[str]:
    roles = {heading.role for heading in headings}
    moves = "speed" in roles or {"x", "y"} <= roles or {"latitude", "longitude"} <= roles
    return ["t"] * roles.isdisjoint(("t", "date")) + ["speed"] * (not moves and not is_one_reading_a_row(headings))


def _is_value(cell: str) -> bool:
    return bool(re.match(r"\W*\d", cell))


def _with_units_below(headings: list[Heading], rows: Sequence[Sequence[str]], first: int) -> Header:
    for row in rows[first : first + MOST_HEADER_ROWS]:
        cells = {each: row[each.number] for each in headings[: len(row)] if each.role and ROLES[each.role].quantity}
        for each, cell in cells.items():  # the first row of data counts too, as a unit may follow each value
            if re.fullmatch(OTHER_UNITS, f"({spaced(cell)})"):
                headings[each.number] = each._replace(role=None)
            elif each.role and each.unit is None and ":" not in cell:
                headings[each.number] = each._replace(unit=unit_in(spaced(cell), ROLES[each.role].quantity)[0])
        if any(re.search(r"\d", cell) for each, cell in cells.items() if each.role == "t") or not cells:
            break
        if any(map(_is_value, cells.values())) and not any(re.search(r"[^\W\d]", cell) for cell in cells.values()):
            break
        first += 1
    return Header(headings, first)


def why_no_header(path: Path, rows: Sequence[Sequence[str]], importing: Importing) -> NotALog:
    """Explains it by the row that comes nearest to being one."""
    tried = [headings_of(row, importing) for row in _title_rows(rows) if len(row) > 1]
    best = max(tried, key=lambda headings: sum(bool(each.role) for each in headings), default=None)
    if best is None:
        return NotALog(path, "not a log: it is no table, GPX, NMEA, SUMO floating-car data, recording or capture")
    check_choices(path, best, importing)
    lacking = _lacking(best)
    causes = {"t": "no column for the time", "speed": "no column for a speed or a position"}
    options = " ".join(f"--column {role}=NAME" for role in lacking)
    cause = f"has {' and '.join(causes[role] for role in lacking)} among {_listed(best)}"
    return NotALog(path, f"{cause}; if it is a log of driving, pass {options}")


def check_choices(path: Path, headings: Sequence[Heading], importing: Importing) -> None:
    for role, wanted in importing.columns.items():
        if wanted != NO_COLUMN and all(heading.role != role for heading in headings):
            raise InputError(path, f"has no column {wanted!r:.60} for --column {role}; it has {_listed(headings)}")


def check_options(importing: Importing) -> None:
    for option, given in (("--column", importing.columns), ("--unit", importing.units)):
        for role in given.keys() - ROLES.keys():
            nearest = difflib.get_close_matches(role, ROLES, 1, cutoff=0)[0]
            meant = heading_of(0, role).role or nearest
            raise InputError(option, f"unknown column {role!r:.60}; the nearest valid one is {meant!r}")
    for role, text in importing.units.items():
        quantity = ROLES[role].quantity or ""
        if unit_in(text.lower(), quantity)[0] is None:
            known = [unit.name for unit in UNITS.get(quantity, ())] + ["a rate such as 25Hz"] * (role == "t")
            raise InputError("--unit", f"{text!r:.60} is no unit of {role}, which takes {', '.join(known) or 'none'}")


def check_spelling(table: Table, importing: Importing) -> None:
    """Ignoring a mistyped column would silently learn a driver who never saw it."""
    absent = [name for name in COLUMNS if "_" in name and not table.named(name) and name not in importing.columns]
    for heading in table.headings:
        name = spaced(heading.text).replace(" ", "_")
        if heading.role is None and (nearest := difflib.get_close_matches(name, absent, 1, cutoff=0.88)):
            fix = f"pass --column {nearest[0]}={NO_COLUMN}"
            raise InputError(table.path, f"unknown column {name!r}; did you mean {nearest[0]!r}? If not, {fix}")


def _listed(headings: Sequence[Heading]) -> str:
    names = [f"{heading.text!r:.30}" for heading in headings if heading.text]
    return ", ".join(names[:12]) + " and more" * (len(names) > 12)
