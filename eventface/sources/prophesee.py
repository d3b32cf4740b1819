"""Prophesee's .raw and .dat, Event Stream .es, and the .bin of N-Caltech101 and N-MNIST."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from eventface.events.arrays import Events, Size, as_events
from eventface.sources.damage import DamageLog
from eventface.sources.file import EventFile, Unwrapper, read_comment_lines, read_records
from eventface.sources.words import STATE_SIZE, decode_event_stream, decode_evt2, decode_evt3

# Older .raw headers give no size, but name the sensor's generation.
GENERATION_SIZES = {
    "gen1": (304, 240),
    "gen3": (640, 480),
    "gen4": (1280, 720),
    "imx636": (1280, 720),
}
_ES_HEADER = struct.Struct("<12sB2xBHH")
_DAT_RECORD = np.dtype([("t", "<u4"), ("data", "<u4")])
_DAT_EVENT_TYPES = (0, 12)
_BIN_RECORD = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
_BIN_OVERFLOW_Y, _BIN_OVERFLOW_US = 240, 2**13


def _stated_size(lines: list[str]) -> Size | None:
    text = "\n".join(lines).lower()
    if geometry := re.search(r"^geometry (\d+)x(\d+)", text, re.MULTILINE):
        return int(geometry[1]), int(geometry[2])
    width, height = (re.search(rf"\b{side}[ =](\d+)", text) for side in ("width", "height"))
    if width and height:
        return int(width[1]), int(height[1])
    plugin = " ".join(line for line in lines if line.startswith("plugin_name"))
    return next((size for name, size in GENERATION_SIZES.items() if name in plugin), None)


class RawFile(EventFile):
    def read_header(self, file: BinaryIO) -> Size | None:
        lines = read_comment_lines(file, b"%", "end")
        version = re.search(
            r"^(?:evt |format EVT)([23])(?:\.0)?(?:;|$)", "\n".join(lines), re.MULTILINE
        )
        if version is None:
            raise ValueError("not a Prophesee recording in EVT2 or EVT3")
        self._decode, self._word = {"2": (decode_evt2, "<u4"), "3": (decode_evt3, "<u2")}[
            version[1]
        ]
        origin = re.search(r"^[tT]0 (\d{1,18})$", "\n".join(lines), re.MULTILINE)
        self._origin_us = int(origin[1]) if origin else 0
        return _stated_size(lines)

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        state = np.zeros(STATE_SIZE, np.int64)
        for words in read_records(file, np.dtype(self._word), damage):
            t_us, *rest = self._decode(words, state)
            yield as_events((t_us + self._origin_us, *rest))


class EventStreamFile(EventFile):
    def read_header(self, file: BinaryIO) -> Size:
        head = file.read(_ES_HEADER.size).ljust(_ES_HEADER.size)
        magic, major, self._flag_bits, width, height = _ES_HEADER.unpack(head)
        if (magic, major) != (b"Event Stream", 2) or self._flag_bits not in (1, 2):
            raise ValueError("not a DVS or ATIS recording in Event Stream 2")
        return width, height

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        state = np.zeros(STATE_SIZE, np.int64)
        for data in read_records(file, np.dtype("u1"), damage):
            t_us, x, y, on = decode_event_stream(data, state, self._flag_bits)
            yield as_events((t_us, x, self.size[1] - 1 - y, on))
        if state[1]:
            damage.add(f"it is cut short inside an event, at byte {self.length}")


class DatFile(EventFile):
    """Read here, as faery refuses the older `Event2d` files of N-CARS."""

    def read_header(self, file: BinaryIO) -> Size | None:
        lines = read_comment_lines(file, b"%")
        kind = file.read(2)
        if not lines or len(kind) < 2 or kind[0] not in _DAT_EVENT_TYPES or kind[1] != 8:
            raise ValueError("not a Prophesee .dat file of events")
        self._is_version_1 = "Version 1" in lines
        self.cropped = any("Chronocam7Event2d" in line for line in lines)
        return _stated_size(lines)

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        unwrap, (x_bits, y_bits) = Unwrapper(), (9, 8) if self._is_version_1 else (14, 14)
        for records in read_records(file, _DAT_RECORD, damage):
            data = records["data"]
            x, y = data & (2**x_bits - 1), data >> x_bits & (2**y_bits - 1)
            yield as_events((unwrap(records["t"]), x, y, data >> (x_bits + y_bits) & 1))


class NCaltechFile(EventFile):
    cropped = True

    def read_header(self, file: BinaryIO) -> None:
        """The format has no header. What gives it away is that time rises."""
        t_us = next(self.decode(file, DamageLog(self.name)), as_events(([],) * 4)).t_us
        file.seek(0)
        if not t_us.size or np.count_nonzero(np.diff(t_us) < 0) > t_us.size / 10:
            raise ValueError("not in the 5-byte format of N-Caltech101: its times do not rise")

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        carried_us = 0
        for records in read_records(file, _BIN_RECORD, damage):
            overflows = records["y"] == _BIN_OVERFLOW_Y
            offsets_us = carried_us + np.cumsum(overflows) * _BIN_OVERFLOW_US
            carried_us = offsets_us[-1]
            t_us = offsets_us + ((records["high"].astype(np.int64) & 0x7F) << 16 | records["low"])
            columns = (t_us, records["x"], records["y"], records["high"] >> 7)
            yield as_events(tuple(column[~overflows] for column in columns))
