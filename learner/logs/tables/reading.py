"""Reads the columns that matter from a table, in one pass over it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ....protocol.errors import InputError
from ..options import Importing
from ..samples import Samples
from .cells import has_decimal_commas, name_of, numbers_in, plain_numbers, text_of, unquoted
from .clocks import clock_parts, clock_seconds, evident_unit, past_midnight, unpacked, with_usual_clocks
from .header import Table, check_choices, check_spelling, headings_of, is_one_reading_a_row
from .names import ROLES, Heading, spaced
from .units import PACKED_CLOCK, Unit, unit_in

FIRST_ROWS = 500  # decide which clock to use, and how numbers are written
MOST_SPEEDS = 4  # columns that are compared with the positions
SPARE = "spare"  # a column of what a row has beyond its header
CLOCK_TIME = Unit("clock time", 1)

_TEXTS = ("driver", "run", "date")


class Reading(NamedTuple):
    """The samples are in the file's order and units, except that times have a unit only once they are seconds."""

    table: Table
    samples: Samples  # with each column that may be the speed under its key
    used: dict[str, Heading]  # by role
    speeds: list[Heading]
    is_tidy: bool


def read_columns(table: Table, importing: Importing) -> Reading:
    if is_one_reading_a_row(table.headings):
        table = _widened(table, importing)
    check_choices(table.path, table.headings, importing)
    check_spelling(table, importing)
    table = with_usual_clocks(table)
    first_rows = table.cells.head(FIRST_ROWS).collect()
    used = {role: found[0] for role in ROLES if (found := table.named(role))} | {"t": _best_clock(table, first_rows)}
    for unused in _superseded(used):
        used.pop(unused, None)
    if "heading" in used and first_rows.select(text_of(used["heading"]).str.contains(r"^\pL+$").mean() > 0.5).item():
        del used["heading"]  # points of the compass, or the name of a course
    is_tidy = "latitude" not in used and all(used[role].rank == 0 for role in used.keys() & {"t", "x", "y", "speed"})
    speeds = table.named("speed")[: 1 if is_tidy else MOST_SPEEDS]
    for twins in [table.named(role) for role in used if is_tidy]:
        if len(twins) > 1 and twins[1].rank == 0:
            raise InputError(table.path, f"two columns are named {twins[0].role}; choose one by --column NAME=NUMBER")
    used.pop("speed", None)
    used = {role: _with_chosen_unit(heading, importing) for role, heading in used.items()}
    speeds = [_with_chosen_unit(heading, importing) for heading in speeds]

    numeric = {role: each for role, each in used.items() if role not in _TEXTS} | {each.key: each for each in speeds}
    has_clock = _holds_clock_times(first_rows, used["t"])
    cells = _collected(table, used, list(numeric.values()), first_rows, has_clock)
    time = numeric.pop("t")
    t = clock_seconds(cells, time, table) if has_clock else numbers_in(cells, time, table)
    unit = CLOCK_TIME if has_clock else time.unit or evident_unit(t)
    if unit:
        t = past_midnight(unpacked(t), cells) if unit == PACKED_CLOCK else t * unit.factor
    used["t"] = time._replace(unit=unit)
    columns = {"t": t} | {name: numbers_in(cells, heading, table) for name, heading in numeric.items()}
    return Reading(table, Samples(columns, *_owners(cells, used, table)), used, speeds, is_tidy)


def _superseded(used: dict[str, Heading]) -> list[str]:
    if {"latitude", "longitude"} <= used.keys():
        unused = ["x", "y", "z"]
    else:
        unused = ["latitude", "longitude", *([] if {"x", "y"} <= used.keys() else ["x", "y", "z"])]
    return unused + ["date"] * (used.get("date") is not None and used["date"].number == used["t"].number)


def _with_chosen_unit(heading: Heading, importing: Importing) -> Heading:
    """One of a pair of coordinates speaks for the other."""
    role = heading.role or "t"
    partner = {"x": "y", "y": "x", "z": "x", "latitude": "longitude", "longitude": "latitude"}.get(role, role)
    chosen = importing.units.get(role) or importing.units.get(partner)
    return heading._replace(unit=unit_in(chosen.lower(), ROLES[role].quantity)[0]) if chosen else heading


def _holds_clock_times(first_rows: pl.DataFrame, heading: Heading) -> bool:
    cells = first_rows.select(text_of(heading)).to_series()
    return 2 * cells.str.contains(r"\d:\d").sum() > cells.str.contains(r"\d").sum()


def _best_clock(table: Table, first_rows: pl.DataFrame) -> Heading:
    """The column that tells most rows apart; of those, one that does not start again with each lap."""
    clocks = table.named("t") + [each for each in table.named("date") if _holds_clock_times(first_rows, each)]
    if not clocks:
        raise table.fault("holds no time of day; name the time with --column t=NAME", heading=table.named("date")[0])

    def merit(heading: Heading) -> tuple[bool, float, bool]:
        cells = first_rows.select(text_of(heading)).to_series()
        is_absolute = _holds_clock_times(first_rows, heading) or bool(cells.str.contains(r"^\d{9}").any())
        return heading.rank == 0 and heading.role == "t", round(cells.n_unique() / (len(cells) + 1), 1), is_absolute

    return max(clocks, key=merit)._replace(role="t")


def _collected(
    table: Table, used: dict[str, Heading], numeric: list[Heading], first_rows: pl.DataFrame, has_clock: bool
) -> pl.DataFrame:
    """Only the columns in use are kept, and no text but what is left over, so memory is a few numbers a row."""
    decimal_commas = has_decimal_commas(first_rows, numeric)
    wanted = [pl.col("line"), *(name_of(used[role]).alias(role) for role in _TEXTS if role in used)]
    for heading in numeric:
        is_clock, is_text = has_clock and heading.role == "t", first_rows[heading.key].dtype == pl.String
        wanted += clock_parts(heading) if is_clock else plain_numbers(heading, is_text, decimal_commas)
    if SPARE in first_rows.columns:
        wanted.append(pl.col(SPARE).str.contains(r"\w").alias(SPARE))
    is_total = pl.col("0").cast(pl.String).str.contains("(?i)^ *(grand )?totals?:? *$").fill_null(False)
    cells = table.cells.filter(~is_total).select(wanted).collect(engine="streaming")
    # Blank rows, remarks, totals and repeated headers hold no time.
    time = used["t"].key
    timed = pl.col(time).is_not_null() | pl.col(f"{time} left").cast(pl.String).str.contains(r"^[^#].*\d|^\d")
    valued = pl.any_horizontal(False, *(pl.col(each.key).is_not_null() for each in numeric if each.role != "t"))
    if cells[time].null_count():
        _check_repeated_headers(cells, used["t"], numeric, table)
        is_row = pl.col(time).is_not_null() | pl.col(f"{time} left").cast(pl.String).str.contains(r"^\d") | valued
        cells = cells.filter(is_row).with_columns(pl.when(timed).then(pl.col(f"{time} left")))
    if not cells[time].count() and not cells[f"{time} left"].count():
        raise table.fault("has a header but no rows with a time")
    for row in cells[SPARE].arg_true()[:1] if SPARE in cells.columns else ():
        cause = f"has more cells than the {len(table.headings)} of the header"
        raise table.fault(cause, cells["line"][row])
    return cells


def _check_repeated_headers(cells: pl.DataFrame, time: Heading, numeric: list[Heading], table: Table) -> None:
    """OBD apps write another header when their list of sensors changes."""
    headers = cells.filter(pl.col(f"{time.key} left") == time.text.strip('"'))
    for heading in numeric:
        for line, text in headers.select("line", f"{heading.key} left").drop_nulls().iter_rows():
            if spaced(text) != spaced(heading.text):
                cause = f"another header begins here, with {text!r:.40} in this column; split the file at this line"
                raise table.fault(cause, line, heading)


def _owners(
    cells: pl.DataFrame, used: dict[str, Heading], table: Table
) -> tuple[np.ndarray, list[tuple[str | None, str | None]]]:
    """A blank name repeats the one above. A column such as `id` that only counts rows or packets names nobody."""
    for role in used.keys() & {"driver", "run"}:
        count, is_vague = cells[role].n_unique(), spaced(used[role].text) == "id"
        if used[role].rank and (count > len(cells) / 2 or (is_vague and count > max(len(cells) / 10, 10))):
            del used[role]
    roles = ("driver", "run")
    names = cells.select(
        "line",
        *(pl.col(role).forward_fill() if role in used else pl.lit(None, pl.Categorical).alias(role) for role in roles),
    )
    distinct = names.unique(roles, keep="first", maintain_order=True).with_row_index("owner")
    for line, *texts in distinct.drop("owner").iter_rows():
        if any("\ufffd" in text for text in texts if text):
            raise table.fault("a name is not UTF-8 text; save the file as UTF-8", line)
    owner = names.join(distinct, roles, "left", nulls_equal=True, maintain_order="left")["owner"]
    return owner.to_numpy().astype(np.int32), distinct.select(unquoted(pl.col(roles))).rows()


def _widened(table: Table, importing: Importing) -> Table:
    """OBD apps may write a row for each reading, with its name and unit. Each speed among them becomes a column."""
    by_name = {spaced(heading.text): heading for heading in table.headings}
    name, value, unit = (text_of(by_name[text]) for text in ("pid", "value", "units"))
    kinds = table.cells.select(name, unit).drop_nulls().unique(maintain_order=True).collect().rows()
    speeds = [(pid, units) for pid, units in kinds if units != "ms" and unit_in(units.lower(), "speed")[0]]
    texts = [heading.text for heading in table.headings] + [f"{pid} ({units})" for pid, units in speeds]
    columns = [
        pl.when(name == pid).then(value).alias(str(at)) for at, (pid, _) in enumerate(speeds, len(table.headings))
    ]
    table = replace(table, headings=headings_of(texts, importing), cells=table.cells.with_columns(columns))
    if table.named("speed"):
        has_speed = pl.any_horizontal(pl.col(each.key).is_not_null() for each in table.named("speed"))
        return replace(table, cells=table.cells.filter(has_speed))
    if not table.named("latitude"):
        among = f" among {', '.join(repr(pid) for pid, _ in speeds[:8])}" if speeds else ""
        raise table.fault(f"no reading is the vehicle's speed{among}; name it with --column speed=NAME")
    return table
