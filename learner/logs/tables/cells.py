"""From cells as people write them to numbers and names."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from ....protocol.observation import LIGHT_STATES
from ..tidy import FORMULA_START
from .header import Table
from .names import Heading

EMPTY = (
    *("", "-", "--", "---", "?", "nan", "na", "n/a", "null", "none", "no data", "nodata", "∞", "-∞"),
    *("#n/a", "#div/0!", "#value!", "#num!"),  # what a spreadsheet's formula gives in the first row, or at a stop
)
_PADDING = ' \t\r\x00\xa0"'
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+$"
_DEGREES = r"^(\d+) ?[°d ] ?([\d.]+) ?['′m ]? ?([\d.]+)?[\"″']*$"  # noqa: RUF001
_LIGHTS = {state: code for code, state in enumerate(LIGHT_STATES)} | {"amber": LIGHT_STATES.index("yellow")}


def text_of(heading: Heading) -> pl.Expr:
    return pl.col(heading.key).cast(pl.String).str.strip_chars(_PADDING)


def name_of(heading: Heading) -> pl.Expr:
    name = pl.col(heading.key).cast(pl.String).str.strip_chars()
    return pl.when(name != "").then(name).cast(pl.Categorical)


def unquoted(names: pl.Expr) -> pl.Expr:
    """Without the quotes that a space before them kept, or the apostrophe that guards against formulas."""
    return names.cast(pl.String).str.replace('^"(.*)"$', "$1").str.replace(f"^'({FORMULA_START})", "$1")


def has_decimal_commas(first_rows: pl.DataFrame, headings: Sequence[Heading]) -> bool:
    """Whether 1,234 is under two: it is unless other cells have decimal points and none proves it."""
    cells = pl.concat([first_rows.select(text_of(heading)).to_series().alias("") for heading in headings])
    proof = cells.str.contains(r"^[+-]?\d+,\d+$") & ~cells.str.contains(_THOUSANDS)
    return proof.any() or (cells.str.contains(",").any() and not cells.str.contains(r"^[+-]?[\d,]+\.\d+$").any())


def plain_numbers(heading: Heading, written: bool, decimal_commas: bool) -> list[pl.Expr]:
    """A column of the numbers that are quick to read, and one of the text that is left over."""
    if not written:
        return [pl.col(heading.key).cast(pl.Float64), pl.lit(None, pl.String).alias(f"{heading.key} left")]
    text = text_of(heading)
    if heading.role == "light_state":
        numbers = text.str.to_lowercase().replace_strict(_LIGHTS, default=None, return_dtype=pl.Float64)
    else:
        numbers = (text.str.replace(",", ".", literal=True) if decimal_commas else text).cast(pl.Float64, strict=False)
    return [numbers, pl.when(numbers.is_null() & (text != "")).then(text).alias(f"{heading.key} left")]


def numbers_in(cells: pl.DataFrame, heading: Heading, table: Table) -> np.ndarray:
    """The column that `plain_numbers` began, with NaN for an empty cell. Any other that is no number is refused."""
    numbers, left = cells[heading.key].to_numpy(writable=True), cells[f"{heading.key} left"]
    if left.null_count() < len(left):
        rows = left.is_not_null().arg_true()
        text = left.drop_nulls().str.normalize("NFKC").str.to_lowercase()
        is_light = heading.role == "light_state"
        read = pl.Series([None] * len(text), dtype=pl.Float64) if is_light else _dressed_numbers(text, heading)
        for at in (read.is_null() & ~text.is_in(EMPTY)).arg_true()[:1]:
            cause = f"expected {'green, yellow or red' if is_light else 'a number'}, not {left[rows[at]]!r:.40}"
            raise table.fault(cause, cells["line"][rows[at]], heading)
        numbers[rows.to_numpy()] = read.to_numpy()
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def _dressed_numbers(text: pl.Series, heading: Heading) -> pl.Series:
    """Numbers with a unit, a hemisphere, minutes of arc, groups of thousands or another kind of minus."""
    cell, negative = pl.first(), r"^[-−]|-$|^\(.*\)$"
    if heading.unit:
        cell = cell.str.replace(rf" ?({'|'.join(filter(None, (heading.unit.name, heading.unit.spellings)))})$", "")
    signs = "-−+() "
    if heading.role in ("latitude", "longitude"):
        negative, signs = negative + "|^[sw]|[sw]$", signs + "nsew°"
    bare = cell.str.strip_chars(signs)
    decimal_comma = bare.str.contains(r"^[\d. ']*,\d+$") & ~bare.str.contains(_THOUSANDS)
    digits = pl.when(decimal_comma).then(bare.str.replace_all(".", "", literal=True).str.replace(",", "."))
    number = digits.otherwise(bare).str.replace_all(r"[, '](\d{3})", "$1").cast(pl.Float64, strict=False)
    if heading.role in ("latitude", "longitude"):
        degrees, minutes, seconds = (
            bare.str.replace(",", ".").str.extract(_DEGREES, part).cast(pl.Float64, strict=False) for part in (1, 2, 3)
        )
        number = number.fill_null(degrees + minutes / 60 + seconds.fill_null(0) / 3600)
    return text.to_frame().select(pl.when(cell.str.contains(negative)).then(-number).otherwise(number)).to_series()
