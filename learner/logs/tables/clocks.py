"""Times as people write them: clock times, dates, and counts of seconds or less since some start."""

import re
from dataclasses import replace
from datetime import date, datetime

import numpy as np
import polars as pl

from .cells import EMPTY, text_of
from .header import Table
from .names import Heading, spaced
from .units import DAY, MICROSECOND, MILLISECOND, NANOSECOND, PACKED_CLOCK, SECOND, Unit

DAY_S = 86_400
EPOCH_S = (3e8, 5e9)  # the years 1980 to 2128
SPREADSHEET_DAYS = (29_000, 80_000)  # about the same years

_CLOCK = r"\d{1,3}:\d\d?(:\d\d?([.,:]\d+)?|[.,]\d+)?"
_ZONE = r"(?:@ ?|gmt|utc)([+-])(\d\d?):?(\d\d)?"
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y%m%d", "%y%m%d", "%d%m%y")
_SHORT_DATES = ("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_STAMP = r"^((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)[T _:]?(\d\d)[-.:]?(\d\d)[-.:]?(\d\d)(\D|$)"


def with_usual_clocks(table: Table) -> Table:
    """Rewrites times such as 20240131T140509, and joins a column of seconds to those of its hours and minutes."""
    cells, by_name = table.cells, {spaced(each.text).removesuffix("s"): each for each in table.headings}
    first_rows = cells.head(10).collect()
    if all(parts := [by_name.get(name) for name in ("hour", "minute", "second")]):
        hours, minutes, seconds = (text_of(part) for part in parts if part)
        cells = cells.with_columns((hours + ":" + minutes + ":" + seconds).alias(by_name["second"].key))
    for heading in table.named("t") + table.named("date"):
        text = text_of(heading)
        is_unusual = text.str.contains(_STAMP) & ~text.str.contains(r"^[^:]*[T ]\d\d:")
        if first_rows.select(is_unusual.any()).item():
            cells = cells.with_columns(text.str.replace(_STAMP, "${1}-${2}-${3} ${4}:${5}:${6}${7}"))
    return replace(table, cells=cells)


def clock_parts(heading: Heading) -> list[pl.Expr]:
    """Each cell's time of day, and the text around it, of which a file has few kinds."""
    text = text_of(heading)
    parts = text.str.extract_all(_CLOCK).list.first().str.replace(",", ".", literal=True).str.split_exact(":", 3).struct
    first, second, third = (parts[at].cast(pl.Float64, strict=False) for at in range(3))
    fraction = ("0." + parts[3]).cast(pl.Float64, strict=False).fill_null(0)  # some loggers put a colon before it
    return [
        pl.coalesce(3600 * first + 60 * second + third + fraction, 60 * first + second).alias(heading.key),
        (third.is_null() & (second == second.floor())).alias("short"),
        text.str.replace(_CLOCK, "@").cast(pl.Categorical).alias(f"{heading.key} left"),
    ]


def clock_seconds(cells: pl.DataFrame, heading: Heading, table: Table) -> np.ndarray:
    """Seconds from what `clock_parts` gave, counting the dates in the cells unless a column has those."""
    seconds, around = cells[heading.key].to_numpy(writable=True), cells[f"{heading.key} left"]
    texts, which = _kinds(around)
    for at, text in enumerate(texts):
        if "@" not in text and text not in EMPTY:
            cause = f"expected a time such as 14:05:09 or 2024-01-31T14:05:09, not {text!r:.40}"
            raise table.fault(cause, cells["line"][int((which == at).argmax())], heading)
    dated = any(re.search(r"\d", text) for text in texts)
    if cells["short"].all() and (dated or (np.diff(seconds) == 0).mean() > 0.5):
        seconds *= 60  # hours and minutes, not minutes and seconds
    half = np.array(
        [{"a": 0, "p": 1}[found[1]] if (found := re.search(r"\b([ap])\.?\s?m\b", t)) else -1 for t in texts]
    )
    if (half >= 0).any():
        seconds = np.where(half[which] >= 0, seconds % (DAY_S / 2) + half[which] * (DAY_S / 2), seconds)
    if dated and "date" not in cells.columns:
        return seconds + _midnights(texts)[which]
    return past_midnight(seconds, cells)


def past_midnight(seconds: np.ndarray, cells: pl.DataFrame) -> np.ndarray:
    """Times of day as times that go on, by the column of dates or else wherever the clock starts again."""
    if "date" in cells.columns:
        texts, which = _kinds(cells["date"].forward_fill().backward_fill())
        return seconds + _midnights([re.sub(_CLOCK, "@", text) for text in texts])[which]
    known = np.isfinite(seconds)
    seconds[known] = np.unwrap(seconds[known], discont=0.75 * DAY_S, period=DAY_S)
    return seconds


def _kinds(column: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct texts in order of appearance, and which each row has."""
    column = column.cast(pl.String).fill_null("")
    texts = column.unique(maintain_order=True)
    return texts.str.to_lowercase().to_list(), column.cast(pl.Enum(texts)).to_physical().to_numpy()


def _midnights(texts: list[str]) -> np.ndarray:
    """The second at which each text's day began.

    Only differences matter. So of day first and month first, the reading that keeps the days closest is taken, and
    dates in an unknown language are days that follow one another.
    """
    zones = [re.search(_ZONE, text) for text in texts]
    offsets = [int(f"{zone[1]}1") * (3600 * int(zone[2]) + 60 * int(zone[3] or 0)) if zone else 0 for zone in zones]
    labels = [" ".join(re.findall(rf"\d+|{_MONTHS}", re.sub(_ZONE, " ", text))) for text in texts]
    dates = [label for label in dict.fromkeys(labels) if label]
    readings = [days for form in (*_DATES, *_SHORT_DATES) if (days := _days(dates, form))]
    days = dict(zip(dates, min(readings, key=np.ptp, default=range(len(dates))), strict=True))
    return np.array([days.get(label, np.nan if days else 0) * DAY_S for label in labels]) - offsets


def _days(dates: list[str], form: str) -> list[int]:
    try:
        return [(datetime.strptime(text, form).date() - date(1970, 1, 1)).days for text in dates]
    except ValueError:
        return []


def evident_unit(values: np.ndarray) -> Unit | None:
    """The unit of a column of plain numbers, where their size or their digits allow only one."""
    values = values[np.isfinite(values)][:100_000]
    steps = np.abs(np.diff(values))
    if not steps.any():
        return None
    size, step = np.median(values), np.median(steps[steps > 0])
    for unit in (SECOND, MILLISECOND, MICROSECOND, NANOSECOND):
        if EPOCH_S[0] < size * unit.factor < EPOCH_S[1] and 1e-4 < step * unit.factor < 60:
            return unit
    if SPREADSHEET_DAYS[0] < size < SPREADSHEET_DAYS[1] and step < 1e-3 / 2:
        return DAY
    like_a_clock = (values % 100 < 60).all() and (values % 10_000 < 6000).all() and values.max() < 240_000
    minutes = np.diff(values // 100) != 0
    ticks_over = minutes.any() and np.median(np.diff(unpacked(values))[minutes] % DAY_S) <= 2 * step < 40
    return PACKED_CLOCK if like_a_clock and ticks_over else None


def unpacked(values: np.ndarray) -> np.ndarray:
    """The seconds of times written as hhmmss.ss."""
    return values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
