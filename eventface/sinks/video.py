"""An annotated video of the surface, at the speed at which it was recorded."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from eventface.detector import PICTURE_PERIOD_US
from eventface.events.arrays import Size
from eventface.results import Result
from eventface.sinks.drawing import annotate

# Small sensors are enlarged to about this width, so that the text is readable.
WIDTH_WANTED = 700
_LONGEST_FRAME_US = 1_000_000
_TIME_BASE = Fraction(1, 1000)


class VideoSink:
    def __init__(self, path: Path, size: Size, caption: str) -> None:
        self._size, self._caption, self._zoom = size, caption, max(WIDTH_WANTED // size[0], 1)
        self._file = path.open("wb")
        self._container = av.open(self._file, "w", format="mp4")
        options = {"preset": "ultrafast", "crf": "24"}
        self._stream = self._container.add_stream(
            "libx264", 1_000_000 // PICTURE_PERIOD_US, options
        )
        # H.264 wants even sides.
        self._stream.width, self._stream.height = (-(-n * self._zoom // 2) * 2 for n in size)
        self._stream.pix_fmt, self._stream.codec_context.time_base = "yuv420p", _TIME_BASE
        self._last_us: int | None = None
        self._elapsed_us = 0

    def write(self, result: Result) -> None:
        if result.picture is None:
            return
        if self._last_us is not None:
            step_us = result.t_us - self._last_us
            self._elapsed_us += (
                step_us if 1000 <= step_us <= _LONGEST_FRAME_US else PICTURE_PERIOD_US
            )
        self._last_us = result.t_us
        caption = f"{self._elapsed_us / 1e6:.2f} s  {self._caption}".strip()
        image = annotate(result.picture, result.faces, self._zoom, caption)
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts, frame.time_base = self._elapsed_us // 1000, _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        with self._file, self._container:
            if self._last_us is None:  # Players refuse a video with no frames.
                self.write(Result(0, (), picture=np.full(self._size[::-1], 128, np.uint8)))
            self._container.mux(self._stream.encode())
