"""The header and packets that .aedat4 files and DV network streams are made of.

Both are FlatBuffers tables. Every offset is checked, and anything malformed is a ValueError.
"""

import struct
from dataclasses import dataclass
from xml.etree import ElementTree

import lz4.frame
import numpy as np
import zstandard

from eventface.compute.jit import kernel
from eventface.core.events import Events, Size
from eventface.core.results import Frame

MAX_HEADER_BYTES = 2**24
MAX_PACKET_BYTES = 2**28
"""Packed or unpacked: 16 million events."""
EVENTS, FRAMES, IMU, TRIGGERS = "EVTS", "FRME", "IMUS", "TRIG"
STREAM_NAMES = {EVENTS: "events", FRAMES: "frames", IMU: "imu", TRIGGERS: "triggers"}
UNCOMPRESSED, LZ4, ZSTD = "none", "lz4", "zstd"
PACKET_HEADER = struct.Struct("<ii")
"""The stream's id and the payload's length."""
DV_EVENT = np.dtype(
    {"names": ["t", "x", "y", "on"], "formats": ["<i8", "<i2", "<i2", "u1"], "itemsize": 16}
)

# The fields of a frame's table. Its format is an OpenCV type code.
FRAME_TIME, FRAME_EXPOSURE_START, FRAME_EXPOSURE_END, FRAME_FORMAT = 0, 3, 4, 5
FRAME_WIDTH, FRAME_HEIGHT, FRAME_LEFT, FRAME_TOP = 6, 7, 8, 9
FRAME_PIXELS, FRAME_EXPOSURE, FRAME_SOURCE = 10, 11, 12
# A packet's length, root offset and type; a table of one field; the number of elements.
_LIST_PREFIX = struct.Struct("<II4s2xHHHiII")
LIST_START = _LIST_PREFIX.size

_NUMBERS = {code: struct.Struct(f"<{code}") for code in "bhHiIqf"}
_COMPRESSIONS = dict(enumerate((UNCOMPRESSED, LZ4, LZ4, ZSTD, ZSTD)))


@dataclass(frozen=True)
class StreamInfo:
    kind: str
    name: str
    camera: str
    size: Size | None
    module: str
    """The program that recorded it."""


@dataclass(frozen=True)
class Header:
    compression: str
    table_position: int
    """Where the packets end and their index begins; -1 if the file was never closed."""
    streams: dict[int, StreamInfo]

    def stream_names(self) -> list[str]:
        return [f"{stream.name} ({stream.camera})" for _, stream in sorted(self.streams.items())]


class Table:
    def __init__(self, buffer: bytes | memoryview, pointer: int = 0) -> None:
        self._buffer = buffer
        self._start = pointer + self._read("I", pointer)
        self._vtable = self._start - self._read("i", self._start)

    def scalar(self, field: int, code: str, default: int = 0) -> int:
        at = self._locate(field)
        return default if at is None else self._read(code, at)

    def vector(self, field: int, dtype: np.dtype | str) -> np.ndarray:
        at = self._locate(field)
        if at is None:
            return np.empty(0, dtype)
        at += self._read("I", at)
        return np.frombuffer(self._buffer, dtype, self._read("I", at), at + 4)

    def tables(self, field: int) -> list[Table]:
        count, at = self.vector(field, "<u4").size, self._locate(field)
        first = 0 if at is None else at + self._read("I", at) + 4
        return [Table(self._buffer, first + 4 * index) for index in range(count)]

    def _locate(self, field: int) -> int | None:
        entry = 4 + 2 * field
        offset = (
            self._read("H", self._vtable + entry) if entry < self._read("H", self._vtable) else 0
        )
        return self._start + offset if offset else None

    def _read(self, code: str, at: int) -> int:
        number = _NUMBERS[code]
        if not 0 <= at <= len(self._buffer) - number.size:
            raise ValueError("an offset points outside its record")
        return number.unpack_from(self._buffer, at)[0]


def parse_header(buffer: bytes) -> Header:
    table = Table(buffer)
    try:
        root = ElementTree.fromstring(table.vector(2, "u1").tobytes())
        # Programs keep their settings beside the streams, which alone are numbered.
        nodes = (node for node in root.findall("node/node") if node.get("name", "").isdecimal())
        streams = {int(node.attrib["name"]): _stream(node) for node in nodes}
        return Header(_COMPRESSIONS[table.scalar(0, "i")], table.scalar(1, "q", -1), streams)
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"its list of streams is unreadable ({error})") from error


def _stream(node: ElementTree.Element) -> StreamInfo:
    values = {attribute.get("key"): attribute.text or "" for attribute in node.iter("attr")}
    size = (int(values["sizeX"]), int(values["sizeY"])) if "sizeX" in values else None
    kind = values["typeIdentifier"]
    name, module = values.get("originalOutputName", kind), values.get("originalModuleName", "")
    return StreamInfo(kind, name, values.get("source", ""), size, module)


def unpack(payload: bytes, compression: str) -> bytes:
    try:
        if compression == LZ4:
            if lz4.frame.get_frame_info(payload)["content_size"] > MAX_PACKET_BYTES:
                raise ValueError("it unpacks to more than the limit")
            return _unpack_lz4(payload)
        if compression == ZSTD:
            if zstandard.frame_content_size(payload) > MAX_PACKET_BYTES:
                raise ValueError("it unpacks to more than the limit")
            return zstandard.ZstdDecompressor().decompress(
                payload, max_output_size=MAX_PACKET_BYTES
            )
    except (RuntimeError, zstandard.ZstdError) as error:
        raise ValueError("it does not decompress") from error
    return payload


def _unpack_lz4(payload: bytes) -> bytes:
    # LZ4 shrinks at most 255-fold, so a small packet cannot pass the limit and takes the fast way.
    if len(payload) * 255 <= MAX_PACKET_BYTES:
        return lz4.frame.decompress(payload)
    decompressor = lz4.frame.LZ4FrameDecompressor()
    data = decompressor.decompress(payload, MAX_PACKET_BYTES)
    if not decompressor.eof:
        raise ValueError("it is cut short, or unpacks to more than the limit")
    return data


def packet_table(data: bytes, kind: str) -> Table:
    if data[8:12] != kind.encode():
        raise ValueError("it is not of its stream's type")
    return Table(memoryview(data)[4:])


def parse_events(data: bytes) -> Events:
    records = packet_table(data, EVENTS).vector(0, DV_EVENT)
    words = records.view(np.int64)
    return Events(*_split_records(words if words.flags.aligned else words.copy()))


@kernel
def _split_records(words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    count = words.size // 2
    t_us, on = np.empty(count, np.int64), np.empty(count, np.bool_)
    x, y = np.empty(count, np.int32), np.empty(count, np.int32)
    for i in range(count):
        t_us[i], rest = words[2 * i], words[2 * i + 1]
        x[i], y[i], on[i] = np.int16(rest), np.int16(rest >> 16), rest >> 32 & 0xFF
    return t_us, x, y, on


def pack_events(events: Events) -> bytes:
    records = np.zeros(events.t_us.size, DV_EVENT)
    for name, column in zip(DV_EVENT.names or (), events, strict=True):
        records[name] = column
    return pack_list(EVENTS, records.size, records.data)


def pack_list(kind: str, count: int, body: bytes | memoryview) -> bytes:
    """A packet whose one field is a list, which begins at byte LIST_START with `body`."""
    length = LIST_START - 4 + memoryview(body).nbytes
    return _LIST_PREFIX.pack(length, 16, kind.encode(), 6, 8, 4, 6, 4, count) + body


def parse_frame(data: bytes) -> Frame:
    table = packet_table(data, FRAMES)
    extra_channels, depth = divmod(table.scalar(FRAME_FORMAT, "b"), 8)
    shape = (table.scalar(FRAME_HEIGHT, "h"), table.scalar(FRAME_WIDTH, "h"), extra_channels + 1)
    if depth not in (0, 2) or shape[2] not in (1, 3, 4) or min(shape) <= 0:
        raise ValueError("a frame is empty or not of 8 or 16 bits")
    pixels = table.vector(FRAME_PIXELS, "u1").view("<u2" if depth else "u1").reshape(shape)
    # Older files give the middle of the exposure as the time, and dv-processing takes its start.
    start_us, end_us = (table.scalar(f, "q") for f in (FRAME_EXPOSURE_START, FRAME_EXPOSURE_END))
    return Frame(
        start_us or table.scalar(FRAME_TIME, "q"),
        as_rgb(pixels),
        (table.scalar(FRAME_LEFT, "h"), table.scalar(FRAME_TOP, "h")),
        table.scalar(FRAME_EXPOSURE, "q") or end_us - start_us,
        table.scalar(FRAME_SOURCE, "b"),
    )


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """From [y, x, channel] as DV orders them. Grey stays grey."""
    return (pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., 2::-1]).copy()


def choose_streams(header: Header, camera: str | None) -> dict[str, int]:
    """The ids of one camera's streams, by kind."""
    kinds = [
        kind for kind in (EVENTS, FRAMES) if any(s.kind == kind for s in header.streams.values())
    ]
    if not kinds:
        raise ValueError("it holds neither events nor frames")
    streams = {id_: s for id_, s in header.streams.items() if s.kind == kinds[0]}
    names = {id_: (s.camera, f"{s.camera}/{s.name}") for id_, s in streams.items()}
    chosen = [id_ for id_ in streams if camera in (None, *names[id_])]
    if len(chosen) != 1:
        cameras = [short for short, _ in names.values()]
        choices = [short if cameras.count(short) == 1 else full for short, full in names.values()]
        raise ValueError(f"choose what to read with --camera, one of: {', '.join(choices)}")
    main = streams[chosen[0]]
    beside = {
        s.kind: id_
        for id_, s in reversed(header.streams.items())
        if s.camera == main.camera
        and (s.kind in (IMU, TRIGGERS) or (s.kind, s.size) == (FRAMES, main.size))
    }
    return beside | {main.kind: chosen[0]}
