"""Writing .aedat4 files.

dv-processing's writer takes events one at a time from Python, at a third of a DAVIS's peak rate,
and aborts when a clock goes back. A recorder can afford neither.
"""

import struct
from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import flatbuffers
import lz4.frame
import numpy as np
import zstandard

from eventface.core.events import Size, join, select
from eventface.core.results import Frame, Part, Samples
from eventface.formats.aedat4 import dv_format
from eventface.formats.aedat4.reader import MAGIC
from eventface.formats.aedat4.samples import pack_samples
from eventface.formats.outputs import StreamedFile, naming

# Events and samples are gathered into packets of this long, which a killed recorder loses.
_PACKET_US, _PACKET_EVENTS = 50_000, 65_536
_INDEX_FIELDS = 6


class Aedat4Writer:
    def __init__(
        self,
        path: Path,
        size: Size,
        camera: str,
        *,
        frames: bool,
        sample_kinds: Sequence[str] = (),
        small: bool = False,
    ) -> None:
        """`small` picks ZSTD, which takes longer than LZ4."""
        self._path = path
        self._compress = zstandard.ZstdCompressor().compress if small else lz4.frame.compress
        self._compression = "ZSTD" if small else "LZ4"
        self._kinds = [dv_format.EVENTS, *[dv_format.FRAMES] * frames, *sample_kinds]
        self._description = _describe(size, camera, self._compression, self._kinds)
        self._waiting: dict[str, list[Any]] = {}
        self._waiting_events = 0
        self._since_us: int | None = None
        self._index = array("q")
        self._output = StreamedFile[BinaryIO](path, self._start)

    def write(self, part: Part) -> None:
        if isinstance(part, Frame):
            self._write_packet(dv_format.FRAMES, _frame_table(part), np.array([part.t_us]))
        elif isinstance(part, Samples):
            self._gather(part.kind, part.rows, part.rows["t_us"])
        else:
            self._waiting_events += part.t_us.size
            self._gather(dv_format.EVENTS, part, part.t_us)

    def discard(self) -> None:
        """Instead of the first write: leave the file as it was."""
        self._output.discard()

    def close(self) -> None:
        with naming(self._path), self._output.writer() as file:
            self._write_waiting()
            position = file.tell()
            file.write(self._compress(_index_table(self._index)))
            file.seek(0)
            file.write(self._header(position))

    def _start(self, file: BinaryIO) -> BinaryIO:
        file.write(self._header(table_position=-1))
        file.flush()
        return file

    def _gather(self, kind: str, content: Any, t_us: np.ndarray) -> None:
        if not t_us.size:
            return
        self._waiting.setdefault(kind, []).append(content)
        self._since_us = int(t_us[0]) if self._since_us is None else self._since_us
        span_us = abs(int(t_us[-1]) - self._since_us)
        if span_us >= _PACKET_US or self._waiting_events >= _PACKET_EVENTS:
            self._write_waiting()

    def _write_waiting(self) -> None:
        waiting, self._waiting, self._waiting_events, self._since_us = self._waiting, {}, 0, None
        events = join(waiting.pop(dv_format.EVENTS, ()))
        for first in range(0, events.t_us.size, 2 * _PACKET_EVENTS):
            part = select(events, slice(first, first + 2 * _PACKET_EVENTS))
            self._write_packet(dv_format.EVENTS, dv_format.pack_events(part), part.t_us)
        for kind, batches in waiting.items():
            rows = np.concatenate(batches)
            self._write_packet(kind, pack_samples(Samples(kind, rows)), rows["t_us"])

    def _write_packet(self, kind: str, table: bytes, t_us: np.ndarray) -> None:
        stream, payload = self._kinds.index(kind), self._compress(table)
        with naming(self._path):
            file = self._output.writer()
            file.write(dv_format.PACKET_HEADER.pack(stream, len(payload)))
            self._index.extend((file.tell(), stream, len(payload), t_us.size, t_us[0], t_us[-1]))
            file.write(payload)
            file.flush()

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


def _describe(size: Size, camera: str, compression: str, kinds: list[str]) -> bytes:
    def node(parent: ElementTree.Element, name: str, **values: str | int) -> ElementTree.Element:
        path = f"{parent.get('path', '/')}{name}/"
        child = ElementTree.SubElement(parent, "node", name=name, path=path)
        for key, value in values.items():
            kind = "string" if isinstance(value, str) else "int"
            ElementTree.SubElement(child, "attr", key=key, type=kind).text = str(value)
        return child

    root = ElementTree.Element("dv", version="2.0")
    outputs = node(root, "outInfo")
    for number, kind in enumerate(kinds):
        name = dv_format.STREAM_NAMES[kind]
        names = {
            "originalModuleName": "eventface",
            "originalOutputName": name,
            "typeDescription": name,
        }
        stream = node(outputs, str(number), compression=compression, typeIdentifier=kind, **names)
        is_visual = kind in (dv_format.EVENTS, dv_format.FRAMES)
        sides = {"sizeX": int(size[0]), "sizeY": int(size[1])} if is_visual else {}
        node(stream, "info", **sides, source=camera)
    return ElementTree.tostring(root)


def _frame_table(frame: Frame) -> bytes:
    image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
    builder = flatbuffers.Builder(image.nbytes + 256)
    pixels = builder.CreateNumpyVector(np.ascontiguousarray(image).view(np.uint8).ravel())
    builder.StartObject(dv_format.FRAME_SOURCE + 1)
    builder.PrependInt64Slot(dv_format.FRAME_TIME, frame.t_us, 0)
    builder.PrependUOffsetTRelativeSlot(dv_format.FRAME_PIXELS, pixels, 0)
    builder.PrependInt16Slot(dv_format.FRAME_WIDTH, image.shape[1], 0)
    builder.PrependInt16Slot(dv_format.FRAME_HEIGHT, image.shape[0], 0)
    builder.PrependInt64Slot(dv_format.FRAME_EXPOSURE, frame.exposure_us, 0)
    builder.PrependInt8Slot(dv_format.FRAME_SOURCE, frame.made_by, 0)
    left, top = frame.corner or (0, 0)
    builder.PrependInt16Slot(dv_format.FRAME_LEFT, left, 0)
    builder.PrependInt16Slot(dv_format.FRAME_TOP, top, 0)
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
