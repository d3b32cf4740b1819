"""File formats, and which reader a recording calls for."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from eventface.core.errors import EventfaceError
from eventface.core.settings import Settings

if TYPE_CHECKING:
    from eventface.formats.file import EventFile

# A file's first bytes decide its format, and its extension where they say nothing.
_BY_MAGIC = {
    b"#!AER-DAT4.": "aedat4.reader.Aedat4File",
    b"#!AER-DAT3.1": "jaer.Aedat3File",
    b"#!AER-DAT2.": "jaer.Aedat2File",
    b"Event Stream": "prophesee.EventStreamFile",
    b"\x93NUMPY": "arrays.NpyFile",
    b"\x89HDF": "arrays.Hdf5File",
}
_BY_SUFFIX = {
    ".aedat4": "aedat4.reader.Aedat4File",
    ".aedat": "aedat4.reader.Aedat4File",
    ".aedat2": "aedat4.reader.Aedat4File",
    ".aedat3": "aedat4.reader.Aedat4File",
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


def signed_format(path: Path) -> str | None:
    """The reader that a file's first bytes call for."""
    try:
        with path.open("rb") as file:
            start = file.read(max(map(len, _BY_MAGIC)))
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror}") from error
    return next((name for magic, name in _BY_MAGIC.items() if start.startswith(magic)), None)


def read_header(path: Path, settings: Settings | None = None) -> EventFile:
    reader = signed_format(path) or _BY_SUFFIX.get(path.suffix.lower())
    if reader is None and path.suffix.lower() in ROS_SUFFIXES:
        raise EventfaceError(f"{path}: ROS recordings are not read; export the events first")
    if reader is None:
        raise EventfaceError(
            f"{path}: not an event recording ({' '.join(_BY_SUFFIX)}); for video, use crop"
        )
    module, name = reader.rsplit(".", 1)
    return getattr(import_module(f"{__name__}.{module}"), name)(path, settings or Settings())
