"""A track: one drive of one vehicle, as columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...protocol.observation import COLUMNS

NUMERIC_COLUMNS = ("t", "x", "y", *COLUMNS)
# A log with any of these comes from a world that knew its road, and not from a GPS receiver or a speedometer.
ROAD_COLUMNS = ("speed_limit", "light_distance", "turn_distance", "lead_gap", "waypoint_distance")
SIMULATED_MARK = " (scripted stand-in)"  # ends the name of a driver who is no person, so that it survives in CSV


@dataclass(frozen=True)
class Track:
    """Columns are float64 and named as in a tidy log, with NaN for an empty cell and light states as their codes."""

    driver: str
    run: str
    columns: dict[str, np.ndarray]
    operated: bool = True  # False for the other vehicles of a recording
    origin: tuple[float, float] | None = None  # the latitude and longitude of x = y = 0, where they are known

    def __len__(self) -> int:
        return len(self.columns["t"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)

    @property
    def simulated(self) -> bool:
        return self.driver.endswith(SIMULATED_MARK) or not self.operated

    def has(self, name: str) -> bool:
        return name in self.columns and bool(np.isfinite(self.columns[name]).any())

    def part(self, samples: slice | np.ndarray) -> Self:
        return replace(self, columns={name: values[samples] for name, values in self.columns.items()})

    def observations(self) -> np.ndarray:
        """The observation columns as float32 [len(COLUMNS), samples]."""
        return np.array([self[name] for name in COLUMNS], np.float32)

    def travelled(self) -> np.ndarray:
        """Metres driven by each sample."""
        speed = self["speed"]
        return np.r_[0.0, np.cumsum((speed[1:] + speed[:-1]) / 2 * np.diff(self["t"]))]


def spells(holds: np.ndarray) -> np.ndarray:
    """The start and stop [n, 2] of each run of true values."""
    return np.flatnonzero(np.diff(np.r_[False, holds, False])).reshape(-1, 2)
