"""An MCAP file that grows by commits, and is a valid file after each.

The mcap library's own writer cannot continue a file, keeps its whole index in memory, and gives a file that its
readers refuse until it is closed. So the library encodes the records, and this module lays them out. Each commit ends
in a private record with a checksum, and then a footer with no summary, which the next commit overwrites.
"""

import contextlib
import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from mcap import records
from mcap.data_stream import ReadDataStream, RecordBuilder
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from ..errors import InputError
from ..locks import try_lock
from ..messages import RECORDS_LIMIT_BYTES

RECORD_LIMIT_BYTES = 2 * RECORDS_LIMIT_BYTES
PREFIX = struct.Struct("<BQ")  # of every record: its opcode and the length of its body

_COMMIT = 0x80  # MCAP leaves opcodes from here on to applications, and its readers skip them
_COMMIT_BODY = struct.Struct("<IQ")  # the CRC-32 of the file before this record, and where this commit began
_ENDING = struct.Struct("<13xQ13x9xQ12x8s")  # that place again, where the summary is, and the magic
_CHUNK_HEAD_BYTES = 64  # enough of a chunk to hold every field but its data


class Entry(NamedTuple):
    """A record where it lies. Of a chunk, `body` is only the beginning."""

    opcode: int
    offset: int
    length: int  # with its prefix
    body: bytes

    def parsed(self, kind: Any) -> Any:
        return kind.read(ReadDataStream(io.BytesIO(self.body)))


def encoded(*each: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    for record in each:
        record.write(builder)
    return builder.end()


def read_record(file: IO[bytes]) -> tuple[bytes, bytes] | None:
    """The next record's prefix and body, or None where none can begin or it is cut short."""
    if len(prefix := file.read(PREFIX.size)) < PREFIX.size:
        return None
    opcode, length = PREFIX.unpack(prefix)
    if not opcode or length > RECORD_LIMIT_BYTES or len(body := file.read(length)) < length:
        return None
    return prefix, body


def _entry(prefix: bytes, body: bytes, offset: int) -> Entry:
    kept = body[:_CHUNK_HEAD_BYTES] if prefix[0] == Opcode.CHUNK else body
    return Entry(prefix[0], offset, len(prefix) + len(body), kept)


class Scan:
    """One pass over a file, which gives the records that a checksum vouches for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.end, self.checksum = 0, 0  # of the data that has been vouched for
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _ENDING.size, 0))
        last_commit, summary, magic = _ENDING.unpack(file.read(_ENDING.size).ljust(_ENDING.size, b"\0"))
        self.whole = magic == MCAP0_MAGIC and summary > 0  # it was closed
        # A power cut can spoil any part of the last commit. What is wrong before that is damage.
        self._sound_up_to = last_commit if magic == MCAP0_MAGIC else 0

    def entries(self) -> Iterator[Entry]:
        offset, checksum = self._file.seek(len(MCAP0_MAGIC)), zlib.crc32(MCAP0_MAGIC)
        pending: list[Entry] = []
        while record := read_record(self._file):
            entry = _entry(*record, offset)
            if entry.opcode in (_COMMIT, Opcode.DATA_END):
                stated = int.from_bytes(entry.body[:4], "little")
                if stated != checksum and (stated or entry.opcode == _COMMIT):  # other writers may give none
                    break
                yield from pending
                pending.clear()
                if entry.opcode == Opcode.DATA_END:
                    self.end, self.checksum = offset, checksum
                    return
            else:
                pending.append(entry)
            offset, checksum = offset + entry.length, zlib.crc32(record[1], zlib.crc32(record[0], checksum))
            if entry.opcode == _COMMIT:
                self.end, self.checksum = offset, checksum
        if self.whole or self.end < self._sound_up_to:
            raise McapError("a checksum does not match")


class Journal:
    """The writing end. A commit that fails, as on a full disk, leaves the file as the one before left it."""

    def __init__(self, path: Path, may_exist: bool) -> None:
        flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0) | (0 if may_exist else os.O_EXCL)
        self._file = io.FileIO(os.open(path, flags, 0o666), "r+")
        self.end, self._checksum = 0, 0
        if not try_lock(self._file):
            self._file.close()
            raise InputError(path, "another recorder is writing it")
        with contextlib.suppress(OSError):  # so that its name outlasts a power cut, where a folder can be synced
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def begin(self) -> None:
        self._file.truncate(0)
        self._write([MCAP0_MAGIC])
        self.end, self._checksum = len(MCAP0_MAGIC), zlib.crc32(MCAP0_MAGIC)

    def continue_from(self, scan: Scan) -> None:
        self.end, self._checksum = scan.end, scan.checksum
        self._restore_ending()

    def commit(self, parts: list[bytes]) -> list[Entry]:
        """Append these encoded records."""
        data = b"".join(parts)
        checksum = zlib.crc32(data, self._checksum)
        seal = PREFIX.pack(_COMMIT, _COMMIT_BODY.size) + _COMMIT_BODY.pack(checksum, self.end)
        checksum = zlib.crc32(seal, checksum)
        with self._or_nothing():
            self._write([data + seal + _ending(checksum)])  # one call, which a kill all but never divides
        entries = []
        for part in parts:
            entries.append(_entry(part[: PREFIX.size], part[PREFIX.size :], self.end))
            self.end += len(part)
        self.end, self._checksum = self.end + len(seal), checksum
        return entries

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def data_end(self) -> bytes:
        return encoded(records.DataEnd(self._checksum))

    def finish(self, parts: Iterable[bytes]) -> None:
        """Put all that follows the data in place of the bare ending."""
        with self._or_nothing():
            self._write(parts)
            self.sync()

    def close(self) -> None:
        self._file.close()

    def _write(self, parts: Iterable[bytes]) -> None:
        self._file.seek(self.end)
        for part in parts:
            rest = memoryview(part)
            while rest:
                rest = rest[self._file.write(rest) :]

    def _restore_ending(self) -> None:
        self._write([_ending(self._checksum)])
        self._file.truncate()

    @contextlib.contextmanager
    def _or_nothing(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            with contextlib.suppress(OSError):
                self._restore_ending()  # it needs no new space, as it was there before
            raise


def _ending(checksum: int) -> bytes:
    return encoded(records.DataEnd(checksum), records.Footer(0, 0, 0)) + MCAP0_MAGIC
