"""Writes a recording, or continues one."""

import contextlib
import itertools
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import msgpack
import numpy as np
import zstandard
from mcap import records
from mcap.data_stream import RecordBuilder

from ..classes import BUILT_IN, OBSERVATIONS, Batch
from ..errors import InputError
from ..files import check_output, file_errors
from ..messages import Operator
from ..observation import STEP_S
from .gaps import Gap, Ledger
from .journal import Journal, Scan, encoded
from .reader import FORMAT_VERSION, PERSON, PROFILE, SCENARIO, STAND_IN, STEP_NS, Recording, exercise_of
from .summary import Summary

CHUNK_BYTES = 2**20  # a chunk is committed at this size, if no sync came first


class _Chunk:
    """Messages on their way to disk. A chunk has one channel, so that a reader unpacks only the class it wants."""

    def __init__(self) -> None:
        self.builder = RecordBuilder()
        self._index: list[tuple[int, int]] = []

    def add(self, channel: int, time_ns: int, data: bytes) -> None:
        self._index.append((time_ns, self.builder.count))
        message = records.Message(channel_id=channel, log_time=time_ns, data=data, publish_time=time_ns, sequence=0)
        message.write(self.builder)

    def parts(self, channel: int) -> tuple[bytes, bytes]:
        data = self.builder.end()
        chunk = records.Chunk(
            compression="zstd",
            data=zstandard.compress(data, level=1),
            message_start_time=min(self._index)[0],
            message_end_time=max(self._index)[0],
            uncompressed_crc=zlib.crc32(data),
            uncompressed_size=len(data),
        )
        return encoded(chunk), encoded(records.MessageIndex(channel_id=channel, records=self._index))


class RecordingWriter:
    """Whatever was written before the last `sync` survives a kill, a power cut or a full disk.

    A file that is already a recording of this `exercise` is continued; any other is replaced only with `overwrite`.
    """

    def __init__(self, path: Path, scenario: str, overwrite: bool = False, exercise: int = 0) -> None:
        self.path = path
        self.last_step: int | None = None  # of all but observations, which may come late
        self._first_step: int | None = None
        self._seats: set[tuple[str, int]] = set()
        self._ledger = Ledger()
        self._stated: set[Gap] = set()  # those of the file's gaps that further writing may fill
        self._chunks: defaultdict[int, _Chunk] = defaultdict(_Chunk)
        self._parts: list[bytes] = []  # other records that wait for the next commit
        self._closed = False
        continued = bool(exercise) and exercise_of(path) == exercise
        check_output(path, overwrite or continued)
        with file_errors(path, "written"):
            self._journal = Journal(path, overwrite or continued)
        self._summary = Summary()
        with self._writing():
            if continued:
                self._continue()
            else:
                self._begin(scenario, exercise)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def add_operator(self, operator: Operator, federate: str = "") -> None:
        """Say who is behind the observations of an entity that this federate sends, unless that has been said."""
        if (federate, operator.entity) not in self._seats:
            self._seats.add((federate, operator.entity))
            fields = {"name": operator.name, "entity": str(operator.entity), "federate": federate}
            self._add_metadata("operator", fields | {"kind": STAND_IN if operator.scripted else PERSON})

    def add_gap(self, gap: Gap) -> None:
        """State a gap in states and events. Those in observations are found and stated here."""
        self._add_metadata("gap", gap.fields())

    def note_cut_short(self) -> None:
        """State that the exercise may have gone on. Continuing the file withdraws this."""
        self.add_gap(Gap((self.last_step or 0) * STEP_S, math.inf))

    def note_sender(self, name: str, is_lost: bool) -> None:
        """One that is lost may have held more observations, which is stated as a gap."""
        (self._ledger.lost.add if is_lost else self._ledger.lost.discard)(name)

    def note_absence(self) -> None:
        """Nothing has been heard for a while, so all who were sending count as lost until they are noted again."""
        self._ledger.lost |= self._ledger.senders_at((self.last_step or 0) * STEP_S)

    def write(self, topic: str, batch: Batch) -> int:
        """Gives how many of the records were new: an observation that the file has is not written again."""
        self._first_step = batch.step if self._first_step is None else min(self._first_step, batch.step)
        if topic != OBSERVATIONS.name:
            self.last_step = max(self.last_step or 0, batch.step)
        channel, parts = self._channels[topic], self._ledger.admit(batch)
        for part in parts:
            packed = np.ascontiguousarray(part.records).view(np.uint8).data
            place = {"stream": part.stream, "first": part.first} if part.stream else {}
            data = msgpack.packb({"sender": part.sender, "snapshot": part.snapshot, **place, "records": packed})
            self._chunks[channel].add(channel, part.step * STEP_NS, data or b"")
        if parts and self._chunks[channel].builder.count > CHUNK_BYTES:
            with self._writing():
                self._commit()
        return sum(len(part.records) for part in parts)

    def sync(self) -> None:
        with self._writing():
            self._commit()
            self._journal.sync()

    def close(self) -> None:
        """Write the index. After a failure there is nothing left to do."""
        if self._closed:
            return
        with self._writing():
            self._commit()
            data_end = self._journal.data_end()
            self._journal.finish(itertools.chain([data_end], self._summary.parts(self._journal.end + len(data_end))))
        self._release()

    def _begin(self, scenario: str, exercise: int) -> None:
        self._channels = {topic: number for number, topic in enumerate(BUILT_IN, 1)}
        self._parts.append(encoded(records.Header(profile=PROFILE, library="safsim")))
        self._add_metadata(PROFILE, {"format_version": str(FORMAT_VERSION), "exercise": str(exercise)})
        attachment = records.Attachment(0, 0, name=SCENARIO, media_type="application/json", data=scenario.encode())
        self._parts.append(encoded(attachment))
        for topic, number in self._channels.items():
            layout = BUILT_IN[topic].layout.encode()
            schema = records.Schema(id=number, name=topic, encoding="safsim-layout", data=layout)
            channel = records.Channel(id=number, topic=topic, message_encoding="msgpack", metadata={}, schema_id=number)
            self._parts += encoded(schema), encoded(channel)
        try:
            self._journal.begin()
            self._commit()
            self._journal.sync()
        except OSError:
            self._release()
            self.path.unlink()  # it holds nothing, and would not open
            raise

    def _continue(self) -> None:
        before = Recording(self.path)
        self._channels, self._seats = before.channels, set(before.seats)
        self._stated = {gap for gap in before.gaps if gap.stream or gap.is_open}
        self._first_step = before.first_step
        self.last_step = max(before.last_step_of(topic) for topic in before.channels if topic != OBSERVATIONS.name)
        for batch in before.batches(OBSERVATIONS.name):
            self._ledger.admit(batch)
        self._ledger.lost = {gap.sender for gap in before.gaps if gap.stream and gap.is_open}
        with self.path.open("rb") as file:
            scan = Scan(file)
            self._summary.note(scan.entries())
        self._journal.continue_from(scan)

    def _add_metadata(self, name: str, fields: dict[str, str]) -> None:
        self._parts.append(encoded(records.Metadata(name=name, metadata=fields)))

    def _commit(self) -> None:
        gaps = set(self._ledger.gaps((self._first_step or 0) * STEP_S))
        for name, changed in (("filled", self._stated - gaps), ("gap", gaps - self._stated)):
            for gap in sorted(changed):
                self._add_metadata(name, gap.fields())
        parts = [*self._parts, *(part for channel, chunk in self._chunks.items() for part in chunk.parts(channel))]
        self._stated, self._parts = gaps, []
        self._chunks.clear()
        if parts:
            self._summary.note(self._journal.commit(parts))

    def _release(self) -> None:
        self._closed = True
        self._summary.close()
        self._journal.close()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """A failure is final, so that nothing is ever written, or confirmed, beyond what was lost."""
        if self._closed:
            raise InputError(self.path, "is closed")
        try:
            with file_errors(self.path, "written"):
                yield
        except BaseException:
            self._release()
            raise
