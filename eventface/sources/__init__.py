"""Where events come from."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from eventface.damage import DamageLog
from eventface.errors import EventfaceError
from eventface.events.arrays import Events, Size
from eventface.results import Frame, Part
from eventface.settings import Settings

if TYPE_CHECKING:
    from eventface.sources.file import EventFile

# A file's first bytes decide its format, and its extension where they say nothing.
_BY_MAGIC = {
    b"#!AER-DAT4.": "aedat4.Aedat4File",
    b"#!AER-DAT3.1": "jaer.Aedat3File",
    b"#!AER-DAT2.": "jaer.Aedat2File",
    b"Event Stream": "prophesee.EventStreamFile",
    b"\x93NUMPY": "arrays.NpyFile",
    b"\x89HDF": "arrays.Hdf5File",
}
_BY_SUFFIX = {
    ".aedat4": "aedat4.Aedat4File",
    ".aedat": "aedat4.Aedat4File",
    ".aedat2": "aedat4.Aedat4File",
    ".aedat3": "aedat4.Aedat4File",
    ".raw": "prophesee.RawFile",
    ".dat": "prophesee.DatFile",
    ".es": "prophesee.EventStreamFile",
    ".bin": "prophesee.NCaltechFile",
    ".npy": "arrays.NpyFile",
    ".npz": "arrays.NpzFile",
    ".h5": "arrays.Hdf5File",
    ".hdf5": "arrays.Hdf5File",
    ".txt": "text.TextFile",
    ".tsv": "text.TextFile",
    ".csv": "text.TextFile",
}
RECORDING_SUFFIXES = set(_BY_SUFFIX)
ROS_SUFFIXES = {".bag", ".mcap", ".db3"}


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


def signed_format(path: Path) -> str | None:
    """The reader that a file's first bytes call for."""
    try:
        with path.open("rb") as file:
            start = file.read(max(map(len, _BY_MAGIC)))
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    return next((name for magic, name in _BY_MAGIC.items() if start.startswith(magic)), None)


def read_header(path: Path, settings: Settings | None = None) -> "EventFile":
    reader = signed_format(path) or _BY_SUFFIX.get(path.suffix.lower())
    if reader is None and path.suffix.lower() in ROS_SUFFIXES:
        raise EventfaceError(f"{path}: ROS recordings are not read; export the events first")
    if reader is None:
        raise EventfaceError(
            f"{path}: not an event recording ({' '.join(_BY_SUFFIX)}); for video, use crop"
        )
    module, name = reader.split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)(path, settings or Settings())


def open_source(source: str | Path, settings: Settings | None = None) -> Source:
    file = read_header(Path(source), settings)
    file.survey()
    return file
