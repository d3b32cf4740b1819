"""Frames turned into windows with detections, on a thread of their own beside the events."""

import contextlib
import logging
import queue
import threading
from collections.abc import Iterable, Iterator

from eventface.core.damage import DamageLog
from eventface.core.results import Frame, Result
from eventface.core.settings import Settings
from eventface.frames.detector import DetectedFrame, FrameDetector
from eventface.pipeline.stages import Pipeline
from eventface.pipeline.window import Window

_WAITING_WINDOWS, _WAITING_FRAMES = 16, 2
_log = logging.getLogger("eventface")


def _as_windows(detected: list[DetectedFrame]) -> Iterator[Window]:
    for frame, detections, is_cut in detected:
        yield Window(frame.t_us, frame=frame, detections=detections, starts_afresh=is_cut)


def frame_windows(detector: FrameDetector, frames: Iterable[Frame]) -> Iterator[Window]:
    """If reading fails, the frames read so far are given out first."""
    try:
        for frame in frames:
            yield from _as_windows(detector.update(frame))
    except Exception:
        yield from _as_windows(detector.flush())
        raise
    yield from _as_windows(detector.flush())


def track_frames(
    frames: Iterable[Frame], settings: Settings, detector: FrameDetector | None = None
) -> Iterator[Result]:
    """The whole pipeline for frames alone, which bring their own size."""
    windows = frame_windows(detector or FrameDetector(settings), frames)
    return Pipeline((1, 1), settings, None).run(windows)


def in_background(windows: Iterable[Window]) -> Iterator[Window]:
    """Every window, worked out a little ahead of its being asked for."""
    ready: queue.Queue[Window | Exception | None] = queue.Queue(_WAITING_WINDOWS)
    abandoned = threading.Event()

    def work() -> None:
        try:
            for window in windows:
                ready.put(window)
                if abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    try:
        while isinstance(outcome := ready.get(), Window):
            yield outcome
        if outcome is not None:
            raise outcome
    finally:
        abandoned.set()
        while thread.is_alive():
            with contextlib.suppress(queue.Empty):
                ready.get(timeout=0.01)


class LiveFrames:
    """Never makes its caller wait. It drops a frame that finds it busy.

    A frame on which it fails is damage, and must not end the events or their recording.
    """

    def __init__(self, detector: FrameDetector, damage: DamageLog) -> None:
        self._detector, self._damage = detector, damage
        self._frames: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        self._windows: queue.SimpleQueue[Window] = queue.SimpleQueue()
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

    def ready(self) -> Iterator[Window]:
        while not self._windows.empty():
            yield self._windows.get()

    def finish(self) -> None:
        if self._thread is not None:
            self._frames.put(None)
            self._thread.join()
            self._thread = None

    def _work(self) -> None:
        while True:
            frame = self._frames.get()
            try:
                done = self._detector.flush() if frame is None else self._detector.update(frame)
                for window in _as_windows(done):
                    self._windows.put(window)
            except Exception as error:
                if not self._broken:
                    _log.warning("the frame branch failed, and goes on: %r", error)
                self._broken += 1
                self._damage.add(f"the frame branch failed: {error!r}")
            if frame is None:
                return
