"""Models on disk: a NumPy archive of plain arrays and one JSON record. Loading runs no code."""

import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from eventface.compute import simd
from eventface.core.errors import EventfaceError
from eventface.core.settings import explain

MAX_ARCHIVE_BYTES = 64 * 2**20
NUMPY_FAULTS = (
    EOFError,
    MemoryError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)
"""What numpy and zipfile raise for a damaged file, beside ValueError and OSError."""


def save_archive(path: str | Path, metadata: BaseModel, arrays: dict) -> None:
    record = np.frombuffer(metadata.model_dump_json().encode(), np.uint8)
    with Path(path).open("wb") as file:
        np.savez_compressed(file, metadata=record, **arrays)


@contextmanager
def reading_archive(path: Path, kind: str) -> Iterator[dict[str, np.ndarray]]:
    """Whatever is found wrong, here or in the block, becomes one line that names the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_ARCHIVE_BYTES >> 20} MiB")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in archive.namelist()
            }
        yield arrays
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror or error}") from error
    except ValidationError as error:
        raise EventfaceError(
            f"{path}: not a {kind} that this version can use: {explain(error)}"
        ) from error
    except KeyError as error:
        raise EventfaceError(f"{path}: not an eventface {kind}: it lacks {error}") from error
    except (ValueError, *NUMPY_FAULTS) as error:
        raise EventfaceError(f"{path}: not an eventface {kind}: {error}") from error


def checked_floats(name: str, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape != shape or not array.size or array.dtype.kind != "f":
        raise ValueError(f"{name} should hold floats of shape {shape}")
    if not (np.abs(array) < 1e4).all():
        raise ValueError(f"{name} holds values that are out of range")
    return simd.aligned(array)
