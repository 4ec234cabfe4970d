"""Reads a recording as a stream, from any step."""

import contextlib
import io
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgpack
import numpy as np
import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC

from ..classes import BUILT_IN, OBSERVATIONS, Batch, RecordClass
from ..errors import InputError
from ..files import file_errors
from ..messages import Operator
from ..observation import STEP_S
from .gaps import Gap
from .journal import RECORD_LIMIT_BYTES, Entry, Scan, read_record
from .summary import CHUNK_TIMES, INDEX_HEAD

FORMAT_VERSION = 1
PROFILE = "safsim"
SCENARIO = "scenario.json"
STEP_NS = round(STEP_S * 1e9)
PERSON, STAND_IN = "person", "scripted stand-in"
# What the libraries raise when a length, a checksum or a field in a file is not what was written.
_DAMAGE = (McapError, zstandard.ZstdError, struct.error, ValueError, LookupError, TypeError, OverflowError, MemoryError)


def is_recording(path: Path) -> bool:
    """Whether the file begins as every MCAP file does."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC
    return False


def exercise_of(path: Path) -> int | None:
    """Which run of which exercise a file is a recording of, from its first bytes alone."""
    with contextlib.suppress(OSError, *_DAMAGE), path.open("rb") as file:
        return int(_identity(path, file)["exercise"])
    return None


def _identity(path: Path, file: IO[bytes]) -> dict[str, str]:
    if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
        raise InputError(path, "not a recording (an MCAP file)")
    header, metadata = read_record(file), read_record(file)
    if header and records.Header.read(ReadDataStream(io.BytesIO(header[1]))).profile != PROFILE:
        raise InputError(path, "an MCAP file, but not a safsim recording")
    if not metadata or metadata[0][0] != Opcode.METADATA:
        return {}
    return records.Metadata.read(ReadDataStream(io.BytesIO(metadata[1]))).metadata


class Recording:
    """A recording on disk. One that is still being written, or was cut short, is read up to its last commit."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scenario: str | None = None
        self.exercise = 0
        self.gaps: list[Gap] = []
        self.seats: dict[tuple[str, int], Operator] = {}  # by the federate that named them, and their entity
        self.channels: dict[str, int] = {}  # by topic
        self._layouts: dict[str, str] = {}
        self._chunks: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))  # offset and last step of each
        self._first_steps: dict[int, int] = {}  # by channel, like the chunks
        self._chunk = (0, 0, 0)
        self._position = 0
        with self._reading() as file:
            self._check_version(_identity(path, file))
            scan = Scan(file)
            for entry in scan.entries():
                self._position = entry.offset
                self._note(entry)
            if not self.channels:  # another tool has rewritten it, and put these in chunks; the summary repeats them
                self._note_summary(file)
        if self._scenario is None:
            raise InputError(path, "ends before its scenario, so nothing was recorded in it")
        self.scenario = self._scenario
        self.whole = scan.whole  # it was closed, and has its index
        self.first_step = min(self._first_steps.values(), default=0)
        self.last_step = max(map(self.last_step_of, self.channels), default=0)

    @property
    def operators(self) -> tuple[Operator, ...]:
        distinct = {(each.name, each.entity, each.scripted): each for each in self.seats.values()}
        return tuple(distinct.values())

    def last_step_of(self, topic: str) -> int:
        return max(self._chunks[self.channels.get(topic, 0)][1::2], default=0)

    def batches(self, topic: str, since: int = 0) -> Iterator[Batch]:
        """What was published of one class from step `since` on, in the order in which it was recorded."""
        record_class, channel = BUILT_IN[topic], self.channels.get(topic, 0)
        if self._layouts.get(topic, record_class.layout) != record_class.layout:
            raise InputError(self.path, f"its {topic} records have other fields than this safsim's")
        offsets, last_steps = np.array(self._chunks[channel], np.uint64).reshape(-1, 2).T
        for offset in offsets[last_steps >= max(since, 0)]:
            with self._reading() as file:  # never open while it waits, or Windows could not delete the file
                self._position = file.seek(int(offset))
                batches = [_batch(each, record_class) for each in _messages(file) if each.channel_id == channel]
            yield from (batch for batch in batches if batch.step >= since)

    def observations(self) -> np.ndarray:
        """Every observation at once, in order of time."""
        everything = OBSERVATIONS.joined([batch.records for batch in self.batches(OBSERVATIONS.name)])
        return everything[np.argsort(everything["time"], kind="stable")]

    def _check_version(self, identity: dict[str, str]) -> None:
        if (version := identity.get("format_version", str(FORMAT_VERSION))) != str(FORMAT_VERSION):
            raise InputError(self.path, f"has format version {version!r}; this safsim reads version {FORMAT_VERSION}")

    def _note(self, entry: Entry) -> None:
        match entry.opcode:
            case Opcode.CHUNK:
                first, last = CHUNK_TIMES.unpack_from(entry.body)
                self._chunk = entry.offset, first // STEP_NS, last // STEP_NS
            case Opcode.MESSAGE_INDEX:
                (offset, first, last), (channel, _) = self._chunk, INDEX_HEAD.unpack_from(entry.body)
                self._chunks[channel].extend((offset, last))
                self._first_steps[channel] = min(self._first_steps.get(channel, first), first)
            case Opcode.SCHEMA:
                self._note_definition(entry.parsed(records.Schema))
            case Opcode.CHANNEL:
                self._note_definition(entry.parsed(records.Channel))
            case Opcode.METADATA:
                metadata = entry.parsed(records.Metadata)
                self._note_metadata(metadata.name, metadata.metadata)
            case Opcode.ATTACHMENT if (attachment := entry.parsed(records.Attachment)).name == SCENARIO:
                self._scenario = attachment.data.decode()

    def _note_summary(self, file: IO[bytes]) -> None:
        for record in StreamReader(file, skip_magic=True).records if self._scenario is not None else ():
            if isinstance(record, records.Footer):
                return
            self._note_definition(record)

    def _note_definition(self, record: records.McapRecord) -> None:
        if isinstance(record, records.Schema):
            self._layouts[record.name] = record.data.decode()
        elif isinstance(record, records.Channel):
            self.channels[record.topic] = record.id

    def _note_metadata(self, name: str, fields: dict[str, str]) -> None:
        if name == PROFILE:
            self._check_version(fields)
            self.exercise = int(fields["exercise"])
        elif name == "operator":
            operator = Operator(name=fields["name"], entity=int(fields["entity"]), scripted=fields["kind"] != PERSON)
            self.seats[fields["federate"], operator.entity] = operator
        elif name == "gap":
            self.gaps.append(Gap.from_fields(fields))
        elif name == "filled":
            self.gaps.remove(Gap.from_fields(fields))

    @contextlib.contextmanager
    def _reading(self) -> Iterator[IO[bytes]]:
        try:
            with file_errors(self.path, "read"), self.path.open("rb") as file:
                yield file
        except InputError:
            raise
        except _DAMAGE:
            raise InputError(self.path, "the recording is damaged", f"after byte {self._position}") from None


def _batch(message: records.Message, record_class: RecordClass) -> Batch:
    fields = msgpack.unpackb(message.data)
    place = fields.get("stream", 0), fields.get("first", 0)
    content = record_class.unpack(fields["records"])
    return Batch(message.log_time // STEP_NS, content, fields["snapshot"], fields["sender"], *place)


def _messages(file: IO[bytes]) -> Iterator[records.Message]:
    """Those of the chunk that begins here."""
    _, body = read_record(file) or (b"", b"")
    chunk = records.Chunk.read(ReadDataStream(io.BytesIO(body)))
    if chunk.uncompressed_size > RECORD_LIMIT_BYTES:
        raise McapError("chunk over the limit")
    return (each for each in breakup_chunk(chunk, validate_crc=True) if isinstance(each, records.Message))
