"""The table: a row for each measurement, printed as Markdown as soon as it is made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from .measuring import Missing, Usage, on_cores

COLUMNS = {"What": 34, "Through": 7, "Input": 26, "safsim": 17, "Beside": 34, "Ratio": 6, "Target": 21, "Notes": 0}
TWO_CORES_RATIO = 1.8

Interface = Literal["command", "Python", "page"]


@dataclass(frozen=True)
class Row:
    """More is better in a unit that ends in "/s", and less in any other. A ratio over 1 is in safsim's favour."""

    what: str
    through: Interface
    input: str
    ours: float
    unit: str
    beside: str = ""  # the peer or baseline
    theirs: float | Missing | None = None  # in the same unit
    _: KW_ONLY
    least_ratio: float | None = None  # the target, as a ratio
    most: float | None = None  # or as a figure of our own
    note: str = ""

    @property
    def ratio(self) -> float | None:
        if self.theirs is None or isinstance(self.theirs, Missing):
            return None
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.most is not None:
            return "met" if self.ours <= self.most else "MISSED"
        if self.least_ratio is None:
            return ""
        return "not judged" if self.ratio is None else "met" if self.ratio >= self.least_ratio else "MISSED"

    def __str__(self) -> str:
        beside = self.beside
        if self.theirs is not None:
            beside += f": {self.theirs if isinstance(self.theirs, Missing) else figure(self.theirs)}"
        target = f"ratio {self.least_ratio:g}" if self.most is None and self.least_ratio else ""
        target = target if self.most is None else f"at most {self.most:g}"
        ours, ratio = f"{figure(self.ours)} {self.unit}", "" if self.ratio is None else figure(self.ratio)
        judged = f"{target}: {self.verdict}" if target else ""
        return line([self.what, self.through, self.input, ours, beside, ratio, judged, self.note])


def two_cores(what: str, through: Interface, size: str, seconds: Callable[[], float], repeats: int = 1) -> Row:
    """`seconds` must start new processes for the work, since those that run already keep their cores."""
    times: dict[int, list[float]] = {2: [], 1: []}
    for cores in [*times] * repeats:
        with on_cores(cores):
            times[cores].append(seconds())
    two, one = map(min, times.values())
    return Row(f"{what}, two cores", through, size, two, "s", "one core", one, least_ratio=TWO_CORES_RATIO)


def growth(what: str, size: str, small: Usage, large: Usage) -> Iterator[Row]:
    """`large` is of ten times the work of `small`, and may take ten times as much."""
    what, beside = f"{what}, ten times the size", "ten times the smaller"
    yield Row(what, "command", size, large.seconds, "s", beside, 10 * small.seconds, least_ratio=1)
    yield Row(what, "command", size, large.peak_mb, "MB", beside, 10 * small.peak_mb, least_ratio=1)


def figure(value: float) -> str:
    """Three digits, such as 0.123, 12,300 or 1.23e7."""
    if value >= 1e5:
        return f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return f"{float(f'{value:.3g}'):,g}"


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True)) + " |"


def heading() -> str:
    return line(COLUMNS) + "\n" + line("-" * max(width, len(name)) for name, width in COLUMNS.items())


def trouble(what: str, text: str) -> str:
    return line([what, *[""] * (len(COLUMNS) - 2), text])
