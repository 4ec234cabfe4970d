"""Recordings: MCAP files that hold an exercise's scenario and what was published in it. See docs/recordings.md."""

import contextlib
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgpack
import numpy as np
import zstandard
from mcap import records as mcap_records
from mcap.exceptions import EndOfFile, McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC, Writer

from .classes import BUILT_IN, OBSERVATIONS, Batch
from .errors import InputError
from .messages import RECORDS_LIMIT_BYTES, Operator
from .observation import STEP_S

__all__ = ["Batch", "Operator", "Recording", "RecordingWriter", "is_recording"]

FORMAT_VERSION = 1
_PROFILE = "safsim"
_SCENARIO = "scenario.json"
_STEP_NS = round(STEP_S * 1e9)
_CHUNK_LIMIT_BYTES = 2 * RECORDS_LIMIT_BYTES
# What the libraries raise when a length, a checksum or a field in a file is not what was written.
_DAMAGE = (McapError, zstandard.ZstdError, struct.error, ValueError, LookupError, TypeError, OverflowError, MemoryError)


class RecordingWriter:
    """Writes a recording. Whatever was written before the last `sync` survives a kill or a power cut."""

    def __init__(self, path: Path, scenario: str, overwrite: bool = False) -> None:
        self.path = path
        with self._writing():
            self._file = path.open("wb" if overwrite else "xb")
            self._mcap = Writer(self._file, enable_data_crcs=True)
            self._mcap.start(profile=_PROFILE)
            self._mcap.add_metadata(_PROFILE, {"format_version": str(FORMAT_VERSION)})
            self._mcap.add_attachment(0, 0, _SCENARIO, "application/json", scenario.encode())
            self._channels = {
                name: self._mcap.register_channel(
                    name, "msgpack", self._mcap.register_schema(name, "safsim-layout", each.layout.encode())
                )
                for name, each in BUILT_IN.items()
            }
        self.sync()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add_operator(self, operator: Operator) -> None:
        kind = "scripted stand-in" if operator.scripted else "person"
        with self._writing():
            self._mcap.add_metadata("operator", {"name": operator.name, "entity": str(operator.entity), "kind": kind})

    def write(self, topic: str, batch: Batch) -> None:
        packed = np.ascontiguousarray(batch.records).view(np.uint8).data
        data = msgpack.packb({"sender": batch.sender, "snapshot": batch.snapshot, "records": packed})
        assert data is not None
        time_ns = batch.step * _STEP_NS
        with self._writing():
            self._mcap.add_message(self._channels[topic], time_ns, data, time_ns)

    def sync(self) -> None:
        with self._writing():
            self._mcap.flush()
            os.fsync(self._file.fileno())

    def close(self) -> None:
        """Write the index and the footer."""
        with self._writing(), self._file:
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(self.path, f"cannot be written ({error.strerror})") from None


def is_recording(path: Path) -> bool:
    """Whether the file begins as every MCAP file does."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC
    return False


class Recording:
    """A recording on disk, read as a stream. One that was cut short is read up to its last whole chunk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.whole = False  # it has its footer
        self._last_chunk_end = 0
        version, scenario, operators = None, None, []
        with self._reading():
            for record in self._records():
                match record:
                    case mcap_records.Header() if record.profile != _PROFILE:
                        raise InputError(path, "an MCAP file, but not a safsim recording")
                    case mcap_records.Metadata() if record.name == _PROFILE:
                        version = record.metadata["format_version"]
                        self._check_version(version)
                    case mcap_records.Metadata(name="operator", metadata=fields):
                        scripted = fields["kind"] != "person"
                        operators.append(Operator(name=fields["name"], entity=int(fields["entity"]), scripted=scripted))
                    case mcap_records.Attachment() if record.name == _SCENARIO:
                        scenario = record.data.decode()
                    case mcap_records.Chunk():
                        self._last_chunk_end = self._position
                    case mcap_records.Footer():
                        self.whole = True
        if version is None or scenario is None:
            raise InputError(path, "ends before its scenario, so nothing was recorded in it")
        self.scenario: str = scenario
        self.operators: tuple[Operator, ...] = tuple(operators)

    def batches(self, topic: str) -> Iterator[Batch]:
        """What was published of one class, in the order in which it was recorded."""
        record_class, channel = BUILT_IN[topic], None
        with self._reading():
            for record in self._chunk_contents():
                if isinstance(record, mcap_records.Message) and record.channel_id == channel:
                    fields = msgpack.unpackb(record.data)
                    records = record_class.unpack(fields["records"])
                    yield Batch(record.log_time // _STEP_NS, records, fields["snapshot"], fields["sender"])
                elif isinstance(record, mcap_records.Channel) and record.topic == topic:
                    channel = record.id
                elif isinstance(record, mcap_records.Schema) and record.name == topic:
                    self._check_layout(topic, record.data.decode())

    def observations(self) -> np.ndarray:
        """Every observation. Each entity's are in order, and a number missing from `sequence` is an exact gap."""
        return OBSERVATIONS.joined([batch.records for batch in self.batches(OBSERVATIONS.name)])

    def _check_version(self, version: str) -> None:
        if version != str(FORMAT_VERSION):
            raise InputError(self.path, f"has format version {version!r}; this safsim reads version {FORMAT_VERSION}")

    def _check_layout(self, topic: str, layout: str) -> None:
        if layout != BUILT_IN[topic].layout:
            raise InputError(self.path, f"its {topic} records have other fields than this safsim's")

    def _chunk_contents(self) -> Iterator[mcap_records.McapRecord]:
        for record in self._records():
            if not isinstance(record, mcap_records.Chunk):
                yield record
            elif record.uncompressed_size > _CHUNK_LIMIT_BYTES:
                raise McapError("chunk over the limit")
            else:
                try:
                    contents = breakup_chunk(record, validate_crc=True)
                except _DAMAGE:
                    if self.whole or self._position < self._last_chunk_end:
                        raise
                    return  # a power cut can leave the last chunk at full length, but only partly written
                yield from contents

    def _records(self) -> Iterator[mcap_records.McapRecord]:
        with self.path.open("rb") as file:
            if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
                raise InputError(self.path, "not a recording (an MCAP file)")
            file.seek(-len(MCAP0_MAGIC), os.SEEK_END)
            was_closed = file.tell() > 0 and file.read() == MCAP0_MAGIC
            file.seek(0)
            try:
                reader = StreamReader(file, emit_chunks=True, validate_crcs=True, record_size_limit=_CHUNK_LIMIT_BYTES)
                for record in reader.records:
                    self._position = file.tell()
                    yield record
            except (EndOfFile, struct.error, UnicodeDecodeError):
                if was_closed or file.read(1):  # so this is not where a killed recorder stopped
                    raise

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        self._position = 0
        try:
            yield
        except InputError:
            raise
        except OSError as error:
            raise InputError(self.path, f"cannot be read ({error.strerror})") from None
        except _DAMAGE:
            raise InputError(self.path, "the recording is damaged", f"near byte {self._position}") from None
