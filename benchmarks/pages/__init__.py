"""The pages in headless Chromium, which draws without a GPU and shares the machine with the exercise."""

from .console import console
from .station import station

CASES = (station, console)
