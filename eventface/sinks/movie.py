"""Encoding RGB pictures as MP4 or GIF, each at its own time."""

import functools
import itertools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, BinaryIO

import av
import cv2
import numpy as np

from eventface.sinks.drawing import COLOURS

# A step in time outside this range is a jump of the clock, and is shown as one usual frame.
_STEPS_US, _USUAL_STEP_US = range(1_000, 5_000_000), 20_000
_GIF_STEP_US = 40_000
_TIME_BASE = Fraction(1, 1000)


class _ShieldedFile:
    """Holds a failure to write back from PyAV, which would print it or raise another for it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell
        self._failure: OSError | None = None

    def write(self, data: bytes) -> int:
        self._attempt(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._attempt(self._file.seek, offset, whence)

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _attempt(self, call: Callable[..., int], *arguments: Any) -> int:
        try:
            return call(*arguments)
        except OSError as error:
            self._failure = self._failure or error
            return 0


class Movie:
    def __init__(self, file: BinaryIO, quality: int = 24) -> None:
        self.is_gif, self.elapsed_us = str(file.name).lower().endswith(".gif"), 0
        self._file, self._quality = file, quality
        self._shielded: Any = _ShieldedFile(file)
        self._container = av.open(self._shielded, "w", format="gif" if self.is_gif else "mp4")
        self._stream: Any = None
        self._last_us: int | None = None

    @property
    def is_empty(self) -> bool:
        return self._stream is None

    def advance(self, t_us: int) -> bool:
        """Set the time of the next picture. False if it is too soon for one."""
        if self._last_us is not None:
            step_us = t_us - self._last_us
            if self.is_gif and 0 <= step_us < _GIF_STEP_US:
                return False
            self.elapsed_us += step_us if step_us in _STEPS_US else _USUAL_STEP_US
        self._last_us = t_us
        return True

    def add(self, image: np.ndarray) -> None:
        if self._stream is None:
            self._stream = self._start(*image.shape[1::-1])
        codec = self._stream.codec_context
        if image.shape[1::-1] != (size := (codec.width, codec.height)):
            image = cv2.resize(image, size)
        if self.is_gif:
            palette, nearest = _palette()
            indexed: Any = (nearest[tuple(image.transpose(2, 0, 1) >> 3)], palette)
            frame = av.VideoFrame.from_ndarray(indexed, "pal8")
        else:
            frame = av.VideoFrame.from_ndarray(
                cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), "yuv420p"
            )
        frame.pts, frame.time_base = self.elapsed_us // 1000, _TIME_BASE
        self._container.mux(self._stream.encode(frame))
        self._shielded.check()

    def close(self) -> None:
        with self._file, self._container:
            if self._stream is not None:
                self._container.mux(self._stream.encode())
        self._shielded.check()

    def _start(self, width: int, height: int) -> Any:
        options = {} if self.is_gif else {"preset": "ultrafast", "crf": str(self._quality)}
        stream: Any = self._container.add_stream("gif" if self.is_gif else "libx264", 50, options)
        codec = stream.codec_context
        codec.width, codec.height = width + width % 2, height + height % 2  # as H.264 needs
        codec.pix_fmt = "pal8" if self.is_gif else "yuv420p"
        codec.time_base = _TIME_BASE
        return stream


@functools.cache
def _palette() -> tuple[np.ndarray, np.ndarray]:
    """Greys, the boxes' colours and a coarse cube as ARGB, and each 15-bit colour's nearest."""
    greys = [(level,) * 3 for level in range(4, 256, 8)]
    colours = np.array([*greys, *COLOURS, *itertools.product(range(0, 256, 51), repeat=3)])
    cube = np.indices((32, 32, 32)).reshape(3, -1).T * 8 + 4
    nearest = ((colours**2).sum(1) - 2.0 * cube @ colours.T).argmin(1)
    palette = np.full((256, 4), 255, np.uint8)
    palette[: len(colours), 1:] = colours
    return palette, nearest.astype(np.uint8).reshape(32, 32, 32)
