"""A DIS capture is played from a temporary recording of it."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...protocol.dis.capture import is_capture
from ...protocol.dis.playback import Playback
from ...protocol.documents import validate
from ...protocol.errors import InputError
from ...protocol.recording import RecordingWriter, is_recording
from ...scenarios import Scenario

MARGIN_M = 50.0  # from a capture's traffic to each of the two roads that frame it


@contextlib.contextmanager
def as_recording(path: Path, scenario: Scenario | None) -> Iterator[Path]:
    """The file itself if it is a recording. A capture is placed on the scenario's map, or else on open ground."""
    if is_recording(path):
        yield path
        return
    if not is_capture(path):
        raise InputError(path, "neither a recording nor a DIS capture" if path.exists() else "no such file")
    origin = scenario and scenario.origin
    playback = Playback(path, origin and (origin.latitude, origin.longitude, origin.height))
    # Windows cannot delete a file that a player still has open.
    with tempfile.TemporaryDirectory(prefix="safsim-", ignore_cleanup_errors=True) as folder:
        with RecordingWriter(Path(folder, path.name), (scenario or _open_ground(playback, path)).to_json()) as writer:
            for topic, batch in playback.batches():
                writer.write(topic, batch)
        yield writer.path


def _open_ground(playback: Playback, path: Path) -> Scenario:
    """A scenario needs a map, so two stubs of road mark the corners of where the land vehicles went."""
    west, south, east, north = playback.extent
    corners = (west - MARGIN_M, south - MARGIN_M, 1), (east + MARGIN_M, north + MARGIN_M, -1)
    roads = [{"points": [(x, y), (x + 2 * MARGIN_M * way, y)]} for x, y, way in corners]
    origin = dict(zip(("latitude", "longitude", "height"), playback.origin, strict=True))
    return validate(Scenario, {"origin": origin, "map": {"roads": roads}}, path)
