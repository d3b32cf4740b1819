"""One fixed-size clip, or one series of pictures, for each track."""

import cv2
import numpy as np

from eventface.core.images import Pyramid
from eventface.core.results import Face, Result
from eventface.formats.outputs import naming
from eventface.sinks.crop_folder import CropFolder
from eventface.sinks.movie import Movie

MARGIN = 1.3
"""The side of a crop over the face's longer side."""
IDLE_US = 6_000_000
"""A clip is closed once its face has been gone this long."""


def cut_face(pyramid: Pyramid, face: Face, side: int) -> np.ndarray:
    step = MARGIN * max(face.w, face.h) / side
    crop = pyramid.around(face.x + face.w / 2, face.y + face.h / 2, step, side)
    return crop if crop.ndim == 3 else cv2.cvtColor(crop, cv2.COLOR_GRAY2RGB)


class CropSink:
    def __init__(self, folder: CropFolder, side: int, as_images: bool) -> None:
        self._folder, self._side, self._as_images = folder, side, as_images
        self._clips: dict[int, tuple[Movie, int]] = {}
        self._started: dict[int, int] = {}
        self.has_results = False

    def write(self, result: Result) -> None:
        if result.picture is None or result.branch != "frames":
            return
        with naming(self._folder.path):
            if not self.has_results:
                self.has_results = True
                self._folder.clear()
            pyramid = Pyramid(result.picture)
            for face in result.faces:
                self._add(face.track_id, result.t_us, cut_face(pyramid, face, self._side))
            for track_id, (_, seen_us) in list(self._clips.items()):
                if abs(result.t_us - seen_us) > IDLE_US:
                    self._clips.pop(track_id)[0].close()

    def close(self) -> None:
        with naming(self._folder.path):
            if not self.has_results:
                self._folder.clear()
            for movie, _ in self._clips.values():
                movie.close()

    def discard(self) -> None:
        """Nothing has been touched yet."""

    def _add(self, track_id: int, t_us: int, crop: np.ndarray) -> None:
        name = f"track_{track_id:04}"
        if self._as_images:
            with self._folder.create(f"{name}/{t_us:012}.png") as file:
                file.write(cv2.imencode(".png", crop[..., ::-1])[1])
            return
        if track_id not in self._clips:
            # A track that returns after that must not write over its first clip.
            part = self._started[track_id] = self._started.get(track_id, 0) + 1
            file = self._folder.create(f"{name}{f'_{part}' * (part > 1)}.mp4")
            self._clips[track_id] = Movie(file, quality=16), t_us
        movie = self._clips[track_id][0]
        movie.advance(t_us)
        movie.add(crop)
        self._clips[track_id] = movie, t_us
