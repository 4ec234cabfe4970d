"""Python's settings for a process that is safsim's own: a command or a role."""

import atexit
import gc
import importlib
import sys

YOUNG_OBJECTS = 50_000  # between searches for garbage; Python's own is 700 or 2,000


def favour_a_quick_start() -> None:
    # uv installs no bytecode, and many containers forbid writing it. Each of an exercise's processes would then spend
    # seconds on compiling numba and scipy again. The kernels are kept in the same folders in any case.
    sys.dont_write_bytecode = False
    gc.set_threshold(YOUNG_OBJECTS)  # importing and loading kernels make many objects and next to no garbage
    atexit.register(gc.freeze)  # or it would all be searched once more on the way out


def import_structlog_without_rich() -> None:
    """It takes in much of rich if it can, which is an eighth of a light role's start-up. A role has no terminal."""
    modules: dict[str, object] = sys.modules  # pyright: ignore[reportAssignmentType]
    modules["rich"] = None  # Python's way to make an import fail
    importlib.import_module("structlog")
    del modules["rich"]
