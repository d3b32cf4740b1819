"""The frame branch on a thread of its own, beside the event branch."""

import contextlib
import logging
import queue
import threading
from collections.abc import Iterable, Iterator

from eventface.core.damage import DamageLog
from eventface.core.results import Frame, Result
from eventface.pipeline.cropper import Cropper

_WAITING_RESULTS, _WAITING_FRAMES = 16, 2
_log = logging.getLogger("eventface")


def crop_all(cropper: Cropper, frames: Iterable[Frame]) -> Iterator[Result]:
    """If reading fails, the frames read so far are given out first."""
    try:
        for frame in frames:
            yield from cropper.update(frame)
    except Exception:
        yield from cropper.flush()
        raise
    yield from cropper.flush()


def in_background(results: Iterable[Result]) -> Iterator[Result]:
    """Every result, worked out a little ahead of its being asked for."""
    ready: queue.Queue[Result | Exception | None] = queue.Queue(_WAITING_RESULTS)
    abandoned = threading.Event()

    def work() -> None:
        try:
            for result in results:
                ready.put(result)
                if abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        while isinstance(outcome := ready.get(), Result):
            yield outcome
        if outcome is not None:
            raise outcome
    finally:
        abandoned.set()
        while thread.is_alive():
            with contextlib.suppress(queue.Empty):
                ready.get(timeout=0.01)


class LiveCropper:
    """Never makes its caller wait. It drops a frame that finds it busy.

    A frame on which it fails is damage, and must not end the events or their recording.
    """

    def __init__(self, cropper: Cropper, damage: DamageLog) -> None:
        self._cropper, self._damage = cropper, damage
        self._frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Result] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._too_soon = self._broken = 0

    @property
    def dropped(self) -> int:
        return self._too_soon + self._broken

    def offer(self, frame: Frame) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._work, daemon=True)
            self._thread.start()
        if self._frames.qsize() < _WAITING_FRAMES:
            self._frames.put(frame)
        else:
            self._too_soon += 1

    def ready(self) -> Iterator[Result]:
        while not self._results.empty():
            yield self._results.get()

    def finish(self) -> None:
        if self._thread is not None:
            self._frames.put(None)
            self._thread.join()
            self._thread = None

    def _work(self) -> None:
        while True:
            frame = self._frames.get()
            try:
                for result in (
                    self._cropper.flush() if frame is None else self._cropper.update(frame)
                ):
                    self._results.put(result)
            except Exception as error:
                if not self._broken:
                    _log.warning("the frame branch failed, and goes on: %r", error)
                self._broken += 1
                self._damage.add(f"the frame branch failed: {error!r}")
            if frame is None:
                return
