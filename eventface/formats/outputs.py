"""Guarding the files that a command is about to write."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from eventface.core.errors import EventfaceError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse, before any work, to harm an input or to replace a file unasked."""
    existing_inputs = list(filter(os.path.exists, inputs))  # Unlike Path.exists, it never raises.
    claimed = set()
    for output in outputs:
        if (place := os.path.realpath(output)) in claimed:
            raise EventfaceError(f"{output}: named twice as an output")
        claimed.add(place)
        with naming(output):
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


def print_output(text: str = "", end: str = "\n") -> None:
    try:
        print(text, end=end, flush=True)
    except OSError:  # Entering `naming` for every row would cost more than the row.
        with naming(Path("standard output")):
            raise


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
        with suppress(OSError):  # The cause of the failure says more than this would.
            partial.unlink()


class _Closable(Protocol):
    def close(self) -> None: ...


class StreamedFile[Writer: _Closable]:
    """A file that is written as a run goes. It is opened at once, but emptied only when needed.

    `start` makes the writer, which then owns the file.
    """

    def __init__(self, path: Path, start: Callable[[BinaryIO], Writer]) -> None:
        self._path, self._start = path, start
        self._writer: Writer | None = None
        with naming(path):
            self._is_new = not os.path.lexists(path)
            self._file = open(path, "wb", opener=_without_emptying)  # noqa: SIM115
            self._holds_old = os.fstat(self._file.fileno()).st_size > 0
            try:
                if not self._holds_old:
                    self.writer()
            except OSError:
                self.discard()
                raise

    def writer(self) -> Writer:
        if self._writer is None:
            if self._holds_old:
                self._file.truncate()
            self._writer = self._start(self._file)
        return self._writer

    def discard(self) -> None:
        """Instead of the first write: leave things as they were."""
        with suppress(OSError):
            (self._writer or self._file).close()
        if self._is_new:
            self._path.unlink(missing_ok=True)


def _without_emptying(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_TRUNC, 0o666)
