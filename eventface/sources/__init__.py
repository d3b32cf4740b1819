"""Where events come from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from eventface.core.damage import DamageLog
from eventface.core.events import Events, Size
from eventface.core.results import Frame, Part
from eventface.core.settings import Settings
from eventface.formats import read_header


class Origin(Protocol):
    """What recordings and live feeds have in common."""

    name: str
    size: Size
    simulated: bool
    streams: list[str]
    has_events: bool
    has_frames: bool
    camera: str
    """Its model and serial number, where they are known."""
    sample_kinds: tuple[str, ...]
    """Which of IMU and triggers it has."""
    metavision_zero_us: int
    """The time that Prophesee's tools, and so their labels, call 0."""
    damage: DamageLog
    """All that has been found lost so far. Reading goes on past it, and raises nothing."""

    def fraction_read(self) -> float | None:
        """For a progress bar. None where the length is unknown."""


class Source(Origin, Protocol):
    def packets(self) -> Iterator[Events]:
        """All that can be read, from the start."""

    def parts(self, sample_kinds: Sequence[str] = ()) -> Iterator[Part]:
        """The same, with the frames and those samples among them as the file has them."""

    def frames(self) -> Iterator[Frame]:
        """Only the frames."""


def is_live(source: object) -> bool:
    """A file that is named `camera` can be given as ./camera."""
    return isinstance(source, str) and (
        source == "camera" or source.startswith(("camera:", "tcp://"))
    )


def open_source(source: str | Path, settings: Settings | None = None) -> Source:
    file = read_header(Path(source), settings)
    file.survey()
    return file
