"""The station's end of its page. It outlasts exercises, so that one page takes a driver through a whole study."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, Field

from ...entities.traffic.operated.cab import Cab
from ...entities.traffic.operated.seat import Controls
from ...protocol.errors import SafsimError
from ..web import LOOPBACK
from ..web.learning import LearningDesk
from ..web.server import Message, Page, PageServer
from ..web.views import entity_fields
from . import calibrations

PAGE_FOLDER = Path(__file__).with_name("page")
WAITING_LIMIT = 64  # wishes, and reports of frames
BUSY = "The station is busy; try again in a moment."

Pedal = Annotated[float, Field(ge=0, le=1)]


class _Controls(BaseModel):
    throttle: Pedal
    brake: Pedal
    steering: Annotated[float, Field(ge=-1, le=1)]


class Frames(BaseModel):
    """What a page has drawn since its last report, and what it is being driven with."""

    device: calibrations.DeviceName
    intervals: Annotated[list[Annotated[float, Field(ge=0, le=1e6)]], Field(max_length=1000)]  # s


class Wiring(NamedTuple):
    """What the server's thread needs of a station."""

    cab: Cab
    clock: Callable[[], float]
    is_frozen: Callable[[], bool]


class Dashboard:
    """Controls are applied and answered on the server's thread, at once. All else waits for the station's thread."""

    def __init__(self, on_page: Callable[[str], object], listen: str = LOOPBACK) -> None:
        """`on_page` is given the page's address, when there is first something to drive."""
        self._on_page: Callable[[str], object] | None = on_page
        self.wiring: Wiring | None = None
        self.wishes: queue.Queue[tuple[Page, Message]] = queue.Queue(WAITING_LIMIT)
        self._wishing = threading.Lock()
        self.frames: deque[Frames] = deque(maxlen=WAITING_LIMIT)
        self._holder: Page | None = None  # of the controls: the last page to have taken them while they were free
        self._calibrations_path = calibrations.default_path()
        remembered = calibrations.load(self._calibrations_path)
        self.server = PageServer(PAGE_FOLDER, self._hear, on_close=self._let_go, listen=listen)
        self.server.retain("calibrations", all=remembered)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.server.close()

    def announce(self) -> None:
        if on_page := self._on_page:
            self._on_page = None
            on_page(self.server.url)

    def unplug(self) -> None:
        """What was meant for one run of an exercise must not reach the next."""
        with self._wishing:
            self.wiring = None
            while not self.wishes.empty():
                page, message = self.wishes.get()
                page.refuse(message, BUSY)
        self.frames.clear()

    def _hear(self, page: Page, message: Message) -> None:
        match message["kind"]:
            case "controls":
                self._drive(page, Controls(**vars(_Controls.model_validate(message))))
            case "away":
                self._drive(page, None)
            case "frames":
                if page is self._holder:
                    self.frames.append(Frames.model_validate(message))
            case "calibrate":
                calibration = calibrations.Calibration.model_validate(message.get("calibration"))
                self.server.retain("calibrations", all=calibrations.remember(self._calibrations_path, calibration))
                page.reply(message)
            case _:
                self._wish(page, message)

    def _wish(self, page: Page, message: Message) -> None:
        with self._wishing:
            if (wiring := self.wiring) is None or self.wishes.full():
                raise SafsimError(BUSY)
            is_onlooker = page is not self._holder and wiring.cab.hands.at(wiring.clock()).attended
            if is_onlooker and message["kind"] not in LearningDesk.kinds:
                raise SafsimError("Another page has the controls.")
            self.wishes.put((page, message))

    def _drive(self, page: Page, controls: Controls | None) -> None:
        if (wiring := self.wiring) is None:
            return
        hands, now = wiring.cab.hands, wiring.clock()
        if page is self._holder or not hands.at(now).attended:
            hands.put(now, controls)
            if hands.at(now).attended:
                self._holder = page
        driver = ("you" if page is self._holder else "another page") if hands.at(now).attended else None
        page.show("pose", **entity_fields(wiring.cab.pose(now), rate=float(not wiring.is_frozen())), driver=driver)

    def _let_go(self, page: Page) -> None:
        if page is self._holder and (wiring := self.wiring):
            wiring.cab.hands.put(wiring.clock(), None)
