"""Times every feature beside its peer or a baseline, and prints one table. It needs Linux.

    uv run --group benchmarks --all-extras python benchmarks [NAME...]

A benchmark is a module here whose `CASES` are functions that yield the table's rows. The long ones run only by name,
one at a time, and take arguments of their own: see `python benchmarks soak --help`.
"""

import importlib
import sys

from harness.running import run_all

DEFAULT = (
    "startup",
    "imports",
    "maps",
    "kernel",
    "learning",
    "agents",
    "traffic",
    "federation",
    "recording",
    "gateway",
    "pages",
)
LONG = ("soak", "regions", "steering", "traffic_hour", "traffic_agreement")


def main(names: list[str]) -> None:
    if names and names[0] in LONG:
        sys.argv = [f"benchmarks {names[0]}", *names[1:]]
        importlib.import_module(f"long.{names[0]}").main()
    elif set(names) <= set(DEFAULT):
        sys.exit(not run_all(names or DEFAULT))
    else:
        sys.exit(f"{__doc__}\nBy default: {', '.join(DEFAULT)}\nLong: {', '.join(LONG)}")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
