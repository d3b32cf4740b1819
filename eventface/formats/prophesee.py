"""Prophesee's .raw and .dat, Event Stream .es, and the .bin of N-Caltech101 and N-MNIST."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import NotEventsError
from eventface.core.events import Events, Size, as_events
from eventface.formats.file import EventFile, Unwrapper, read_comment_lines, read_records
from eventface.formats.words import STATE_SIZE, decode_event_stream, decode_evt2, decode_evt3

# Older .raw headers give no size, but name the sensor's generation.
GENERATION_SIZES = {
    "gen1": (304, 240),
    "gen3": (640, 480),
    "gen4": (1280, 720),
    "imx636": (1280, 720),
}
_TIME_HIGH, _BYTES_BEFORE_TIME = 8, 2**20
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


def _stated_origin_us(lines: list[str]) -> int:
    """faery saves times from 0, and this offset beside them. Prophesee's tools ignore it."""
    origin = re.search(r"^[tT]0 (\d{1,18})$", "\n".join(lines), re.MULTILINE)
    return int(origin[1]) if origin else 0


class RawFile(EventFile):
    def read_header(self, file: BinaryIO) -> Size | None:
        lines = read_comment_lines(file, b"%", "end")
        version = re.search(r"^(?:evt |format EVT)(\d)\.?(\d?)", "\n".join(lines), re.MULTILINE)
        if not lines:
            raise ValueError("not a Prophesee recording in EVT2 or EVT3")
        if version is None:
            raise ValueError("its header is too old to name its encoding, such as `% evt 2.0`")
        if (encoding := f"{version[1]}.{version[2] or 0}") not in ("2.0", "3.0"):
            raise ValueError(f"it is in EVT {encoding}, and only EVT 2.0 and 3.0 are read")
        self._decode = decode_evt2 if encoding == "2.0" else decode_evt3
        self._word: np.dtype = np.dtype("<u4" if encoding == "2.0" else "<u2")
        self._origin_us = _stated_origin_us(lines)
        high = self._skip_to_first_time(file)
        zero_us = high << 6 if encoding == "2.0" else max(high - 1, 0) << 12
        self.metavision_zero_us = self._origin_us + zero_us
        return _stated_size(lines)

    def _skip_to_first_time(self, file: BinaryIO) -> int:
        """Events before the first time-high word have no time. Returns that word's value."""
        start, data, size = file.tell(), file.read(_BYTES_BEFORE_TIME), self._word.itemsize
        words, value_bits = np.frombuffer(data, self._word, len(data) // size), 8 * size - 4
        times = np.flatnonzero(words >> value_bits == _TIME_HIGH)
        if words.size and not times.size:
            raise ValueError(f"its first {len(data)} bytes hold no time")
        file.seek(start + int(times[0]) * size if times.size else start)
        return int(words[times[0]]) % 2**value_bits if times.size else 0

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        state = np.zeros(STATE_SIZE, np.int64)
        for words in read_records(file, self._word, damage):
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
        if not lines:
            raise ValueError("it lacks the header of a Prophesee .dat file, which gives the layout")
        if len(kind) < 2 or kind[0] not in _DAT_EVENT_TYPES or kind[1] != 8:
            raise NotEventsError("not a Prophesee .dat file of events")
        self.metavision_zero_us = _stated_origin_us(lines)
        self._is_version_1 = "Version 1" in lines
        self.cropped = any("Chronocam7Event2d" in line for line in lines)
        return _stated_size(lines)

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        unwrap, (x_bits, y_bits) = Unwrapper(), (9, 8) if self._is_version_1 else (14, 14)
        for records in read_records(file, _DAT_RECORD, damage):
            data = records["data"]
            x, y = data & (2**x_bits - 1), data >> x_bits & (2**y_bits - 1)
            t_us = unwrap(records["t"]) + self.metavision_zero_us
            yield as_events((t_us, x, y, data >> (x_bits + y_bits) & 1))


class NCaltechFile(EventFile):
    cropped = True

    def read_header(self, file: BinaryIO) -> None:
        """The format has no header. What gives it away is that time rises."""
        t_us = next(self.decode(file, DamageLog()), as_events(([],) * 4)).t_us
        file.seek(0)
        if not t_us.size or np.count_nonzero(np.diff(t_us) < 0) > t_us.size / 10:
            raise NotEventsError("not in the 5-byte format of N-Caltech101: its times do not rise")

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        carried_us = 0
        for records in read_records(file, _BIN_RECORD, damage):
            overflows = records["y"] == _BIN_OVERFLOW_Y
            offsets_us = carried_us + np.cumsum(overflows) * _BIN_OVERFLOW_US
            carried_us = offsets_us[-1]
            t_us = offsets_us + ((records["high"].astype(np.int64) & 0x7F) << 16 | records["low"])
            columns = (t_us, records["x"], records["y"], records["high"] >> 7)
            yield as_events(tuple(column[~overflows] for column in columns))
