"""One open page: what waits to be sent to it, and how much it may send."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from pydantic import ValidationError

from ...protocol.errors import SafsimError
from ...protocol.messages import first_problem
from .frames import Message, decode, encode

BACKLOG_LIMIT = 1000  # messages that wait for a page that is not reading
BURST_S = 2.0  # a page may send this many seconds' worth of messages at once
PARTING_S = 2.0  # how long a page that is closing gets to read what waits for it


class Page:
    """Any thread may send to a page. None ever waits for it."""

    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[object, bytes] = {}  # oldest first; state is under its kind, the rest under numbers
        self._numbers = itertools.count()
        self._has_work = asyncio.Event()
        self._close_code: WSCloseCode | None = None

    def send(self, kind: str, /, **fields: Any) -> None:
        """Something that happened: each arrives, in order."""
        self.post(encode(kind, fields))

    def show(self, kind: str, /, **fields: Any) -> None:
        """How something is now: a page that is behind gets only the newest of each kind."""
        self.post(encode(kind, fields), supersedes=kind)

    def reply(self, message: Message, /, **fields: Any) -> None:
        self.send("reply", request=message.get("request"), **fields)

    def refuse(self, message: Message, reason: object) -> None:
        cause = first_problem(reason) if isinstance(reason, ValidationError) else str(reason)
        self.reply(message, refusal=cause)

    def post(self, frame: bytes, supersedes: str | None = None) -> None:
        self._on_loop(self._queue, frame, supersedes)

    def close(self, code: WSCloseCode = WSCloseCode.OK) -> None:
        """After sending what waits."""
        self._on_loop(self._end, code)

    async def serve(self, hear: Callable[["Page", Message], None], rate_limit: float) -> None:
        """Until either end closes the socket. Raises TimeoutError if the page has stopped reading by then."""
        writer = asyncio.create_task(self._write())
        try:
            await self._read(hear, rate_limit)
        finally:
            self._end(WSCloseCode.OK)
            await asyncio.wait_for(writer, PARTING_S)

    def _on_loop(self, call: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(RuntimeError):  # the server has closed, and the page with it
            self._loop.call_soon_threadsafe(call, *arguments)

    def _queue(self, frame: bytes, supersedes: str | None) -> None:
        if self._close_code:
            return
        self._waiting.pop(supersedes, None)
        self._waiting[supersedes or next(self._numbers)] = frame
        self._has_work.set()
        if len(self._waiting) > BACKLOG_LIMIT:
            self._waiting.clear()
            self._end(WSCloseCode.TRY_AGAIN_LATER)

    def _end(self, code: WSCloseCode) -> None:
        self._close_code = self._close_code or code
        self._has_work.set()

    async def _write(self) -> None:
        with contextlib.suppress(ConnectionError):
            while self._waiting or not self._close_code:
                if self._waiting:
                    await self._socket.send_bytes(self._waiting.pop(next(iter(self._waiting))))
                else:
                    self._has_work.clear()
                    await self._has_work.wait()
            await self._socket.close(code=self._close_code)

    async def _read(self, hear: Callable[["Page", Message], None], rate_limit: float) -> None:
        allowance, counted_at = BURST_S * rate_limit, time.monotonic()
        async for frame in self._socket:
            now = time.monotonic()
            allowance, counted_at = min(allowance + (now - counted_at) * rate_limit, BURST_S * rate_limit) - 1, now
            if allowance < 0:
                self._end(WSCloseCode.POLICY_VIOLATION)
                return
            try:
                message = decode(frame.data if frame.type is WSMsgType.TEXT else "")
            except ValueError:
                self._end(WSCloseCode.UNSUPPORTED_DATA)
                return
            try:
                hear(self, message)
            except (SafsimError, ValidationError) as refusal:
                self.refuse(message, refusal)
