"""Writing .aedat4 files.

dv-processing's writer takes events one at a time from Python, at a third of a DAVIS's peak rate,
and aborts when a clock goes back. A recorder can afford neither.
"""

import struct
from array import array
from pathlib import Path
from xml.etree import ElementTree

import flatbuffers
import lz4.frame
import numpy as np
import zstandard

from eventface.events.arrays import Events, Size, join, select
from eventface.outputs import naming
from eventface.results import Frame
from eventface.sources import dv_format
from eventface.sources.aedat4 import MAGIC

_EVENT_STREAM, _FRAME_STREAM = 0, 1
# Events are gathered into packets of this long, which is the most that a killed recorder loses.
_PACKET_US, _PACKET_EVENTS = 50_000, 65_536
_INDEX_FIELDS = 6


class Aedat4Writer:
    def __init__(
        self, path: Path, size: Size, camera: str, *, frames: bool, small: bool = False
    ) -> None:
        """`small` picks ZSTD, which takes longer than LZ4."""
        self._path = path
        self._compress = zstandard.ZstdCompressor().compress if small else lz4.frame.compress
        self._compression = "ZSTD" if small else "LZ4"
        self._description = _describe(size, camera, self._compression, frames)
        self._waiting: list[Events] = []
        self._waiting_count = 0
        self._index = array("q")
        with naming(path):
            self._file = path.open("wb")
            self._file.write(self._header(table_position=-1))
            self._file.flush()

    def write(self, part: Events | Frame) -> None:
        if isinstance(part, Frame):
            self._write_packet(_FRAME_STREAM, _frame_table(part), 1, part.t_us, part.t_us)
        elif part.t_us.size:
            self._waiting.append(part)
            self._waiting_count += part.t_us.size
            span_us = abs(int(part.t_us[-1]) - int(self._waiting[0].t_us[0]))
            if span_us >= _PACKET_US or self._waiting_count >= _PACKET_EVENTS:
                self._write_waiting()

    def close(self) -> None:
        with naming(self._path), self._file:
            self._write_waiting()
            position = self._file.tell()
            self._file.write(self._compress(_index_table(self._index)))
            self._file.seek(0)
            self._file.write(self._header(position))

    def _write_waiting(self) -> None:
        events, count = join(self._waiting), self._waiting_count
        self._waiting, self._waiting_count = [], 0
        for first in range(0, count, 2 * _PACKET_EVENTS):
            part = select(events, slice(first, first + 2 * _PACKET_EVENTS))
            table = dv_format.pack_events(part)
            self._write_packet(_EVENT_STREAM, table, part.t_us.size, part.t_us[0], part.t_us[-1])

    def _write_packet(
        self, stream: int, table: bytes, count: int, first_us: int, last_us: int
    ) -> None:
        payload = self._compress(table)
        with naming(self._path):
            self._file.write(dv_format.PACKET_HEADER.pack(stream, len(payload)))
            self._index.extend((self._file.tell(), stream, len(payload), count, first_us, last_us))
            self._file.write(payload)
            self._file.flush()

    def _header(self, table_position: int) -> bytes:
        builder = flatbuffers.Builder()
        builder.ForceDefaults(True)  # It is written twice, and must keep its length.
        description = builder.CreateString(self._description)
        builder.StartObject(3)
        builder.PrependInt64Slot(1, table_position, -1)
        builder.PrependUOffsetTRelativeSlot(2, description, 0)
        builder.PrependInt32Slot(0, {"LZ4": 1, "ZSTD": 3}[self._compression], 0)
        return MAGIC + _finish(builder, "IOHE")


def _finish(builder: flatbuffers.Builder, kind: str) -> bytes:
    builder.FinishSizePrefixed(builder.EndObject(), kind.encode())
    return bytes(builder.Output())


def _describe(size: Size, camera: str, compression: str, frames: bool) -> bytes:
    def node(parent: ElementTree.Element, name: str, **values: str | int) -> ElementTree.Element:
        path = f"{parent.get('path', '/')}{name}/"
        child = ElementTree.SubElement(parent, "node", name=name, path=path)
        for key, value in values.items():
            kind = "string" if isinstance(value, str) else "int"
            ElementTree.SubElement(child, "attr", key=key, type=kind).text = str(value)
        return child

    root = ElementTree.Element("dv", version="2.0")
    outputs = node(root, "outInfo")
    streams = [("events", dv_format.EVENTS), ("frames", dv_format.FRAMES)]
    for number, (name, kind) in enumerate(streams[: 1 + frames]):
        names = {
            "originalModuleName": "eventface",
            "originalOutputName": name,
            "typeDescription": name,
        }
        stream = node(outputs, str(number), compression=compression, typeIdentifier=kind, **names)
        node(stream, "info", sizeX=int(size[0]), sizeY=int(size[1]), source=camera)
    return ElementTree.tostring(root)


def _frame_table(frame: Frame) -> bytes:
    image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
    builder = flatbuffers.Builder(image.nbytes + 256)
    pixels = builder.CreateNumpyVector(np.ascontiguousarray(image).view(np.uint8).ravel())
    builder.StartObject(dv_format.FRAME_PIXELS + 1)
    builder.PrependInt64Slot(dv_format.FRAME_TIME, frame.t_us, 0)
    builder.PrependUOffsetTRelativeSlot(dv_format.FRAME_PIXELS, pixels, 0)
    builder.PrependInt16Slot(dv_format.FRAME_WIDTH, image.shape[1], 0)
    builder.PrependInt16Slot(dv_format.FRAME_HEIGHT, image.shape[0], 0)
    channels = image.size // (image.shape[0] * image.shape[1])
    builder.PrependInt8Slot(
        dv_format.FRAME_FORMAT, (channels - 1) * 8 + (image.itemsize - 1) * 2, 0
    )
    return _finish(builder, dv_format.FRAMES)


def _index_table(index: array) -> bytes:
    """dv-processing seeks by this list of packets."""
    builder, entries = flatbuffers.Builder(), []
    for position, stream, length, count, first_us, last_us in struct.iter_unpack(
        f"{_INDEX_FIELDS}q", index
    ):
        builder.StartObject(5)
        for field, value in ((0, position), (2, count), (3, first_us), (4, last_us)):
            builder.PrependInt64Slot(field, value, 0)
        builder.Prep(4, 8)
        builder.PrependInt32(length)
        builder.PrependInt32(stream)
        builder.PrependStructSlot(1, builder.Offset(), 0)
        entries.append(builder.EndObject())
    builder.StartVector(4, len(entries), 4)
    for entry in reversed(entries):
        builder.PrependUOffsetTRelative(entry)
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    return _finish(builder, "FTAB")
