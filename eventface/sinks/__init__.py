"""Where results go. A file's extension picks the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from eventface.core.errors import UsageError
from eventface.core.events import Size
from eventface.core.results import Result
from eventface.formats.outputs import StreamedFile, naming

# Modules are named, not imported: the video libraries take longer to load than a short replay.
_SINKS = {
    ".csv": ("rows", "CsvSink"),
    ".jsonl": ("rows", "JsonLinesSink"),
    ".txt": ("rows", "MotSink"),
    ".npy": ("tables", "BboxSink"),
    ".json": ("tables", "CocoSink"),
    ".mp4": ("video", "VideoSink"),
    ".gif": ("video", "VideoSink"),
}


class StreamInfo(NamedTuple):
    """What a sink may need to know before the first result."""

    size: Size
    caption: str
    branches: tuple[str, ...]
    metavision_zero_us: int = 0


class Sink(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


class StoringSink(Sink, Protocol):
    """What it replaces stays as it is until the first result, or until it is closed."""

    has_results: bool

    def discard(self) -> None: ...


@contextmanager
def storing(sink: StoringSink) -> Iterator[StoringSink]:
    """Close it at the end, unless the block fails before the first result."""
    finished = False
    try:
        yield sink
        finished = True
    finally:
        if finished or sink.has_results:
            sink.close()
        else:
            sink.discard()


def _lookup(path: Path) -> tuple[str, str]:
    if path.suffix.lower() not in _SINKS:
        raise UsageError(f"{path}: the extension must be one of {', '.join(_SINKS)}")
    return _SINKS[path.suffix.lower()]


def preload(path: Path) -> None:
    import_module(f"{__name__}.{_lookup(path)[0]}")


def needs_pictures(path: Path) -> bool:
    return _lookup(path)[0] == "video"


def keeps_one_branch(path: Path) -> bool:
    """Formats with no place for a row's branch hold only the first."""
    return _lookup(path)[1] in ("MotSink", "BboxSink")


class FileSink:
    """The sink for a path, with errors that name it."""

    def __init__(self, path: Path, info: StreamInfo) -> None:
        module, name = _lookup(path)
        kind = getattr(import_module(f"{__name__}.{module}"), name)
        self._path, self.has_results = path, False
        self._branches = info.branches[:1] if keeps_one_branch(path) else info.branches
        self._file = StreamedFile[Sink](path, lambda file: kind(file, info))

    def write(self, result: Result) -> None:
        self.has_results = True
        try:
            if result.branch in self._branches:
                self._file.writer().write(result)
        except Exception:  # Entering `naming` for every window would cost more than the row.
            with naming(self._path):
                raise

    def close(self) -> None:
        with naming(self._path):
            self._file.writer().close()

    def discard(self) -> None:
        self._file.discard()
