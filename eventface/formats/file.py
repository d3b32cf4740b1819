"""What every file format shares: opening, the sensor's size, damage and progress."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError, NotEventsError
from eventface.core.events import Events, Size, check_size
from eventface.core.results import Frame, Part
from eventface.core.settings import Settings
from eventface.formats.stray_times import without_stale_start, without_stray_times

EVENTS_PER_PACKET = 16_384
SENSOR_SIZES = ((128, 128), (240, 180), (304, 240), (320, 240), (346, 260), (640, 480), (1280, 720))
# A file that states no size is searched for events at a known sensor's far edges.
EVENTS_SURVEYED, EDGE_PX = 4_000_000, 3
# Fewer zeros than this at the end of a file may be part of its last event.
_FEWEST_ZEROS = 16
_LONGEST_HEADER_LINE, _MOST_HEADER_LINES = 2**16, 2**16


class EventFile:
    """A format gives `read_header` and `decode`. Both raise ValueError on bad data."""

    cropped = False
    """Whether the format holds cut-outs, whose size is just what their events span."""
    simulated = has_frames = False
    has_events = True
    camera = ""
    sample_kinds: tuple[str, ...] = ()
    metavision_zero_us = 0

    def __init__(self, path: Path, settings: Settings) -> None:
        self.name, self.path, self.settings = str(path), path, settings
        self.streams = ["events"]
        self.damage = DamageLog(self.name)
        self._position = 0
        with self._naming(), path.open("rb") as file:
            self.length = path.stat().st_size
            if not self.length:
                raise ValueError("the file is empty")
            self._stated_size = self.read_header(file)
            self.data_start = file.tell()

    def survey(self) -> None:
        """Settle what the header leaves open, by the first events."""
        stated, given = self._stated_size, self.settings.size
        with self._naming():
            if stated and given not in (None, stated):
                raise ValueError(f"it states a sensor of {stated[0]}x{stated[1]}; leave --size out")
            self.size = stated or given or self._survey_size()
            check_size(self.size)
            self.check_guesses()

    def check_guesses(self) -> None:
        """For a format that had to guess how to read its events, now that the size is known."""

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EventfaceError(f"{self.path}: {error.strerror or error}") from error
        except (ValueError, EventfaceError) as error:
            kind = NotEventsError if isinstance(error, NotEventsError) else EventfaceError
            raise kind(f"{self.path}: {error}") from error

    def read_header(self, file: BinaryIO) -> Size | None:
        """Leave the file at its first event, and return the size that it states."""
        return None

    def decode(self, file: BinaryIO, damage: DamageLog) -> Iterator[Events]:
        raise NotImplementedError

    def packets(self) -> Iterator[Events]:
        return self._read(self.decode)

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Part]:
        return self.packets()

    def frames(self) -> Iterator[Frame]:
        return iter(())

    def _read(self, decode: Callable) -> Iterator[Any]:
        parts = without_stale_start(self._decode_all(decode, self.damage), self.damage)
        return without_stray_times(parts, self.damage)

    def fraction_read(self) -> float | None:
        return self._position / self.length

    def _decode_all(self, decode: Callable, damage: DamageLog) -> Iterator[Any]:
        count = 0
        try:
            with self.path.open("rb") as file:
                file.seek(self.data_start)
                for part in decode(file, damage):
                    count += isinstance(part, Events) and part.t_us.size
                    self._position = file.tell()
                    yield part
        except (OSError, ValueError) as error:
            damage.add(f"nothing could be read after event {count}: {error}")

    def _survey_size(self) -> Size:
        columns, rows, count = np.zeros(2**16, int), np.zeros(2**16, int), 0
        for events in self._decode_all(self.decode, DamageLog()):
            columns += np.bincount(events.x.clip(0, 2**16 - 1), minlength=2**16)
            rows += np.bincount(events.y.clip(0, 2**16 - 1), minlength=2**16)
            if (count := count + events.x.size) >= EVENTS_SURVEYED:
                break
        if not self.cropped:
            if size := _known_size(columns, rows):
                return size
            if size := _known_size(rows, columns):
                raise ValueError(
                    f"its events span {size[1]}x{size[0]}, a known sensor on its side; "
                    + self.advise_on_swapped_axes()
                )
        width, height = (int(np.flatnonzero(used).max(initial=0)) + 1 for used in (columns, rows))
        if self.cropped:
            return width, height
        raise ValueError(
            f"it states no sensor size, and its events span {width}x{height}; give --size"
        )

    def advise_on_swapped_axes(self) -> str:
        return "give --size"


def _known_size(columns: np.ndarray, rows: np.ndarray) -> Size | None:
    """The sensor whose far edges these counts of events reach."""
    strays = columns.sum() // 20_000  # A few damaged coordinates must not decide it.
    for width, height in SENSOR_SIZES:
        inside = columns[width:].sum() <= strays and rows[height:].sum() <= strays
        if (
            inside
            and columns[width - EDGE_PX : width].any()
            and rows[height - EDGE_PX : height].any()
        ):
            return width, height
    return None


def read_comment_lines(file: BinaryIO, mark: bytes, *last_lines: str) -> list[str]:
    """A text header before binary data, whose first byte may happen to be the mark."""
    lines: list[str] = []
    while len(lines) < _MOST_HEADER_LINES and not (lines and lines[-1] in last_lines):
        start, line = file.tell(), file.readline(_LONGEST_HEADER_LINE)
        is_text = line.endswith(b"\n") and all(byte >= 32 or byte in b"\t\r\n" for byte in line)
        if not (line.startswith(mark) and is_text and line[:4].isascii()):
            file.seek(start)
            break
        lines.append(line[len(mark) :].decode("latin-1").strip())
    return lines


def read_records(file: BinaryIO, record: np.dtype, damage: DamageLog) -> Iterator[np.ndarray]:
    """Fixed-size records to the end of the file, less the zeros that a crash leaves there."""
    start, end = file.tell(), file.seek(0, 2)
    filled = _end_of_data(file, start, end)
    filled = filled if end - filled >= _FEWEST_ZEROS else end
    whole = start + (end - start) // record.itemsize * record.itemsize
    stop = min(start + -(-(filled - start) // record.itemsize) * record.itemsize, whole)
    file.seek(start)
    while (left := stop - file.tell()) > 0:
        yield np.frombuffer(file.read(min(left, EVENTS_PER_PACKET * record.itemsize)), record)
    if stop < end:
        cause = "are zeros" if stop < whole else "are a record cut short"
        damage.add(f"bytes {stop} to {end} {cause}")


def _end_of_data(file: BinaryIO, start: int, end: int) -> int:
    while end > start:
        begin = file.seek(max(end - 2**16, start))
        if data := file.read(end - begin).rstrip(b"\0"):
            return begin + len(data)
        end = begin
    return start


class Unwrapper:
    """Continues a 32-bit microsecond clock, which wraps round every 72 minutes."""

    def __init__(self) -> None:
        self._last: int | None = None

    def __call__(self, t_us: np.ndarray) -> np.ndarray:
        if not t_us.size:
            return t_us.astype(np.int64)
        # Relative to a median, so that one damaged time cannot shift all that follow.
        anchor = int(np.median(t_us[:5])) if self._last is None else self._last
        unwrapped = anchor + (t_us.astype(np.int64) - anchor).astype(np.int32).astype(np.int64)
        self._last = int(np.median(unwrapped[-5:]))
        return unwrapped
