"""Saving a live stream on a thread of its own, so that a slow disk holds nothing up."""

import queue
import threading
from pathlib import Path

import numpy as np

from eventface.core.results import Part
from eventface.formats.aedat4.reader import SIMULATED_CAMERA
from eventface.formats.aedat4.writer import Aedat4Writer
from eventface.sources.live.dv_child import BUFFER_BYTES
from eventface.sources.live.feed import Feed

# What the objects round a packet's arrays take.
_PART_BYTES = 1024


class Recorder:
    def __init__(self, path: Path, feed: Feed) -> None:
        self._path, self._damage = path, feed.damage
        self._writer = Aedat4Writer(
            path,
            feed.size,
            SIMULATED_CAMERA if feed.simulated else feed.camera or "eventface_recorder",
            frames=feed.has_frames,
            sample_kinds=feed.sample_kinds,
        )
        self._waiting: queue.SimpleQueue[Part | None] = queue.SimpleQueue()
        # Each thread adds to a total of its own, so they need no lock.
        self._taken_bytes = self._written_bytes = self._lost_packets = 0
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def put(self, part: Part) -> None:
        if self._failure:
            raise self._failure
        size = _bytes_in(part)
        if self._taken_bytes + size - self._written_bytes > BUFFER_BYTES:
            self._lost_packets += 1
        else:
            self._taken_bytes += size
            self._waiting.put(part)

    def close(self, *, failed: bool) -> None:
        """Write all that is waiting. If the run failed before anything came, an old file stays."""
        self._waiting.put(None)
        self._thread.join()
        if self._lost_packets:
            self._damage.add(
                f"{self._path} lacks {self._lost_packets} packet(s): "
                f"its disk fell behind by more than {BUFFER_BYTES >> 20} MiB"
            )
        if failed and not self._taken_bytes:
            self._writer.discard()
        else:
            self._writer.close()
        if self._failure:
            raise self._failure

    def _write(self) -> None:
        try:
            while (part := self._waiting.get()) is not None:
                self._writer.write(part)
                self._written_bytes += _bytes_in(part)
        except Exception as error:
            self._failure = error


def _bytes_in(part: Part) -> int:
    return _PART_BYTES + sum(field.nbytes for field in part if isinstance(field, np.ndarray))
