"""Where events come from."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Protocol

from eventface.errors import EventfaceError
from eventface.events.arrays import Events, Size
from eventface.results import Frame
from eventface.settings import Settings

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


class Origin(Protocol):
    """What recordings and live feeds have in common."""

    name: str
    size: Size
    simulated: bool
    streams: list[str]
    has_events: bool
    has_frames: bool

    def fraction_read(self) -> float | None:
        """For a progress bar. None where the length is unknown."""


class Source(Origin, Protocol):
    def packets(self) -> Iterator[Events]:
        """From the start. After all that can be read, damage raises DamagedInputError."""

    def parts(self) -> Iterator[Events | Frame]:
        """The same, with the frames among them as the file has them."""

    def frames(self) -> Iterator[Frame]:
        """Only the frames."""


def is_live(source: object) -> bool:
    """A file that is named `camera` can be given as ./camera."""
    return isinstance(source, str) and (
        source == "camera" or source.startswith(("camera:", "tcp://"))
    )


def is_data_file(path: Path) -> bool:
    """Whether a file met in a folder is data, and not labels, results, a model or a note."""
    if path.name.startswith(".") or path.name.endswith("_bbox.npy") or not path.is_file():
        return False
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        from eventface.sources.text import holds_events

        return holds_events(path)
    return True


def find_recordings(folder: Path) -> list[Path]:
    paths = sorted(folder.rglob("*"))
    return [path for path in paths if path.suffix.lower() in _BY_SUFFIX and is_data_file(path)]


def open_source(source: str | Path, settings: Settings | None = None) -> Source:
    path = Path(source)
    try:
        with path.open("rb") as file:
            start = file.read(max(map(len, _BY_MAGIC)))
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    reader = next((name for magic, name in _BY_MAGIC.items() if start.startswith(magic)), None)
    reader = reader or _BY_SUFFIX.get(path.suffix.lower())
    if reader is None:
        raise EventfaceError(
            f"{path}: not an event recording ({' '.join(_BY_SUFFIX)}); for video, use crop"
        )
    module, name = reader.split(".")
    return getattr(import_module(f"{__name__}.{module}"), name)(path, settings or Settings())
