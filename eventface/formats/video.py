"""The pictures of a video file, as a player shows them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError
from eventface.formats.containers import stated_length
from eventface.formats.pictures import check_picture_size, letterbox
from eventface.formats.tones import HLG, PQ, eight_bit, tone_map

VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg"}
_RATE_WHEN_UNSTATED_HZ = 25
# Times that go back further than this are those of another clip, joined on.
_RESTART_US = 250_000
_DEEP_FORMATS = {"gray": "gray16le", "rgb24": "rgb48le"}


def read_video(
    path: Path,
    pixel_format: str = "gray",
    *,
    damage: DamageLog | None = None,
    advance: Callable[[float], None] = lambda fraction: None,
) -> Iterator[tuple[int, np.ndarray]]:
    """Microseconds since the first frame, and the upright 8-bit picture, in the first one's size.

    Reading goes on past damage. Without a log to note it in, it is an error at the end.
    """
    log = DamageLog(str(path)) if damage is None else damage
    with _opened(path) as (container, progress):
        stream = container.streams.video[0]
        period = 1 / float(stream.average_rate or _RATE_WHEN_UNSTATED_HZ)
        picture_of = _Display(path, stream, pixel_format)
        first, previous_us = None, -1
        for index, frame in enumerate(_decode(container, stream, log)):
            seconds = index * period if frame.time is None else frame.time
            first = seconds if first is None else first
            if (seconds - first) * 1e6 < previous_us - _RESTART_US:
                first = seconds - previous_us / 1e6 - period
            previous_us = max(round((seconds - first) * 1e6), previous_us + 1)
            advance(progress())
            yield previous_us, picture_of(frame)
        if first is None:
            raise EventfaceError(f"{path}: holds no frames that can be read")
        with path.open("rb") as file:
            length = path.stat().st_size
            if (stated := stated_length(file, container.format.name, length)) > length:
                log.add(f"it is cut short at byte {length} of {stated} or more")
    if damage is None and log:
        raise EventfaceError(str(log))


def pixel_stretch(path: Path) -> np.ndarray:
    """The factors in x and y that make the pixels of the upright picture square."""
    with _opened(path) as (container, _):
        stream = container.streams.video[0]
        frame = next(_decode(container, stream, DamageLog()), None)
        is_turned = frame is not None and _orientation(frame)[0]
        return np.array(_stretch(stream))[:: -1 if is_turned else 1]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Callable[[], float]]]:
    """The container, and a function that says how much of it has been read."""
    try:
        # An open file, so that FFmpeg never takes the name for a URL.
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise EventfaceError(f"{path}: holds no video")
            length = max(path.stat().st_size, 1)
            yield container, lambda: file.tell() / length
    except av.FFmpegError as error:
        raise EventfaceError(f"{path}: not a video that can be read ({error.strerror})") from error
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error


def _decode(container: Any, stream: Any, damage: DamageLog) -> Iterator[Any]:
    number = 0
    try:
        for number, packet in enumerate(container.demux(stream)):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                damage.add(f"packet {number} does not decode")
                continue
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                damage.add(f"a picture near packet {number} is damaged")
            yield from frames
    except av.FFmpegError, IndexError:  # PyAV raises the second if damage invents a stream.
        damage.add(f"nothing could be read after packet {number}")
        yield from stream.decode(None)


def _stretch(stream: Any) -> tuple[float, float]:
    aspect = float(stream.sample_aspect_ratio or 1)
    return (aspect, 1.0) if aspect >= 1 else (1.0, 1 / aspect)


def _orientation(frame: Any) -> tuple[bool, int, int]:
    """Whether the display matrix swaps the axes, and then the directions of x and y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32, 9).reshape(3, 3)[:2, :2].tolist()
    is_turned = abs(b) > abs(a)
    across, down = (c, b) if is_turned else (a, d)
    return is_turned, -1 if across < 0 else 1, -1 if down < 0 else 1


class _Display:
    """Turns decoded frames into pictures."""

    def __init__(self, path: Path, stream: Any, pixel_format: str) -> None:
        self._path, self._stream, self._format = path, stream, pixel_format
        self._stretch = _stretch(stream)
        self._shape: tuple[int, ...] | None = None
        self._peak = 0

    def __call__(self, frame: Any) -> np.ndarray:
        size = round(frame.width * self._stretch[0]), round(frame.height * self._stretch[1])
        check_picture_size(self._path, size)
        image = self._in_eight_bits(frame, width=size[0], height=size[1])
        is_turned, across, down = _orientation(frame)
        image = np.ascontiguousarray(
            (image.swapaxes(0, 1) if is_turned else image)[::down, ::across]
        )
        self._shape = self._shape or image.shape
        if image.shape != self._shape:
            image = letterbox(image, (self._shape[1], self._shape[0]))[0]
        return image

    def _in_eight_bits(self, frame: Any, **size: int) -> np.ndarray:
        if (transfer := self._stream.codec_context.color_trc) in (PQ, HLG):
            image = tone_map(frame.to_ndarray(format="rgb48le", **size), transfer)
            return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if self._format == "gray" else image
        if frame.format.components[0].bits < 16:
            return frame.to_ndarray(format=self._format, **size)
        image = frame.to_ndarray(format=_DEEP_FORMATS[self._format], **size)
        # To the bits in use so far, as each frame's own brightest pixel would make it flicker.
        self._peak = max(self._peak, 2 ** int(image.max()).bit_length() - 1)
        return eight_bit(image, self._peak)
