"""Where events come from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from eventface.errors import EventfaceError
from eventface.events.arrays import Events, Size
from eventface.settings import Settings
from eventface.sources.aedat4 import Aedat4File

RECORDING_SUFFIXES = {".aedat4"}


class Source(Protocol):
    name: str
    size: Size
    simulated: bool
    streams: list[str]

    def packets(self) -> Iterator[Events]:
        """From the start. After all that can be read, damage raises DamagedInputError."""

    def fraction_read(self) -> float | None:
        """For a progress bar. None where the length is unknown."""


def open_source(source: str | Path, settings: Settings | None = None) -> Source:
    settings = settings or Settings()
    opened = Aedat4File(Path(source), settings.camera)
    if settings.size not in (None, opened.size):
        raise EventfaceError(
            f"{source}: the file states a sensor of {opened.size[0]}x{opened.size[1]}; "
            "leave the size out"
        )
    return opened
