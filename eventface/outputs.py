"""Guarding the files that a command is about to write."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from eventface.errors import EventfaceError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, to harm an input or to replace a file unasked."""
    existing_inputs = [path for path in inputs if path.exists()]
    claimed = set()
    for output in outputs:
        if output.resolve() in claimed:
            raise EventfaceError(f"{output}: named twice as an output")
        claimed.add(output.resolve())
        if not output.absolute().parent.is_dir():
            raise EventfaceError(f"{output}: the folder {output.parent} does not exist")
        if not output.exists():
            continue
        if output.is_dir():
            raise EventfaceError(f"{output}: is a folder")
        if any(map(output.samefile, existing_inputs)):
            raise EventfaceError(f"{output}: is an input, and will not be written over")
        if not overwrite:
            raise EventfaceError(f"{output}: exists already; add --overwrite to replace it")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn a failure to write, such as a full disk, into one line that names the file."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise EventfaceError(f"{path}: {error.strerror or error}") from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` only if the block succeeds."""
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix.lower()}")
    try:
        with naming(path):
            partial.touch()
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
