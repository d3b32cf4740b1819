"""Where results go. A file's extension picks the format."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol

from eventface.errors import UsageError
from eventface.events.arrays import Size
from eventface.outputs import naming
from eventface.results import Result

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


class Scene(NamedTuple):
    """What a sink may need to know before the first result."""

    size: Size
    caption: str
    branches: tuple[str, ...]


class Sink(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


def _lookup(path: Path) -> tuple[str, str]:
    if path.suffix.lower() not in _SINKS:
        raise UsageError(f"{path}: the extension must be one of {', '.join(_SINKS)}")
    return _SINKS[path.suffix.lower()]


def preload(path: Path) -> None:
    import_module(f"{__name__}.{_lookup(path)[0]}")


def needs_pictures(path: Path) -> bool:
    return _lookup(path)[0] == "video"


class FileSink:
    """The sink for a path, or for standard output, with errors that name it."""

    def __init__(self, path: Path | None, scene: Scene) -> None:
        module, name = _lookup(path) if path else _SINKS[".jsonl"]
        self._path = path or Path("standard output")
        with naming(self._path):
            self._sink = getattr(import_module(f"{__name__}.{module}"), name)(path, scene)

    def write(self, result: Result) -> None:
        try:
            self._sink.write(result)
        except Exception:  # Entering `naming` for every window would cost more than the row.
            with naming(self._path):
                raise

    def close(self) -> None:
        with naming(self._path):
            self._sink.close()
