"""Reading .aedat4 files, one packet in memory at a time.

dv-processing hangs or crashes on damaged files, and `aedat` panics on some and stops at the first
bad packet. This reader steps over damage and says where it was.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from eventface.errors import EventfaceError
from eventface.events.arrays import Events, check_size
from eventface.sources import dv_format
from eventface.sources.damage import DamageLog
from eventface.sources.dv_format import PACKET_HEADER, Header

MAGIC = b"#!AER-DAT4.0\r\n"
SIMULATED_CAMERA = "eventface_SIMULATED"
# What a packet of events shows, and how far into its payload: for finding one after damage.
_LANDMARKS = {
    dv_format.UNCOMPRESSED: (dv_format.EVENTS.encode(), 8),
    dv_format.LZ4: (b"\x04\x22\x4d\x18", 0),
    dv_format.ZSTD: (b"\x28\xb5\x2f\xfd", 0),
}
_SEARCH_BYTES = 2**16


class Aedat4File:
    def __init__(self, path: Path, camera: str | None = None) -> None:
        self.name, self._path = str(path), path
        try:
            with path.open("rb") as file:
                self.header = _read_header(file)
                self._first_packet, self._length = file.tell(), file.seek(0, 2)
            self._stream_id = _choose_stream(self.header, camera)
            stream = self.header.streams[self._stream_id]
            self.size = stream.size or (0, 0)
            check_size(self.size)
        except OSError as error:
            raise EventfaceError(f"{path}: {error.strerror}") from error
        except (ValueError, EventfaceError) as error:
            raise EventfaceError(f"{path}: {error}") from error
        self.simulated = stream.camera == SIMULATED_CAMERA
        self.streams = [f"{s.name} ({s.camera})" for _, s in sorted(self.header.streams.items())]
        self._position = 0

    def fraction_read(self) -> float:
        return self._position / self._length

    def packets(self) -> Iterator[Events]:
        damage = DamageLog(self.name)
        table = self.header.table_position
        end = table if self._first_packet <= table <= self._length else self._length
        try:
            with self._path.open("rb") as file:
                self._position = self._first_packet
                while self._position < end:
                    start = self._position
                    try:
                        events = self._read_packet(file, end)
                    except ValueError as error:
                        self._position = self._next_packet(file, start, end)
                        damage.add(
                            f"lost bytes {start} to {self._position}: a packet where {error}"
                        )
                        continue
                    if events is not None:
                        yield events
        except OSError as error:
            damage.add(f"reading failed at byte {self._position}: {error.strerror}")
        if table < 0:
            damage.add(f"the recorder never closed it, so what followed byte {end} is lost")
        elif table >= self._length:
            damage.add(f"it is cut short at byte {self._length} of more than {table}")
        damage.raise_if_any()

    def _read_packet(self, file: BinaryIO, end: int) -> Events | None:
        file.seek(self._position)
        head = file.read(PACKET_HEADER.size)
        if len(head) < PACKET_HEADER.size:
            raise ValueError("the file ends")
        stream_id, length = PACKET_HEADER.unpack(head)
        if stream_id not in self.header.streams or not 0 < length <= dv_format.MAX_PACKET_BYTES:
            raise ValueError("the stream or the length is impossible")
        if file.tell() + length > end:
            raise ValueError("the file ends")
        self._position = file.tell() + length
        if stream_id != self._stream_id:
            return None
        return dv_format.parse_events(dv_format.unpack(file.read(length), self.header.compression))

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
        raise ValueError("not an AEDAT 4 recording" if magic else "the file is empty")
    length = int.from_bytes(file.read(4), "little")
    if length > dv_format.MAX_HEADER_BYTES or len(data := file.read(length)) < length:
        raise ValueError("its header is damaged or cut short")
    try:
        return dv_format.parse_header(data)
    except ValueError as error:
        raise ValueError(f"its header is damaged: {error}") from error


def _choose_stream(header: Header, camera: str | None) -> int:
    streams = {id_: s for id_, s in header.streams.items() if s.kind == dv_format.EVENTS}
    if not streams:
        raise ValueError("it holds no events")
    names = {id_: (s.camera, f"{s.camera}/{s.name}") for id_, s in streams.items()}
    chosen = [id_ for id_ in streams if camera in (None, *names[id_])]
    if len(chosen) != 1:
        cameras = [short for short, _ in names.values()]
        choices = [short if cameras.count(short) == 1 else full for short, full in names.values()]
        raise ValueError(f"choose its events with --camera, one of: {', '.join(choices)}")
    return chosen[0]
