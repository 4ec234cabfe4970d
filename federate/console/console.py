"""The console's federate: it shows its pages the exercise, and gives their commands."""

import queue
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from ...entities.agent_file import MAX_AGENT_BYTES, AgentFile
from ...entities.traffic.roster import CONVOY_IDS, FIRST_CONVOY_ID
from ...protocol import messages
from ...protocol.classes import COLLISIONS, ENTITIES, EVENTS, SIGNALS, Batch, RecordClass
from ...protocol.documents import from_json
from ...protocol.errors import SafsimError
from ...protocol.events import collision_events
from ...protocol.messages import Acknowledge, Command, EntityId, Finite, Health, Text
from ...protocol.observation import STEP_S
from ...protocol.progress import LEARNERS, MARKS, REPLAYS
from ...scenarios import Scenario
from ...scenarios.network import build_network
from ..base import Federate
from ..web.learning import LearningDesk
from ..web.relay import Relay
from ..web.server import Message, Page, PageServer
from ..web.views import map_fields, signal_fields
from .drivers import Drivers
from .people import People
from .picture import Picture, View, Viewer
from .playing import Playing
from .summaries import agents_of, timing_of
from .timeline import Timeline, bookmark, marks_of

MESSAGE_LIMIT_BYTES = 2 * MAX_AGENT_BYTES + 4096  # an agent file, with each quote and line end escaped
RATE_LIMIT = 50  # messages a second, from each page
INBOX_LIMIT = 64  # pages' messages that wait for the federate's thread
ROUTE_LIMIT = 200  # places
FLASH_LIMIT = 50  # events of one batch that are shown on the map
FRAME_S = 0.8 * STEP_S  # pages hear no more often than this, however fast a lockstep exercise runs
STILL_S = 0.5  # with no step for this long, pages stop dead-reckoning
SURVEY_S = 0.5  # between looks at the federation's health and at all entities

_PLAIN_COMMANDS = ("start", "freeze", "stop", "reset", "remove", "order", "route", "transfer", "seek")


class _Injection(BaseModel):
    name: Text  # the scenario's for an agent, or that of the file
    text: str | None = None  # the file's
    vehicle: Text = "car"
    near: tuple[Finite, Finite] | None = None


class _Bookmark(BaseModel):
    text: str
    entity: EntityId = 0
    place: tuple[Finite, Finite] | None = None


class Console(Federate):
    """Serves its page for as long as it takes part. `on_url` is given the page's whole address."""

    publishes = (EVENTS,)
    subscribes = (ENTITIES, SIGNALS, COLLISIONS, EVENTS, REPLAYS, MARKS, *LearningDesk.subscribes)
    skips_late_steps = True

    def __init__(self, address: str, name: str, listen: str, on_url: Callable[[str], None]) -> None:
        super().__init__(address, name)
        self._on_url = on_url
        self._inbox: queue.Queue[tuple[Page, Message]] = queue.Queue(INBOX_LIMIT)
        self.server = PageServer(
            Path(__file__).with_name("page"),
            self._queue,
            listen=listen,
            message_limit_bytes=MESSAGE_LIMIT_BYTES,
            rate_limit=RATE_LIMIT,
        )
        self._relay, self._desk = Relay(self), LearningDesk(self, self.server)
        self._people = People()
        self._viewers: dict[Page, Viewer] = {}

    def prepare(self) -> None:
        self._scenario = scenario = Scenario.from_json(self.scenario, self.address)
        self._begin_run()
        self.server.retain("scenario", **_outline(scenario))
        self.server.retain("map", **map_fields(build_network(scenario)))
        self._on_url(self.server.url)

    def restarted(self) -> None:
        self.rejoined()
        self._begin_run()

    def rejoined(self) -> None:
        """No answer comes to what it asked before."""
        self._relay.restarted()
        self._desk.restarted()
        self._drivers.forget_questions()
        self._status_request = None

    def receive(self, record_class: RecordClass, batch: Batch) -> None:
        if record_class is REPLAYS:
            self._replayer = batch.sender
        elif record_class is ENTITIES:
            self._people.hear(batch)
            if self._is_still:
                self._show_again()
        elif record_class in (COLLISIONS, EVENTS):
            events = collision_events(batch.records) if record_class is COLLISIONS else batch.records
            if flashes := marks_of(events[-FLASH_LIMIT:]):
                self.server.show("happened", marks=flashes)
            if batch.sender != self._replayer:  # whose marks are all on the timeline already
                self._mark(events)

    def acknowledged(self, answer: Acknowledge) -> None:
        if answer.request == self._status_request:
            self._status_request = None
            if answer.health:
                self._show_health(answer.health)
        elif self._relay.acknowledged(answer):
            self._survey_at = 0.0  # so that what the command did shows at once
        elif not self._desk.acknowledged(answer):
            self._drivers.acknowledged(answer)

    def step(self) -> None:
        self._has_news, self._stepped_at = True, time.monotonic()
        self.idle()

    def idle(self) -> None:
        while not self._inbox.empty():
            page, message = self._inbox.get()
            try:
                self._hear(page, message)
            except (SafsimError, ValidationError) as refusal:
                page.refuse(message, refusal)
        now = time.monotonic()
        if now >= self._survey_at and not self.ending:
            self._survey_at = now + SURVEY_S
            self._survey()
        if self._is_still != (is_still := self.frozen or now - self._stepped_at > STILL_S):
            self._is_still, self._survey_at = is_still, 0.0
            self._show_again()
        if now >= self._frame_at and (self._has_news or is_still):
            self._frame_at, self._has_news = now + FRAME_S, False
            self._show_frame(now)
        if self._drivers.changed:
            self._drivers.changed = False
            self.server.retain("drivers", drivers=self._drivers.entries)

    def finish(self) -> None:
        self.server.close()

    def _begin_run(self) -> None:
        self._drivers = Drivers(self, self._scenario)
        self._picture, self._timeline = Picture(self._drivers), Timeline()
        self._status_request: int | None = None
        self._replayer = ""
        self._survey_at = self._frame_at = self._stepped_at = 0.0
        self._has_news = self._is_still = False
        self._show_again()

    def _show_again(self) -> None:
        for viewer in self._viewers.values():
            viewer.due_at, viewer.traced = 0.0, None

    def _queue(self, page: Page, message: Message) -> None:
        try:
            self._inbox.put_nowait((page, message))
        except queue.Full:
            raise SafsimError("the console is busy; try again") from None

    def _hear(self, page: Page, message: Message) -> None:
        kind = message["kind"]
        if kind == "view":
            view = View.model_validate(message)
            viewer = self._viewers.setdefault(page, Viewer(page, view))
            viewer.view, viewer.due_at, self._frame_at, self._has_news = view, 0.0, 0.0, True
        elif kind == "bookmark":
            wish = _Bookmark.model_validate(message)
            self.publish(EVENTS, event := bookmark(self.time, wish.text, wish.entity, wish.place))
            self._mark(event)
            self._survey_at = 0.0
            page.reply(message)
        elif kind == "inject":
            self._relay.give(page, message, self._creation(_Injection.model_validate(message)))
        elif kind in _PLAIN_COMMANDS:
            self._relay.give(page, message, _command(message))
        elif not self._desk.hear(page, message):
            raise SafsimError(f"the console knows no {kind!r:.40}")

    def _creation(self, wish: _Injection) -> messages.Create:
        if wish.text is not None:
            from_json(AgentFile, wish.text, wish.name)  # here, where a fault can be told with the file's name
        return messages.Create(agent=wish.text or wish.name, vehicle=wish.vehicle, near=wish.near)

    def _mark(self, events: np.ndarray) -> None:
        if (playing := Playing(self)).is_replay:
            events = events.copy()
            events["time"] = playing.time
        self._timeline.add(events)

    def _survey(self) -> None:
        if self._status_request is None:
            self._status_request = self.send(messages.Status())
        self.server.retain("census", **self._picture.survey(self.objects(ENTITIES), Playing(self)))
        self._timeline.set_recorded(self.objects(MARKS))
        if self._timeline.changed:
            self._timeline.changed = False
            self.server.retain("marks", marks=self._timeline.marks())

    def _show_health(self, health: Health) -> None:
        self.server.retain("health", **timing_of(health), federates=health.federates, evicted=health.evicted)
        self.server.retain("people", **self._people.fields(self.members, self.objects(LEARNERS)["entity"].tolist()))

    def _show_frame(self, now: float) -> None:
        self._desk.update()
        playing = Playing(self)
        self.server.retain("replay", replay=playing.fields())
        self._viewers = {page: viewer for page, viewer in self._viewers.items() if page in self.server.pages}
        if not self._viewers:
            return
        self.server.retain("signals", **signal_fields(self.objects(SIGNALS)))
        states = self.objects(ENTITIES)
        for viewer in self._viewers.values():
            self._picture.show_selected(viewer, states, playing)
            if now >= viewer.due_at:
                self._picture.show_entities(viewer, states, playing, float(not self._is_still), now)


def _command(message: Message) -> Command:
    fields = {name: value for name, value in message.items() if name not in Command.model_fields}
    if isinstance(route := fields.get("route"), list) and len(route) > ROUTE_LIMIT:
        raise SafsimError(f"a route has at most {ROUTE_LIMIT} places")
    command = messages.KINDS[message["kind"]].model_validate(fields, strict=False)  # ids come as text
    assert isinstance(command, Command)
    return command


def _outline(scenario: Scenario) -> dict[str, Any]:
    return {
        "name": scenario.name,
        "vehicles": list(scenario.types_in_use),
        "agents": agents_of(scenario),
        "agentLimitBytes": MAX_AGENT_BYTES,
        "firstSafId": FIRST_CONVOY_ID,
        "convoys": [
            {"name": convoy.name, "first": FIRST_CONVOY_ID + index * CONVOY_IDS, "count": convoy.count}
            for index, convoy in enumerate(scenario.convoys)
        ],
    }
