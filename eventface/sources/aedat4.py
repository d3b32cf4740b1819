"""Reading .aedat4 files, one packet in memory at a time.

dv-processing hangs or crashes on damaged files, and `aedat` panics on some and stops at the first
bad packet. This reader steps over damage and says where it was.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from eventface.events.arrays import Events, Size
from eventface.results import Frame
from eventface.sources import dv_format
from eventface.sources.damage import DamageLog
from eventface.sources.dv_format import PACKET_HEADER, Header
from eventface.sources.file import EventFile

MAGIC = b"#!AER-DAT4.0\r\n"
SIMULATED_CAMERA = "eventface_SIMULATED"
# What a packet of events shows, and how far into its payload: for finding one after damage.
_LANDMARKS = {
    dv_format.UNCOMPRESSED: (dv_format.EVENTS.encode(), 8),
    dv_format.LZ4: (b"\x04\x22\x4d\x18", 0),
    dv_format.ZSTD: (b"\x28\xb5\x2f\xfd", 0),
}
_PARSERS = {dv_format.EVENTS: dv_format.parse_events, dv_format.FRAMES: dv_format.parse_frame}
_SEARCH_BYTES = 2**16


class Aedat4File(EventFile):
    def read_header(self, file: BinaryIO) -> Size | None:
        self.header = _read_header(file)
        self._ids = dv_format.choose_streams(self.header, self.settings.camera)
        self.has_events, self.has_frames = (
            dv_format.EVENTS in self._ids,
            dv_format.FRAMES in self._ids,
        )
        stream = self.header.streams[
            self._ids[dv_format.EVENTS if self.has_events else dv_format.FRAMES]
        ]
        self.simulated = stream.camera == SIMULATED_CAMERA
        self.streams = self.header.stream_names()
        return stream.size or (0, 0)

    def packets(self) -> Iterator[Events]:
        return self._read(partial(self._decode, [dv_format.EVENTS]))

    def frames(self) -> Iterator[Frame]:
        return self._read(partial(self._decode, [dv_format.FRAMES]))

    def parts(self) -> Iterator[Events | Frame]:
        return self._read(partial(self._decode, list(_PARSERS)))

    def _decode(self, kinds: list[str], file: BinaryIO, damage: DamageLog) -> Iterator[Any]:
        parsers = {id_: _PARSERS[kind] for kind, id_ in self._ids.items() if kind in kinds}
        table = self.header.table_position
        end = table if self.data_start <= table <= self.length else self.length
        while (start := file.tell()) < end:
            try:
                part = self._read_packet(file, end, parsers)
            except ValueError as error:
                resumed = file.seek(self._next_packet(file, start, end))
                damage.add(f"lost bytes {start} to {resumed}: a packet where {error}")
                continue
            if part is not None:
                yield part
        if table < 0:
            damage.add(f"the recorder never closed it, so what followed byte {end} is lost")
        elif table >= self.length:
            damage.add(f"it is cut short at byte {self.length} of more than {table}")

    def _read_packet(self, file: BinaryIO, end: int, parsers: dict[int, Any]) -> Any:
        head = file.read(PACKET_HEADER.size)
        if len(head) < PACKET_HEADER.size:
            raise ValueError("the file ends")
        stream_id, length = PACKET_HEADER.unpack(head)
        if stream_id not in self.header.streams or not 0 < length <= dv_format.MAX_PACKET_BYTES:
            raise ValueError("the stream or the length is impossible")
        if file.tell() + length > end:
            raise ValueError("the file ends")
        if stream_id not in parsers:
            file.seek(length, 1)
            return None
        return parsers[stream_id](dv_format.unpack(file.read(length), self.header.compression))

    def _next_packet(self, file: BinaryIO, after: int, end: int) -> int:
        landmark, depth = _LANDMARKS[self.header.compression]
        lead = PACKET_HEADER.size + depth
        for start in range(after + lead + 1, end, _SEARCH_BYTES):
            file.seek(start)
            if (found := file.read(_SEARCH_BYTES + len(landmark)).find(landmark)) >= 0:
                return min(start + found - lead, end)
        return end


def _read_header(file: BinaryIO) -> Header:
    magic = file.read(len(MAGIC))
    if magic != MAGIC:
        raise ValueError("not an AEDAT recording of version 2.0, 3.1 or 4.0")
    length = int.from_bytes(file.read(4), "little")
    if length > dv_format.MAX_HEADER_BYTES or len(data := file.read(length)) < length:
        raise ValueError("its header is damaged or cut short")
    try:
        return dv_format.parse_header(data)
    except ValueError as error:
        raise ValueError(f"its header is damaged: {error}") from error
