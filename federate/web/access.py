"""Where pages are served, and who may have them."""

import ipaddress
import os
import secrets
import socket
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from ...protocol.errors import InputError
from . import LOOPBACK
from .tickets import TICKETS, Tickets

CODE_FOLDERS = ("/page/", "/web/")  # safsim's own source, which tells nothing of an exercise
DOCUMENTS = "/documents/"

_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; "
    "frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_DOCUMENT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


class Access:
    """A listening socket, and the checks on each request to it. `listen` is HOST or HOST:PORT."""

    def __init__(self, listen: str) -> None:
        try:
            place = urlsplit(f"//{listen}")
            host, port = place.hostname or LOOPBACK, place.port or 0
            self.socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None) or 0
            cause = os.strerror(number) if number > 0 else "give one of this machine's addresses, as HOST or HOST:PORT"
            raise InputError(f"pages cannot be served at {listen}", cause) from None
        bound, port = self.socket.getsockname()[:2]
        name = socket.gethostname().lower() if ipaddress.ip_address(bound).is_unspecified else host
        self._names = {name, "localhost", LOOPBACK}  # the last two also serve a port forwarded by ssh
        self._token = secrets.token_urlsafe(24)
        self._tickets = Tickets(self._token)
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/?token={self._token}"

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_own_name(request):  # another site's name, which it has pointed at this machine
            raise web.HTTPForbidden(text="This page is not served under that host name.")
        if request.headers.get("Origin") not in (None, f"http://{request.host}"):
            raise web.HTTPForbidden(text="Requests from other sites are refused.")
        if request.path.startswith(TICKETS):
            self._redeem(request)
        has_token = secrets.compare_digest(ascii(request.query.get("token")), ascii(self._token))
        if not has_token and not request.path.startswith((*CODE_FOLDERS, "/favicon.ico")):
            raise web.HTTPForbidden(text="Open the whole address that safsim printed, with its token.")
        return await handler(request)

    def _redeem(self, request: web.Request) -> None:
        """Sends a browser on to the page if its ticket is good. It has no token, so is otherwise refused as usual."""
        client, server = (request.get_extra_info(end) for end in ("peername", "sockname"))
        if client and server and self._tickets.redeem(request.path.removeprefix(TICKETS), client[:2], server[:2]):
            raise web.HTTPSeeOther(f"/?token={self._token}")

    def _is_own_name(self, request: web.Request) -> bool:
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname
        except ValueError:
            return False
        return name in self._names or name == request.get_extra_info("sockname", ("",))[0]


async def add_policies(request: web.Request, response: web.StreamResponse) -> None:
    is_document = request.path.startswith(DOCUMENTS)
    response.headers["Content-Security-Policy"] = _DOCUMENT_POLICY if is_document else _PAGE_POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "no-referrer"  # the address holds the token
    response.headers["Cache-Control"] = "no-store"
