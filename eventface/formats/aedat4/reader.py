"""Reading .aedat4 files, one packet in memory at a time.

dv-processing hangs or crashes on damaged files, and `aedat` panics on some and stops at the first
bad packet. This reader steps over damage and says where it was.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, BinaryIO

from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size
from eventface.core.results import Frame, Part
from eventface.formats.aedat4 import dv_format
from eventface.formats.aedat4.dv_format import PACKET_HEADER, Header
from eventface.formats.aedat4.samples import ROWS, parse_samples
from eventface.formats.file import EventFile

MAGIC = b"#!AER-DAT4.0\r\n"
SIMULATED_CAMERA = "eventface_SIMULATED"
# What a packet of events shows, and how far into its payload: for finding one after damage.
_LANDMARKS = {
    dv_format.UNCOMPRESSED: (dv_format.EVENTS.encode(), 8),
    dv_format.LZ4: (b"\x04\x22\x4d\x18", 0),
    dv_format.ZSTD: (b"\x28\xb5\x2f\xfd", 0),
}
_PARSERS = {dv_format.EVENTS: dv_format.parse_events, dv_format.FRAMES: dv_format.parse_frame} | {
    kind: partial(parse_samples, kind) for kind in ROWS
}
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
        self.camera, self.simulated = stream.camera, stream.camera == SIMULATED_CAMERA
        self.sample_kinds = tuple(kind for kind in ROWS if kind in self._ids)
        self._counts_y_upwards = stream.module.lower() == "jaer"
        self.streams = self.header.stream_names()
        return stream.size or (0, 0)

    def packets(self) -> Iterator[Events]:
        return self._read(partial(self._decode, [dv_format.EVENTS]))

    def frames(self) -> Iterator[Frame]:
        return self._read(partial(self._decode, [dv_format.FRAMES]))

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Part]:
        kinds = [dv_format.EVENTS, dv_format.FRAMES, *sample_kinds]
        return self._read(partial(self._decode, kinds))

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
                yield _upside_down(part, self.size[1]) if self._counts_y_upwards else part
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


def _upside_down(part: Part, height: int) -> Part:
    if isinstance(part, Events):
        return part._replace(y=height - 1 - part.y)
    if isinstance(part, Frame):
        left, bottom = part.corner or (0, 0)
        top = height - bottom - len(part.image)
        return part._replace(image=part.image[::-1].copy(), corner=(left, top))
    return part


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
