"""The files of a study: the scenario of each part, and copies of them all for editing."""

from collections.abc import Callable
from pathlib import Path

from ..protocol.errors import InputError
from ..protocol.files import check_output, write_whole
from .loading import BUNDLED, BUNDLED_FOLDER
from .scenario import Scenario


def load_parts(protocol: Scenario, load: Callable[[str], Scenario]) -> list[Scenario]:
    """All at once, so that a mistake in the last is found before anyone has driven the first."""
    scenarios = []
    for number, part in enumerate(protocol.parts, 1):
        scenarios.append(protocol if part.scenario is None else load(str(_file(part.scenario, _folder(protocol)))))
        if not any(len(operator.route) > 1 for operator in scenarios[-1].operators[:1]):
            cause = "its scenario's first operator needs a route with an end, or nobody could complete it"
            raise InputError(protocol.source, cause, f"parts[{number}]")
    return scenarios


def copy_bundled(scenario: Scenario, folder: Path, overwrite: bool) -> list[Path]:
    """Copies a bundled scenario, and those of its parts."""
    if scenario.source not in BUNDLED:
        raise InputError(scenario.source, "is not a bundled scenario, so it can be edited where it is")
    names = [scenario.source, *(part.scenario for part in scenario.parts if part.scenario)]
    copies = {folder / path.name: path for path in (_file(name, BUNDLED_FOLDER) for name in names)}
    for copy in copies:
        check_output(copy, overwrite)
    for copy, path in copies.items():
        write_whole(copy, path.read_bytes(), overwrite)
    return list(copies)


def _folder(scenario: Scenario) -> Path:
    return _file(scenario.source, Path()).parent


def _file(name: str, folder: Path) -> Path:
    return BUNDLED_FOLDER / f"{name}.toml" if name in BUNDLED else folder / name
