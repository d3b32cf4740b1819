"""Writing .aedat4 files with dv-processing."""

from pathlib import Path
from typing import Any

import numpy as np

from eventface.errors import EventfaceError
from eventface.events.arrays import Events, Size
from eventface.sources.dv_library import import_dv

_EXPOSURE_US = 5_000


def event_packet(events: Events) -> Any:
    """dv-processing has no call that takes arrays, and tuples are the fastest way in."""
    store = import_dv().EventStore()
    for event in zip(*(column.tolist() for column in events), strict=True):
        store.push_back(event)
    return store.toPacket()


class Aedat4Writer:
    """Times must not go back. The path must end in lower-case .aedat4, or the library aborts."""

    def __init__(self, path: Path, size: Size, camera: str, *, frames: bool) -> None:
        self._dv, self._path = import_dv(), path
        writer = self._dv.io.MonoCameraWriter
        config = writer.EventOnlyConfig(camera, size, self._dv.CompressionType.ZSTD)
        if frames:
            config.addFrameStream(size)
        self._writer = self._call(writer, str(path), config)

    def write_events(self, events: Events) -> None:
        if events.t_us.size:
            self._call(self._writer.writeEventPacket, event_packet(events))

    def write_frame(self, t_us: int, image: np.ndarray) -> None:
        frame = self._dv.Frame(t_us, _EXPOSURE_US, 0, 0, image, self._dv.FrameSource.SENSOR)
        self._call(self._writer.writeFrame, frame)

    def close(self) -> None:
        self._writer = None  # The library has no close(); its destructor writes the index.

    def _call(self, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except RuntimeError as error:
            raise EventfaceError(f"{self._path}: {str(error).splitlines()[0]}") from error
