"""How the processes of an exercise learn which plugins their launcher loaded."""

import os
from collections.abc import Iterable
from pathlib import Path

_VARIABLE = "SAFSIM_PLUGINS"


def pass_on_plugins(paths: Iterable[str | Path]) -> None:
    os.environ[_VARIABLE] = os.pathsep.join(map(str, paths))


def inherited_plugins() -> list[Path]:
    return [Path(path) for path in os.environ.get(_VARIABLE, "").split(os.pathsep) if path]
