"""Addresses to start a browser with. Other users can read its command line, so that must not hold a page's token.

A ticket is signed with the token, so whoever knows a page's whole address can make one, in any process.
"""

import hmac
import ipaddress
import os
import struct
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs, urljoin, urlsplit

TICKETS = "/open/"
LIFETIME_S = 120  # enough for a browser to start on a slow machine
ROOT = 0


def ticket_url(url: str, lifetime_s: float = LIFETIME_S) -> str:
    """An address that leads to a page's whole address once, and soon."""
    (token,) = parse_qs(urlsplit(url).query)["token"]
    expiry = str(time.time_ns() + int(lifetime_s * 1e9))
    return urljoin(url, f"{TICKETS}{expiry}-{_signature(token, expiry)}")


class Tickets:
    def __init__(self, token: str) -> None:
        self._token = token
        self._used: set[str] = set()

    def redeem(self, ticket: str, client: tuple[str, int], server: tuple[str, int]) -> bool:
        expiry, _, signature = ticket.partition("-")
        if not ticket.isascii() or not hmac.compare_digest(signature, _signature(self._token, expiry)):
            return False
        if int(expiry) < time.time_ns() or ticket in self._used or not _is_this_user(client, server):
            return False
        self._used.add(ticket)
        return True


def _signature(token: str, expiry: str) -> str:
    return hmac.new(token.encode(), expiry.encode(), "sha256").hexdigest()


def _is_this_user(client: tuple[str, int], server: tuple[str, int]) -> bool:
    """On Linux, somebody who watches for new processes would be quicker with the ticket than the browser is."""
    if sys.platform != "linux":  # Windows keeps command lines private, and on macOS the address goes through a pipe
        return True
    table = Path("/proc/net/tcp6" if ":" in client[0] else "/proc/net/tcp")
    ends = [_as_listed(*client), _as_listed(*server)]
    rows = map(str.split, table.read_text().splitlines())
    return any(row[1:3] == ends and int(row[7]) in (ROOT, os.getuid()) for row in rows)


def _as_listed(host: str, port: int) -> str:
    words = struct.iter_unpack("=I", ipaddress.ip_address(host).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{port:04X}"
