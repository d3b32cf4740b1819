"""Telling the recordings in a folder from whatever lies beside them."""

import os
from collections.abc import Iterator
from pathlib import Path

from eventface.core.errors import EventfaceError, NotEventsError
from eventface.core.settings import Settings
from eventface.formats import RECORDING_SUFFIXES, ROS_SUFFIXES, read_header, signed_format
from eventface.formats.outputs import naming

TEXT_SUFFIXES = {".csv", ".tsv", ".txt"}
# Files with these extensions hold many things other than events.
_GENERIC_SUFFIXES = TEXT_SUFFIXES | {".npy", ".npz", ".h5", ".hdf5", ".bin", ".dat"}


def walk_files(folder: Path) -> Iterator[Path]:
    """All that is not hidden, through links too, and each folder once.

    A subfolder that cannot be listed is given like a file, so that opening it names the cause.
    """
    with naming(folder):
        os.scandir(folder).close()
    seen, linked = set(), [folder]
    # Links wait their turn, so that a folder which is also there itself keeps its own name.
    for root in linked:
        unlisted: list[OSError] = []
        for parent, folders, files in os.walk(root, onerror=unlisted.append):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            linked += filter(os.path.islink, (Path(parent, name) for name in folders))
            yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (Path(error.filename) for error in unlisted)


def why_no_recording(path: Path, settings: Settings | None = None) -> str | None:
    """None for a recording, and for what may be a broken one: reading it will name the cause."""
    suffix = path.suffix.lower()
    try:
        if not (path.is_file() or path.is_dir() or suffix in RECORDING_SUFFIXES):
            return "a broken link, or no regular file"
        if suffix in TEXT_SUFFIXES and not path.stat().st_size:
            return "the file is empty"
        if suffix in _GENERIC_SUFFIXES:
            read_header(path, settings)
        elif suffix not in RECORDING_SUFFIXES | ROS_SUFFIXES:
            if signed_format(path) is None:
                return "not an event recording"
            read_header(path, settings)
    except NotEventsError as error:
        return str(error).removeprefix(f"{path}: ")
    except EventfaceError, OSError:
        return None
    return None
