"""Annotated video, at the speed at which it was recorded. Two branches stand side by side."""

from typing import BinaryIO

import numpy as np

from eventface.core.results import Result
from eventface.sinks import StreamInfo
from eventface.sinks.drawing import annotate
from eventface.sinks.movie import Movie

# Small sensors are enlarged to about this width, so that the text is readable.
WIDTH_WANTED = 700


class VideoSink:
    def __init__(self, file: BinaryIO, info: StreamInfo) -> None:
        self._info, self._movie = info, Movie(file)
        self._zoom = 1 if self._movie.is_gif else max(WIDTH_WANTED // info.size[0], 1)
        blank = Result(0, (), picture=np.full(info.size[::-1], 128, np.uint8))
        self._newest = dict.fromkeys(info.branches, blank)

    def write(self, result: Result) -> None:
        if result.picture is not None:
            self._newest[result.branch] = result
            if result.branch == self._info.branches[0] and self._movie.advance(result.t_us):
                self._movie.add(self._draw())

    def close(self) -> None:
        try:
            if self._movie.is_empty:  # Players refuse a video with no frames.
                self._movie.add(self._draw())
        finally:
            self._movie.close()

    def _draw(self) -> np.ndarray:
        caption = f"{self._movie.elapsed_us / 1e6:.2f} s  {self._info.caption}".strip()
        return np.hstack(
            [
                annotate(result.picture, result.faces, self._zoom, caption * (not index))
                for index, result in enumerate(self._newest.values())
                if result.picture is not None
            ]
        )
