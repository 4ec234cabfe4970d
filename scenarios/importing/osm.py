"""OpenStreetMap files, which SUMO's netconvert turns into a network."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

from ...protocol.errors import InputError

TIME_LIMIT_S = 600
OPTIONS = (
    "--keep-edges.by-vclass passenger --geometry.remove --ramps.guess --junctions.join --no-turnarounds"
    " --tls.guess-signals --tls.discard-simple --tls.join --tls.default-type static"
    " --osm.layer-elevation 5 --xml-validation never --no-warnings"
)


def convert(path: Path, network: Path, drives_on_right: bool) -> None:
    environment = dict(os.environ)
    folder = None
    if (package := importlib.util.find_spec("sumo")) and package.origin:
        home = Path(package.origin).parent
        environment |= {"SUMO_HOME": str(home), "PROJ_DATA": str(home / "data" / "proj")}
        folder = home / "bin"
    program = shutil.which("netconvert", path=folder)
    if program is None:
        raise InputError(path, "OpenStreetMap files need SUMO's netconvert: pip install eclipse-sumo")
    # By a relative name, in its own folder: netconvert splits its arguments at commas.
    shutil.copyfile(path, network.with_name("map.osm"))
    command = [program, "--osm-files", "map.osm", "--output-file", network.name, *OPTIONS.split()]
    command += [] if drives_on_right else ["--lefthand"]
    try:
        run = subprocess.run(
            command, cwd=network.parent, env=environment, capture_output=True, errors="replace", timeout=TIME_LIMIT_S
        )
    except subprocess.TimeoutExpired:
        raise InputError(path, f"netconvert took over {TIME_LIMIT_S} s; cut out a smaller area") from None
    if run.returncode:
        if "No nodes loaded" in run.stderr or "No edges loaded" in run.stderr:
            raise InputError(path, "has no road that a car may drive on")
        said = " ".join(run.stderr.replace("Quitting (on error).", "").split())
        raise InputError(path, f"netconvert refused it: {said:.300}")
