"""One run over a source: `detect` and `crop`."""

from __future__ import annotations

import math
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from eventface.core.errors import DamagedInputError, EventfaceError, UsageError
from eventface.core.events import Events
from eventface.core.orient import on_sensor, oriented_size
from eventface.core.results import Frame, Result, Statistics
from eventface.core.settings import Settings
from eventface.formats.outputs import check_outputs
from eventface.pipeline.event_branch import EventBranch
from eventface.pipeline.replay import replay_windows
from eventface.pipeline.stages import Pipeline
from eventface.sinks import Sink, StreamInfo
from eventface.sources import Origin, Source, is_live, open_source
from eventface.sources.live.feed import FIRST_WAIT_S, Feed
from eventface.sources.span import Span

if TYPE_CHECKING:
    from eventface.frames.detector import FrameDetector
    from eventface.pipeline.live import LiveLoop


def detect(
    source: str | Path,
    settings: Settings | None = None,
    *,
    pictures: bool = False,
    events: bool = False,
    realtime: bool = False,
    reconnect: bool = False,
    record: str | Path | None = None,
    overwrite: bool = False,
) -> Run:
    """Find and track faces: one result per window, with `for` or `async for`.

    Args:
        source: A file, "camera", "camera:SERIAL" or "tcp://HOST:PORT". It is opened when the
            first result is asked for.
        settings: How to read and detect.
        pictures: Whether results carry a picture of the surface, or their frame.
        events: Whether results carry their window's events.
        realtime: Whether to pace a file as a camera would, and treat it as live.
        reconnect: Whether to wait for a live source that is missing or lost.
        record: An .aedat4 file in which to save every stream of a live source.
        overwrite: Whether that file may exist already.

    Returns:
        A run, which gives each `Result` once.

    Raises:
        EventfaceError: For bad input. DamagedInputError comes after the last result.

    Example:
        for result in detect("recording.aedat4"):
            print(result.t_us, result.faces)
    """
    settings, live = settings or Settings(), is_live(source)
    if reconnect and not live:
        raise UsageError("only a camera or a network stream can reconnect")
    if (live or realtime) and settings.video:
        raise UsageError("an outside video can be paired only with a replay")
    if live and settings.start_us:
        raise UsageError("a live source cannot skip to a start")
    if record is not None:
        record = Path(record)
        if record.suffix != ".aedat4" or not (live or realtime):
            raise UsageError(
                f"{record}: a live or paced source can be recorded, to an .aedat4 file"
            )
        check_outputs([record], [Path(source)], overwrite=overwrite)
    return Run(
        source,
        settings,
        pictures=pictures,
        events=events,
        realtime=realtime,
        reconnect=reconnect,
        record=record,
    )


def crop(video: str | Path, settings: Settings | None = None, *, pictures: bool = False) -> Run:
    """Find steady face boxes in frames: one result per frame, at most three frames late.

    Args:
        video: A video, a photo, a folder of pictures or an .aedat4 with frames.
        settings: How to read and detect.
        pictures: Whether results carry their frame.

    Example:
        for result in crop("clip.mp4"):
            print(result.t_us, [face.box for face in result.faces])
    """
    from eventface.sources.footage import open_frames

    settings = (settings or Settings()).model_copy(update={"branch": "frames", "video": None})
    return Run(Path(video), settings, pictures=pictures, opener=open_frames)


class Run:
    """One pass over a source. Leaving its loop early, or `close`, releases the source.

    Attributes:
        settings: Those that it was started with.
        statistics: Running totals of events, and of what a live run has skipped or dropped.
        source: Its name, size and damage. It is there once the run is open.
        branches: "events", "frames" or both, likewise.
    """

    source: Origin
    branches: tuple[str, ...]

    def __init__(
        self,
        source: str | Path | Feed,
        settings: Settings,
        *,
        pictures: bool = False,
        events: bool = False,
        realtime: bool = False,
        reconnect: bool = False,
        record: Path | None = None,
        opener: Callable[[Path, Settings], Source] = open_source,
    ) -> None:
        self._opener, self._keep_events = opener, events
        self.settings, self.statistics = settings, Statistics()
        self._request, self._pictures, self._reconnect, self._record = (
            source,
            pictures,
            reconnect,
            record,
        )
        self.live = realtime or not isinstance(source, str | Path) or is_live(source)
        self._stop = threading.Event()
        self._feed: Feed | None = None
        self._results: Iterator[Result] | None = None
        self._is_used = False
        self._events: EventBranch | None = None
        self._frames: FrameDetector | None = None
        self._loop: LiveLoop | None = None

    def open(self) -> Self:
        """Open the source now, to learn its size or its faults before the first result."""
        if self._results is None:
            self._results = self._open_live() if self.live else self._open_replay()
        return self

    @property
    def info(self) -> StreamInfo:
        """What a sink needs to know of an open run."""
        size = oriented_size(self.source.size, self.settings)
        caption = "simulated" if self.source.simulated else ""
        return StreamInfo(size, caption, self.branches, self.source.metavision_zero_us)

    @property
    def latest_frame(self) -> Frame | None:
        """The last that a live source has sent, even if the frame branch is off."""
        return self._loop.latest_frame if self._loop else None

    def faults(self) -> list[str]:
        """What has been wrong with the events so far, such as jumps of their clock."""
        return self._events.surface.faults() if self._events else []

    def write_to(self, sinks: Sequence[Sink]) -> Iterator[Result]:
        """Give each result to the sinks, and then yield it.

        Damage after the first result raises nothing, so that the sinks can be closed in good order.
        It is in `source.damage`.
        """
        has_results = False
        try:
            for result in self:
                for sink in sinks:
                    sink.write(result)
                has_results = True
                yield result
        except DamagedInputError:
            if not has_results:
                raise

    def close(self) -> None:
        """Stop reading. Safe from any thread; the loop ends after what has been read already."""
        self._stop.set()
        if self._feed:
            self._feed.close()

    def __iter__(self) -> Iterator[Result]:
        if self._is_used:
            raise UsageError(
                "a run gives its results once; call detect again, or keep them in a list"
            )
        self._is_used = True
        try:
            yield from self.open()._results or ()
        finally:
            self.close()
        self.source.damage.raise_if_any()

    async def __aiter__(self) -> AsyncIterator[Result]:
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        loop, results = asyncio.get_running_loop(), iter(self)
        worker = ThreadPoolExecutor(1)

        def step() -> list[Result]:
            # A replay hands over a few at a time, as each change of thread costs about a window.
            batch = []
            try:
                for result in results:
                    batch.append(result)
                    if self.live or len(batch) == 32:
                        break
            except Exception as error:
                failures.append(error)
            return batch

        failures: list[Exception] = []
        try:
            while batch := await loop.run_in_executor(worker, step):
                for result in batch:
                    yield result
        finally:
            self._stop.set()
            worker.submit(results.close)  # type: ignore[attr-defined]
            threading.Thread(target=self.close).start()
            worker.shutdown(wait=False)
        if failures:
            raise failures[0]

    def _open_file(self) -> Span:
        return Span(self._opener(Path(str(self._request)), self.settings), self.settings)

    def _build_pipeline(self) -> Pipeline:
        source, settings = self.source, self.settings
        held = {"events": source.has_events, "frames": source.has_frames or bool(settings.video)}
        self.branches = tuple(b for b in held if held[b] and settings.branch in (b, "both"))
        if not self.branches:
            raise EventfaceError(f"{source.name}: it holds no {settings.branch}")
        if "events" in self.branches:
            self._events = EventBranch(source.size, settings, keep_events=self._keep_events)
        if "frames" in self.branches:  # Only now, as OpenCV takes longer than a short replay.
            from eventface.frames.detector import FrameDetector

            self._frames = FrameDetector(settings)
        return Pipeline(source.size, settings, self._events, pictures=self._pictures)

    def _open_replay(self) -> Iterator[Result]:
        source = self.source = self._open_file()
        settings, pipeline = self.settings, self._build_pipeline()
        frames, video = source.frames(), None
        if settings.video:
            from eventface.sources.footage import open_frames, paired_frames

            video = open_frames(settings.video, Settings())
            frames = paired_frames(video, source.size, source.first_us + settings.video_offset_us)
            frames = source.within(frames, frames_only=True)
        frames = (on_sensor(frame, source.size) for frame in frames)
        packets = self._counted(source.packets())
        windows = replay_windows(self._events, packets, self._frames, frames)
        return self._replay(pipeline.run(windows), video)

    def _counted(self, packets: Iterable[Events]) -> Iterator[Events]:
        for events in packets:
            self.statistics.events += events.t_us.size
            yield events

    def _replay(self, results: Iterator[Result], video: Source | None) -> Iterator[Result]:
        for result in results:
            yield result
            if self._stop.is_set():
                break
        self.source.damage.add(*self.faults())
        if video and video.damage:
            self.source.damage.add(str(video.damage))

    def _open_live(self) -> Iterator[Result]:
        from eventface.pipeline.live import LiveLoop, warm_up
        from eventface.sources.live.dv_feed import DvFeed, parse_address
        from eventface.sources.live.paced import PacedFeed

        request, wants_frames = self._request, self.settings.branch != "events"
        end_us = self.settings.end_us
        if isinstance(request, str) and is_live(request):
            # Once it is open, the stream does not wait.
            ports = parse_address(request).get("ports")
            warm_up(self.settings, frames=wants_frames and (ports is None or "frames" in ports))
            self._feed = DvFeed(
                request,
                self._stop,
                self.settings.window_us,
                reconnect=self._reconnect,
                patience_s=max((end_us or math.inf) / 1e6, FIRST_WAIT_S),
            )
        else:
            if isinstance(request, str | Path):
                file, end_us = self._open_file(), None  # It ends there by itself.
                request = PacedFeed(file, sample_kinds=file.sample_kinds if self._record else ())
            self._feed = request
            warm_up(self.settings, frames=wants_frames and self._feed.has_frames)
        self.source = self._feed
        try:
            pipeline = self._build_pipeline()
        except EventfaceError:
            self.close()
            raise
        self._loop = LiveLoop(
            self._feed,
            self._stop,
            self.statistics,
            self.settings,
            pipeline,
            self._events,
            self._frames,
        )
        return self._loop.run(self._record, end_us)
