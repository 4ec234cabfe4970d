"""From a scenario file and the command line's overrides to a scenario that needs no other file."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..protocol.documents import from_toml, validate
from ..protocol.errors import InputError
from ..protocol.files import read_text
from .maps.tables import Plan
from .scenario import DOCTRINE, MAX_VEHICLES, Scenario

MAX_FILE_BYTES = 8 * 2**20  # of a scenario, and of each agent in it
MAP_SUFFIXES = (".osm", ".xml", ".pbf", ".gz", ".shp")  # the last three, so that the map's reader says what it takes
LANE_PER_VEHICLE_M = 150  # on a map that comes with no scenario

BUNDLED_FOLDER = Path(__file__).with_name("bundled")
BUNDLED = tuple(sorted(path.stem for path in BUNDLED_FOLDER.glob("*.toml")))


def load_scenario(
    name_or_path: str | Path,
    *,
    vehicles: int | None = None,
    agents: Iterable[str | Path] = (),
    duration: float | None = None,
    seed: int | None = None,
) -> Scenario:
    """A bundled scenario or a TOML file, with its agents and its map read in; or a map file, filled with traffic.

    `vehicles` scales its populations, or else sizes its first convoy. `agents` replaces every mix of drivers.
    """
    source = str(name_or_path)
    path = BUNDLED_FOLDER / f"{source}.toml" if source in BUNDLED else Path(name_or_path)
    if not path.exists():
        raise InputError(source, f"no such file, and not a bundled scenario ({', '.join(BUNDLED)})")
    if is_map := path.suffix.lower() in MAP_SUFFIXES:
        written = validate(Scenario, {"map": {"file": path.name}}, source)
    else:
        written = from_toml(Scenario, read_text(path, MAX_FILE_BYTES), source)

    table: dict[str, Any] = {"name": path.stem} | written.model_dump(exclude_unset=True) | {"source": source}
    table |= {key: value for key, value in (("duration", duration), ("seed", seed)) if value is not None}
    table |= _read_map_files(written, path.parent)
    if is_map and vehicles is None:
        vehicles = _traffic_for(table["map"].plan)
    if vehicles is not None:
        _resize(table, vehicles)
    lines = [*table.get("populations", ()), *table.get("convoys", ())]
    folder = path.parent
    if mix := dict.fromkeys(map(str, agents), 1.0):
        if not lines:
            raise InputError(source, "has no population or convoy for an agent to drive; add one, or pass --vehicles")
        folder = Path()
        for line in lines:
            line["drivers"] = mix
    names = {name for line in lines for name in line.get("drivers", ())} - {DOCTRINE, *written.doctrines}
    table["agent_files"] = {name: _read_agent(name, folder) for name in sorted(names)}
    return validate(Scenario, table, source)


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole shares of a total, in proportion to the weights."""
    whole = sum(weights)
    edges = [round(total * running / whole) for running in itertools.accumulate(weights, initial=0)]
    return [after - before for before, after in itertools.pairwise(edges)]


def _traffic_for(plan: Plan) -> int:
    length = sum(math.dist(*ends) for lane in plan.lanes for ends in itertools.pairwise(lane.points))
    return min(math.ceil(length / LANE_PER_VEHICLE_M), MAX_VEHICLES)


def _resize(table: dict[str, Any], vehicles: int) -> None:
    if not 0 <= vehicles <= MAX_VEHICLES:
        raise InputError("--vehicles", f"must be from 0 to {MAX_VEHICLES:,}, not {vehicles}")
    if populations := table.get("populations"):
        weights = [line["count"] for line in populations]
        for line, count in zip(
            populations, apportion(vehicles, weights if any(weights) else [1] * len(weights)), strict=True
        ):
            line["count"] = count
    elif convoys := table.get("convoys"):
        table["convoys"] = [convoys[0] | {"count": vehicles}, *convoys[1:]] if vehicles else convoys[1:]
    else:
        table["populations"] = [{"count": vehicles}]


def _read_map_files(written: Scenario, folder: Path) -> dict[str, Any]:
    """The readers are imported only when needed, as they take longer to load than a small exercise does to run."""
    chart, origin = written.map.model_copy(update={"plan": None, "ground": None}), written.origin
    if chart.file is not None:
        from .importing.sumo import read_map

        given = origin if "origin" in written.model_fields_set else None
        plan, origin = read_map(folder / chart.file, given, chart.driving_side == "right")
        chart = chart.model_copy(update={"plan": plan})
    if chart.heights:
        from .importing.terrain import read_ground

        chart = chart.model_copy(
            update={"ground": read_ground(folder / chart.heights.file, chart.heights, chart, origin)}
        )
    return {"map": chart, "origin": origin}


def _read_agent(name: str, folder: Path) -> str:
    bundled = {path.stem: path for path in BUNDLED_FOLDER.glob("*.json")}
    return read_text(bundled.get(name, folder / name), MAX_FILE_BYTES)
