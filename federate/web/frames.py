"""Messages between a federate and its pages. page/socket.js is the other end.

A page sends JSON objects with a `kind`. It receives binary frames: the length of a JSON header as a little-endian u4,
the header, and then the arrays that the header lists, each aligned so that the page can use it without a copy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

ALIGNMENT = 8
LENGTH_BYTES = 4

Message = dict[str, Any]


def encode(kind: str, fields: Mapping[str, Any]) -> bytes:
    plain, layout, parts = {"kind": kind}, [], []
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            layout.append((name, value.dtype.str[1:], value.size))
            parts += [value.tobytes(), bytes(-value.nbytes % ALIGNMENT)]
        else:
            plain[name] = value
    header = to_json((plain, layout), inf_nan_mode="null", fallback=lambda number: number.tolist())
    header += b" " * (-(LENGTH_BYTES + len(header)) % ALIGNMENT)
    return b"".join([len(header).to_bytes(LENGTH_BYTES, "little"), header, *parts])


def decode(text: str) -> Message:
    """Raises ValueError unless the text is a JSON object with a kind, and a whole number for any `request`."""
    message = from_json(text, allow_inf_nan=False)
    if not isinstance(message, dict) or not isinstance(message.get("kind"), str):
        raise ValueError("not an object with a kind")
    if not isinstance(message.get("request", 0), int):  # a reply repeats it, and may wait long to be read
        raise ValueError("its request is not a number")
    return message
