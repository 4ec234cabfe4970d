"""From taking the seat to leaving it: one exercise of the driver's own, one for each part of a study, or another's."""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...learner.study.recordings import attempt_in
from ...protocol.classes import EVENTS
from ...protocol.documents import validate
from ...protocol.errors import InputError
from ...protocol.files import check_output, file_stems, numbered
from ...protocol.recording import Recording, exercise_of, recover
from ...scenarios import Scenario
from ...scenarios.maps.graph import Network
from ...scenarios.network import build_network
from ...scenarios.study_files import load_parts
from ..base import Federate
from ..guests import guest_name, visit
from ..interrupts import on_interrupt
from ..launch.cast import LEARNER
from ..launcher import run_exercise
from ..logs import log
from ..roles.recorder import Recorder
from .dashboard import Dashboard
from .person import Booking, PersonStation, Study, check_drivable

HOST = "station-1"  # the launcher's name for the first seat


@dataclass
class Sitting:
    dashboard: Dashboard
    driver: str | None = None
    vehicle: str | None = None
    record: Path | None = None
    overwrite: bool = False
    recordings: list[Path] = field(default_factory=list)
    interrupted: bool = False

    def drive(self, scenario: Scenario, load: Callable[[str], Scenario]) -> None:
        """Alone. `load` reads the scenario of a part of a study."""
        if not scenario.parts:
            driver = self.driver or "driver"
            return self._host(self._seated(scenario, driver), driver, self.record or numbered("drive", ".mcap"))
        driver = self.driver or _new_driver()
        scenarios = [self._seated(each, driver) for each in load_parts(scenario, load)]
        (stem,) = [self.record.stem] if self.record else file_stems([driver])
        kept = [path for path in self._folder.glob("*.mcap") if path.name.startswith(stem) and path != self.record]
        study = Study(scenario.parts, completed=_completed_parts(kept, driver))
        study.chosen = next((at for at, part in enumerate(study.parts) if part.name not in study.completed), 0)
        while study.chosen is not None and not self.interrupted:
            study.current, study.chosen = study.chosen, None
            path = numbered(f"{stem}-{study.parts[study.current].name}", ".mcap", self._folder)
            self._host(scenarios[study.current], driver, path if self.recordings else self.record or path, study)

    def join(self, address: str) -> None:
        """Where nobody is recording the exercise, this station does."""
        name = guest_name("station")
        booking = Booking(self.driver or name.replace("station", "driver"), vehicle=self.vehicle or "car")
        with visit(address, "station") as visitor:  # before any file is made
            check_drivable(Scenario.from_json(visitor.scenario, address), visitor.lockstep, booking.vehicle)
            is_recorded = any(member.stores for member in visitor.members)
        station = PersonStation(address, name, self.dashboard, booking)
        station.spool_folder = self._folder
        with contextlib.ExitStack() as stack:
            if self.record or not is_recorded:
                # Named after the driver, as several stations may join at one moment from one folder.
                path = self.record or numbered(file_stems([booking.driver])[0], ".mcap")
                check_output(path, self.overwrite)
                name, note = guest_name("recorder"), self._note_recording
                recorder = Recorder(address, path, self.overwrite, name=name, on_file=note)
                stack.enter_context(_beside(recorder, recorder.dismiss))

            def leave() -> None:
                self.interrupted = True
                station.resign()

            stack.enter_context(on_interrupt(leave))
            station.run()

    @property
    def _folder(self) -> Path:
        return self.record.parent if self.record else Path()

    def _seated(self, scenario: Scenario, driver: str) -> Scenario:
        """With the person in its first seat, who is the one to say when it ends."""
        first, *others = [each.model_dump() for each in scenario.operators] or [{}]
        first |= {"name": driver} | ({"vehicle": self.vehicle} if self.vehicle else {})
        if not first.get("route") and not scenario.map.roads:
            first["route"] = [_middle_of(build_network(scenario))]
        changes = {"operators": [first, *others], "ends_with_operators": False}
        return validate(Scenario, scenario.model_dump() | changes, scenario.source)

    def _host(self, scenario: Scenario, driver: str, record: Path, study: Study | None = None) -> None:
        stations: list[PersonStation] = []
        with contextlib.ExitStack() as stack:

            def take_seat(address: str) -> None:
                log.info(f"{scenario.name}, driven by {driver}; join with --join {address}")
                booking = Booking(driver, seat=0, is_host=True, study=study)
                stations.append(station := PersonStation(address, HOST, self.dashboard, booking))
                station.spool_folder = record.parent
                stack.enter_context(_beside(station, station.resign))

            def hear(_name: str, kind: str, value: Any) -> None:
                if kind == "recording":
                    self._note_recording(Path(value))

            summary = run_exercise(
                scenario,
                record=record,
                overwrite=self.overwrite,
                expect=[HOST],
                roles=[replace(LEARNER, expected=True)],
                on_address=take_seat,
                on_report=hear,
            )
        for path in summary.recordings:  # the station may have spooled something since the launcher looked
            recover(path, events=missed_marks(path, stations[0].last_marks))
        self.interrupted = summary.interrupted
        summary.check_complete()

    def _note_recording(self, path: Path) -> None:
        if path not in self.recordings:
            self.recordings.append(path)
            log.info(f"Recording in {path}")


@contextlib.contextmanager
def _beside(federate: Federate, stop: Callable[[], None]) -> Iterator[None]:
    """Runs a federate on a thread until the block ends. If it fails, the block is interrupted, and raises its error."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(federate.run)
        running.add_done_callback(lambda done: done.exception() and signal.raise_signal(signal.SIGINT))
        try:
            yield
        finally:
            stop()
            with contextlib.suppress(KeyboardInterrupt):
                running.exception()  # waits for it
            running.result()


def missed_marks(path: Path, last_marks: Mapping[int, np.ndarray]) -> list[np.ndarray]:
    """Nobody keeps events for a recorder that is down, but without its mark a part would not count in the study."""
    exercise = exercise_of(path)
    if exercise is None or (mark := last_marks.get(exercise)) is None:
        return []
    batches = Recording(path).batches(EVENTS.name)
    return [] if any(mark.tobytes() in batch.records.tobytes() for batch in batches) else [mark]


def _middle_of(network: Network) -> list[float]:
    """The start of a lane near the middle of a town, and long enough to get going on."""
    starts = network.links[network.lanes["first_link"]]
    remoteness = np.hypot(starts["x"] - starts["x"].mean(), starts["y"] - starts["y"].mean())
    best = starts[np.argmin(remoteness - 3 * starts["line"].clip(max=150))]
    return [float(best["x"]), float(best["y"])]


def _new_driver() -> str:
    """So that two people who give no name are not taken for one, wherever each is recorded."""
    return guest_name(time.strftime("driver-%Y%m%d-%H%M"))


def _completed_parts(recordings: list[Path], driver: str) -> set[str]:
    completed = set()
    for path in recordings:
        with contextlib.suppress(InputError):  # a damaged one counts for nothing, and `safsim study` will name it
            if (attempt := attempt_in(path)) and attempt.completed and attempt.driver == driver:
                completed.add(attempt.part)
    return completed
