"""Serves a federate's page, on a thread of its own, so that no browser can hold up a step."""

import asyncio
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError

from . import LOOPBACK
from .access import DOCUMENTS, Access, add_policies
from .frames import Message, encode
from .pages import Page

__all__ = ["Message", "Page", "PageServer"]

SHARED_FOLDER = Path(__file__).with_name("page")
PAGE_LIMIT = 16
DOCUMENT_LIMIT = 16  # the newest are kept
PING_S = 10.0  # a page that has not answered half this time later is closed
CLOSING_S = 0.5  # how long pages get to hear of the end

_log = logging.getLogger(__name__)  # aiohttp would log a traceback for each stray request that is not HTTP
_log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


class PageServer:
    """Serves `folder`'s index.html at `url`, from now until `close`.

    `hear` and `on_close` are called on the server's thread. `hear` refuses a message by raising
    `SafsimError` or pydantic's `ValidationError`. A page is closed if it passes either limit.
    """

    def __init__(
        self,
        folder: Path,
        hear: Callable[[Page, Message], None],
        *,
        on_close: Callable[[Page], None] = lambda page: None,
        listen: str = LOOPBACK,
        message_limit_bytes: int = 64 * 2**10,
        rate_limit: float = 400.0,  # messages a second, from each page
    ) -> None:
        self._folder, self._hear, self._on_close = folder, hear, on_close
        self._message_limit_bytes, self._rate_limit = message_limit_bytes, rate_limit
        self._access = Access(listen)
        self.url = self._access.url
        self.pages: tuple[Page, ...] = ()  # oldest first
        self._retained: dict[str, bytes] = {}
        self._retaining = threading.Lock()  # so that a page that is opening cannot be left with the older of two
        self._documents: dict[str, bytes] = {}
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="pages", daemon=True)
        self._thread.start()

    def show(self, kind: str, /, **fields: Any) -> None:
        self._post(encode(kind, fields), kind)

    def retain(self, kind: str, /, **fields: Any) -> None:
        """Show this to every page, and to each that opens later. The same fields again are not sent twice."""
        frame = encode(kind, fields)
        with self._retaining:
            if frame != self._retained.get(kind):
                self._retained[kind] = frame
                self._post(frame, kind)

    def offer(self, name: str, html: bytes) -> None:
        """A document that pages can put in a frame, where it can run nothing and load nothing."""
        others = [(key, each) for key, each in self._documents.items() if key != name]
        self._documents = dict([*others, (name, html)][-DOCUMENT_LIMIT:])

    def close(self) -> None:
        if self._thread.is_alive():
            self._post(encode("ended", {}))
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _post(self, frame: bytes, supersedes: str | None = None) -> None:
        for page in self.pages:
            page.post(frame, supersedes)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        application = web.Application(middlewares=[self._access.check])
        application.on_response_prepare.append(add_policies)
        application.add_routes(
            [
                web.get("/", self._index),
                web.get("/favicon.ico", self._icon),
                web.get("/socket", self._socket),
                web.get(DOCUMENTS + "{name}", self._document),
                web.static("/page", self._folder),
                web.static("/web", SHARED_FOLDER),
            ]
        )
        runner = web.AppRunner(application, access_log=None, logger=_log, shutdown_timeout=CLOSING_S)
        await runner.setup()
        await web.SockSite(runner, self._access.socket).start()
        await self._closing.wait()
        for page in self.pages:
            page.close()
        deadline = self._loop.time() + CLOSING_S
        while self.pages and self._loop.time() < deadline:  # aiohttp's own shutdown stops reading, so comes after
            await asyncio.sleep(0.005)
        await runner.cleanup()

    async def _index(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(self._folder / "index.html")

    async def _icon(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(SHARED_FOLDER / "icon.svg")

    async def _document(self, request: web.Request) -> web.StreamResponse:
        if (html := self._documents.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        return web.Response(body=html, content_type="text/html", charset="utf-8")

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        if len(self.pages) >= PAGE_LIMIT:
            raise web.HTTPServiceUnavailable(text=f"{PAGE_LIMIT} pages are open already.")
        socket = web.WebSocketResponse(
            timeout=CLOSING_S, heartbeat=PING_S, compress=False, max_msg_size=self._message_limit_bytes
        )
        await socket.prepare(request)
        page = Page(socket)
        with self._retaining:
            self.pages += (page,)
            for kind, frame in self._retained.items():
                page.post(frame, kind)
        try:
            await page.serve(self._hear, self._rate_limit)
        except TimeoutError:  # closing would wait for it to read, and hold its place for as long
            if request.transport:
                request.transport.abort()
        finally:
            self.pages = tuple(each for each in self.pages if each is not page)
            self._on_close(page)
        return socket
