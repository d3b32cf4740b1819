"""A video, a photo or a folder of photos, as a source of frames."""

import re
from collections.abc import Iterator
from pathlib import Path

import cv2

from eventface.errors import EventfaceError
from eventface.events.arrays import Events, Size, check_size
from eventface.results import Frame
from eventface.settings import Settings
from eventface.sources import RECORDING_SUFFIXES, Source, open_source
from eventface.sources.damage import DamageLog
from eventface.sources.video import PHOTO_SUFFIXES, letterbox, read_photo, read_video

PHOTO_PERIOD_US = 40_000


def open_frames(path: Path, settings: Settings) -> Source:
    is_recording = path.suffix.lower() in RECORDING_SUFFIXES and not path.is_dir()
    return open_source(path, settings) if is_recording else Footage(path)


class Footage:
    simulated = has_events = False
    has_frames = True

    def __init__(self, path: Path) -> None:
        self.name, self._path, self.streams = str(path), path, ["frames"]
        self._photos = [path] if path.suffix.lower() in PHOTO_SUFFIXES else []
        if path.is_dir():
            photos = (
                p for p in path.iterdir() if p.suffix.lower() in PHOTO_SUFFIXES and p.name[0] != "."
            )
            self._photos = sorted(photos, key=_natural_order)
            if not self._photos:
                raise EventfaceError(f"{path}: the folder holds no pictures")
        self._fraction: float | None = None
        try:
            first = next(self.frames())
        except EventfaceError as error:
            raise EventfaceError(
                str(error)
            ) from error  # With no frame at all, it is no mere damage.
        self.size = (first.image.shape[1], first.image.shape[0])
        check_size(self.size)

    def fraction_read(self) -> float | None:
        return self._fraction

    def packets(self) -> Iterator[Events]:
        return iter(())

    def frames(self) -> Iterator[Frame]:
        damage = DamageLog(self.name)
        for index, photo in enumerate(self._photos):
            self._fraction = index / len(self._photos)
            try:
                yield Frame(
                    index * PHOTO_PERIOD_US,
                    cv2.cvtColor(read_photo(photo, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB),
                )
            except EventfaceError as error:
                damage.absorb(error)
        if not self._photos:
            try:
                yield from map(Frame._make, read_video(self._path, "rgb24", self._advance))
            except EventfaceError as error:
                damage.absorb(error)
        damage.raise_if_any()

    parts = frames

    def _advance(self, fraction: float) -> None:
        self._fraction = fraction


def paired_frames(video: Source, size: Size, first_us: int) -> Iterator[Frame]:
    """An outside video on the events' clock, fitted to their sensor as `simulate` fits it."""
    start_us = None
    for t_us, image in video.frames():
        start_us = t_us if start_us is None else start_us
        yield Frame(t_us - start_us + first_us, letterbox(image, size)[0])


def _natural_order(path: Path) -> list:
    """So that frame2 comes before frame10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))
    ]
