"""A video, a photo or a folder of photos, as a source of frames."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError
from eventface.core.events import Events, Size
from eventface.core.results import Frame
from eventface.core.settings import Settings
from eventface.formats import RECORDING_SUFFIXES
from eventface.formats.outputs import naming
from eventface.formats.pictures import PHOTO_SUFFIXES, letterbox, read_photo
from eventface.formats.video import read_video
from eventface.sources import Source, open_source

PHOTO_PERIOD_US = 40_000


def open_frames(path: Path, settings: Settings) -> Source:
    is_recording = path.suffix.lower() in RECORDING_SUFFIXES and not path.is_dir()
    return open_source(path, settings) if is_recording else Footage(path)


def pictures_in(folder: Path) -> list[Path]:
    """In natural order."""
    with naming(folder):
        photos = [p for p in folder.iterdir() if p.suffix.lower() in PHOTO_SUFFIXES]
    return sorted((photo for photo in photos if photo.name[0] != "."), key=_natural_order)


class Footage:
    simulated = has_events = False
    has_frames = True
    camera, metavision_zero_us = "", 0
    sample_kinds: tuple[str, ...] = ()

    def __init__(self, path: Path) -> None:
        self.name, self._path, self.streams = str(path), path, ["frames"]
        self.damage = DamageLog(self.name)
        self._photos = [path] if path.suffix.lower() in PHOTO_SUFFIXES else []
        if path.is_dir():
            self._photos = pictures_in(path)
            if not self._photos:
                raise EventfaceError(f"{path}: the folder holds no pictures")
        self._fraction: float | None = None
        first = next(self.frames(), None)
        if first is None:  # With no frame at all, it is no mere damage.
            raise EventfaceError("; ".join(self.damage.summary()))
        self.size = (first.image.shape[1], first.image.shape[0])

    def fraction_read(self) -> float | None:
        return self._fraction

    def packets(self) -> Iterator[Events]:
        return iter(())

    def frames(self) -> Iterator[Frame]:
        return self._read_photos() if self._photos else self._read_video()

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Frame]:
        return self.frames()

    def _read_photos(self) -> Iterator[Frame]:
        for index, photo in enumerate(self._photos):
            self._fraction = index / len(self._photos)
            try:
                image = read_photo(photo, colour=True)
            except EventfaceError as error:
                self.damage.add(str(error))
            else:
                yield Frame(index * PHOTO_PERIOD_US, image)

    def _read_video(self) -> Iterator[Frame]:
        pictures = read_video(self._path, "rgb24", damage=self.damage, advance=self._advance)
        return (Frame(t_us, image) for t_us, image in pictures)

    def _advance(self, fraction: float) -> None:
        self._fraction = fraction


def paired_frames(video: Source, size: Size, first_us: int) -> Iterator[Frame]:
    """An outside video on the events' clock, fitted to their sensor as `simulate` fits it."""
    start_us = None
    for t_us, image, *_ in video.frames():
        start_us = t_us if start_us is None else start_us
        yield Frame(t_us - start_us + first_us, letterbox(image, size)[0])


def _natural_order(path: Path) -> list:
    """So that frame2 comes before frame10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", path.name))
    ]
