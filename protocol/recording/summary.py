"""The index that ends a closed MCAP file, gathered as the file grows."""

import struct
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from mcap import records
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

from .journal import PREFIX, Entry, encoded

CHUNK_TIMES = struct.Struct("<QQ")  # a chunk begins with the log times of its first and last messages
INDEX_HEAD = struct.Struct("<HI")  # a message index begins with its channel and the bytes that follow
_INDEX_ROW_BYTES = 16
_IN_MEMORY_BYTES = 2**18  # of chunk indexes; the rest wait in a temporary file
_SMALL_GROUPS = (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.ATTACHMENT_INDEX, Opcode.METADATA_INDEX)


class Summary:
    def __init__(self) -> None:
        self._groups: dict[Opcode, list[bytes]] = {opcode: [] for opcode in _SMALL_GROUPS}
        self._chunk_indexes = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115 (see `close`)
        self._chunk: records.ChunkIndex | None = None  # the latest, whose message indexes are still to come
        self._chunks = 0
        self._messages: Counter[int] = Counter()
        self._times: tuple[int, int] | None = None

    def note(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            match entry.opcode:
                case Opcode.CHUNK:
                    self._note_chunk(entry)
                case Opcode.MESSAGE_INDEX if self._chunk:
                    channel, size = INDEX_HEAD.unpack_from(entry.body)
                    self._messages[channel] += size // _INDEX_ROW_BYTES
                    self._chunk.message_index_offsets[channel] = entry.offset
                    self._chunk.message_index_length += entry.length
                case Opcode.SCHEMA | Opcode.CHANNEL:
                    self._groups[Opcode(entry.opcode)].append(PREFIX.pack(entry.opcode, len(entry.body)) + entry.body)
                case Opcode.METADATA:
                    name = entry.parsed(records.Metadata).name
                    index = records.MetadataIndex(offset=entry.offset, length=entry.length, name=name)
                    self._groups[Opcode.METADATA_INDEX].append(encoded(index))
                case Opcode.ATTACHMENT:
                    fields = vars(entry.parsed(records.Attachment))
                    size = len(fields.pop("data"))
                    index = records.AttachmentIndex(offset=entry.offset, length=entry.length, data_size=size, **fields)
                    self._groups[Opcode.ATTACHMENT_INDEX].append(encoded(index))

    def parts(self, start: int) -> Iterator[bytes]:
        """The rest of a file whose summary begins at `start`."""
        self._put_chunk_aside()
        self._chunk_indexes.seek(0)
        groups: dict[Opcode, Iterable[bytes]] = {
            **self._groups,
            Opcode.STATISTICS: [encoded(self._statistics())],
            Opcode.CHUNK_INDEX: iter(partial(self._chunk_indexes.read, _IN_MEMORY_BYTES), b""),
        }
        offset, checksum, places = start, 0, []
        for opcode, group in groups.items():
            group_start = offset
            for part in group:
                offset, checksum = offset + len(part), zlib.crc32(part, checksum)
                yield part
            if offset > group_start:
                places.append(records.SummaryOffset(opcode, group_start, offset - group_start))
        rest = encoded(*places, records.Footer(start, offset, 0))[:-4]
        yield rest + zlib.crc32(rest, checksum).to_bytes(4, "little") + MCAP0_MAGIC

    def close(self) -> None:
        self._chunk_indexes.close()

    def _note_chunk(self, entry: Entry) -> None:
        self._put_chunk_aside()
        chunk = entry.parsed(records.Chunk)
        first, last = chunk.message_start_time, chunk.message_end_time
        self._chunk = records.ChunkIndex(
            chunk_start_offset=entry.offset,
            chunk_length=entry.length,
            compression=chunk.compression,
            compressed_size=entry.length - PREFIX.size - len(entry.body) + len(chunk.data),
            uncompressed_size=chunk.uncompressed_size,
            message_start_time=first,
            message_end_time=last,
            message_index_offsets={},
            message_index_length=0,
        )
        self._chunks += 1
        self._times = (min(self._times[0], first), max(self._times[1], last)) if self._times else (first, last)

    def _put_chunk_aside(self) -> None:
        if self._chunk:
            self._chunk_indexes.write(encoded(self._chunk))
            self._chunk = None

    def _statistics(self) -> records.Statistics:
        first, last = self._times or (0, 0)
        return records.Statistics(
            message_count=self._messages.total(),
            channel_message_counts=self._messages,
            chunk_count=self._chunks,
            schema_count=len(self._groups[Opcode.SCHEMA]),
            channel_count=len(self._groups[Opcode.CHANNEL]),
            attachment_count=len(self._groups[Opcode.ATTACHMENT_INDEX]),
            metadata_count=len(self._groups[Opcode.METADATA_INDEX]),
            message_start_time=first,
            message_end_time=last,
        )
