"""A replay: publishes a recording's entities, signals and events, from any time and at any speed."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ...protocol import messages
from ...protocol.classes import COLLISIONS, ENTITIES, EVENTS
from ...protocol.dis.ids import is_outside
from ...protocol.documents import Model
from ...protocol.errors import InputError, SafsimError
from ...protocol.observation import STEP_S
from ...protocol.progress import IMPOSED_SIGNALS, MARKS, REPLAYS
from ...protocol.recording import Recording
from ...protocol.records import NONE, REMOVED, SIMULATED_HERE
from ...scenarios import Scenario
from ..base import PATIENCE_S, Federate
from ..logs import log
from ..replay.cast import Cast
from ..replay.stage import has_same_roads
from ..replay.tape import Tape
from .tether import Tether

SPEED_LIMIT = 1000.0
ID_STRIDE = 10**15  # more than any id that an exercise or DIS gives
ID_STRIDES = 1000


class Programme(Model):
    """What to play, and how."""

    path: str  # of a recording
    title: str  # what the user calls it
    begin: float | None = Field(default=None, ge=0)  # s of the recording, like the next
    end: float | None = Field(default=None, ge=0)
    speed: float = Field(default=1.0, ge=0, le=SPEED_LIMIT)
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    hold: bool = False  # pause at the end instead of leaving, as it also does once somebody has sought
    own_exercise: bool = False  # which ends with it, and has no DIS entities to clash with its own

    def span(self, recording: Recording) -> tuple[int, int]:
        """The steps at which to begin and end."""
        first_step, last_step = recording.first_step, recording.last_step
        begin = first_step if self.begin is None else max(round(self.begin / STEP_S), first_step)
        end = last_step if self.end is None else min(round(self.end / STEP_S), last_step)
        if begin > end:
            lasts = f"it lasts from {first_step * STEP_S:.1f} s to {last_step * STEP_S:.1f} s"
            raise InputError(self.title, f"has nothing between the times that were given; {lasts}")
        return begin, end


class Replay(Federate):
    publishes = (ENTITIES, COLLISIONS, EVENTS, IMPOSED_SIGNALS, REPLAYS, MARKS)
    obeys = (messages.Seek,)
    skips_late_steps = True

    def __init__(
        self, address: str, programme: Programme, name: str = "replay", patience_s: float = PATIENCE_S
    ) -> None:
        super().__init__(address, name, patience_s=patience_s)
        self._programme, self._hold = programme, programme.hold

    def prepare(self) -> None:
        programme, recording = self._programme, Recording(Path(self._programme.path))
        self._tape, title = Tape(recording), programme.title
        self._begin, self._end = programme.span(recording)
        self._cast = Cast(recording, title, programme.only, programme.without)
        recorded, here = Scenario.from_json(recording.scenario, title), Scenario.from_json(self.scenario, self.address)
        self._on_its_roads = has_same_roads(recorded, here)
        if not self._on_its_roads:
            log.warning(
                f"{title} was recorded on other roads: its entities keep their places, and its signals are left out"
            )
        self._id_offset = (self.member_id % ID_STRIDES + 1) * ID_STRIDE
        self._marks = self._renumbered(self._tape.marks(), "id", "other_id")
        self._tape.states(self._begin)  # loads the kernels, so that no step waits for them
        self.restarted()

    def restarted(self) -> None:
        self.position, self._speed = float(self._begin), self._programme.speed  # in steps of the recording
        self._played: float | None = None  # through which its events have been published; None after a jump
        self._stepped = self.now
        self._shown = np.zeros(0, ENTITIES.dtype)
        self._is_over = False
        self.rejoined()

    def rejoined(self) -> None:
        self._marks_sent = False

    def obey(self, command: messages.Command) -> None:
        assert isinstance(command, messages.Seek)
        if command.speed is not None:
            if not 0 <= command.speed <= SPEED_LIMIT:
                raise SafsimError(f"a replay's speed is from 0 to {SPEED_LIMIT:g}, not {command.speed:g}")
            self._speed = command.speed
            if command.speed and self.position >= self._end:
                self.position, self._played = float(self._begin), None
        if command.time is not None:
            step = round(min(max(command.time / STEP_S, self._tape.recording.first_step), self._end))
            self.position, self._played = float(step), None
        self._hold, self._is_over = True, False
        self._publish_position()

    def step(self) -> None:
        if self._played is not None:
            self.position = min(self.position + self._speed * (self.now - self._stepped), self._end)
        self._stepped = self.now
        if self.position >= self._end and self._hold:
            self._speed = 0.0
        self._publish_entities()
        self._publish_happenings()
        self._publish_position()
        if self._on_its_roads:
            self.publish(IMPOSED_SIGNALS, self._tape.signals(self.position))
        if not self._marks_sent:
            self._marks_sent = True
            self.publish(MARKS, self._marks)
        if self.position >= self._end and not self._hold:
            self._leave()

    def notes(self) -> list[str]:
        return [f"playing {self._programme.title}"]

    def _publish_entities(self) -> None:
        """They move as fast as they are played, so that dead reckoning holds and followers keep their distance."""
        states = self._cast.of(self._tape.states(self.position))
        states = self._renumbered(states[:0] if self._is_over else states, "id")
        states["speed"] *= self._speed
        states["yaw_rate"] *= self._speed
        states["acceleration"] *= self._speed**2
        states["flags"] &= ~np.uint8(SIMULATED_HERE)  # so whoever hits one reports it
        states["claim"] = np.minimum(states["claim"], 0)  # they cannot give way, so their claims are the oldest
        if not self._on_its_roads:
            states["link"] = states["leaving"] = states["claim"] = NONE
        same = np.array_equal(self._shown["id"], states["id"])
        gone = states[:0] if same else self._shown[~np.isin(self._shown["id"], states["id"])]
        gone["flags"] |= REMOVED
        self._shown, states = states, ENTITIES.joined([states, gone] if len(gone) else [states])
        states["time"] = self.time
        self.publish(ENTITIES, states)

    def _publish_happenings(self) -> None:
        after = self.position - 1 if self._played is None else self._played
        self._played = self.position
        for record_class, records in self._tape.happenings(after, self.position):
            records = self._renumbered(records.copy(), "id", "other_id")
            records["time"] = self.time
            self.publish(record_class, records)

    def _publish_position(self) -> None:
        times = (step * STEP_S for step in (self.position, self._tape.recording.first_step, self._end))
        record = (*times, self._speed, self._id_offset, self._programme.title.encode(errors="replace"))
        self.publish(REPLAYS, np.array([record], REPLAYS.dtype))

    def _renumbered(self, records: np.ndarray, *fields: str) -> np.ndarray:
        """In place, to ids that no live entity has. 0 stays nobody."""
        for ids in (records[field] for field in fields):
            stays = (ids == 0) | (is_outside(ids) & self._programme.own_exercise)
            np.add(ids, np.uint64(self._id_offset), out=ids, where=~stays)
        return records

    def _leave(self) -> None:
        """A step after its last, in which it takes its entities away."""
        if not self._is_over:
            self._is_over = True
        elif self._programme.own_exercise:
            self.send(messages.Stop(step=self.now + 1))
        else:
            self.resign()


def play(tether: Tether, address: str, **programme: Any) -> dict[str, Any]:
    replay = Replay(address, Programme.model_validate(programme))
    tether.run(replay)
    return {"faults": replay.faults}
