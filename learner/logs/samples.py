"""All the rows of one file, on their way to being tracks."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

APART_S = 10_000.0  # what `clock` puts between two drives
SAME_DRIVE_S = APART_S / 2  # rows that are nearer than this on it are of one drive


@dataclass
class Samples:
    columns: dict[str, np.ndarray]  # named as in a tidy log
    owner: np.ndarray  # an index into `names`
    names: list[tuple[str | None, str | None]]  # driver and run, where the file gives them
    faults: Counter[str] = field(default_factory=Counter)  # how many rows or values were dropped, by cause
    dropouts: int = 0  # at which a drive was split
    # Once they are in order: a time that rises through the whole file, so that no window spans two drives.
    clock: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.broadcast_to(np.nan, len(self))

    def take(self, rows: np.ndarray) -> None:
        for name, values in self.columns.items():
            self.columns[name] = values[rows]
        self.owner, self.clock = self.owner[rows], self.clock[rows] if len(self.clock) else self.clock

    def drop(self, rows: np.ndarray, cause: str = "") -> None:
        if rows.any():
            self.faults[cause] += int(rows.sum()) * bool(cause)
            self.take(~rows)

    def blank(self, rows: np.ndarray, names: tuple[str, ...], cause: str = "") -> None:
        """Forget some columns' values in the rows that a mask or indices give."""
        self.faults[cause] += int(np.isfinite(self[names[0]][rows]).sum()) * bool(cause)
        for name in self.columns.keys() & names:
            self.columns[name][rows] = np.nan

    def split(self, before: np.ndarray) -> None:
        """Begin another drive at each of these rows."""
        if len(before):
            self.clock = self.clock + APART_S * np.cumsum(np.bincount(before, minlength=len(self)))

    def starts(self) -> np.ndarray:
        """The first row of each drive."""
        return np.flatnonzero(np.diff(self.clock, prepend=-np.inf) >= SAME_DRIVE_S)

    def steps(self) -> np.ndarray:
        """The distance from each row to the next, or NaN."""
        return np.hypot(np.diff(self["x"]), np.diff(self["y"]))

    def fixes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that have a position, their clock, and their places as complex numbers."""
        rows = np.flatnonzero(np.isfinite(self["x"]) & np.isfinite(self["y"]))
        return rows, self.clock[rows], self["x"][rows] + 1j * self["y"][rows]
