"""Joins a source to the detector."""

import math
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Self

from eventface.core.errors import EventfaceError, UsageError
from eventface.core.events import Events
from eventface.core.orient import oriented_size
from eventface.core.results import Frame, Result, Statistics
from eventface.core.settings import Settings
from eventface.formats.outputs import check_outputs
from eventface.pipeline.branches import Branches
from eventface.sinks import StreamInfo
from eventface.sources import Origin, Source, is_live, open_source
from eventface.sources.live.feed import FIRST_WAIT_S, Feed
from eventface.sources.span import Span


def detect(
    source: str | Path,
    settings: Settings | None = None,
    *,
    pictures: bool = False,
    realtime: bool = False,
    reconnect: bool = False,
    record: str | Path | None = None,
    overwrite: bool = False,
) -> "Run":
    """Find and track faces: one result per window, with `for` or `async for`.

    `source` is a file, "camera", "camera:SERIAL" or "tcp://HOST:PORT". It is opened when the first
    result is asked for. If it is damaged, DamagedInputError comes after the last result.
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
        source, settings, pictures=pictures, realtime=realtime, reconnect=reconnect, record=record
    )


def crop(video: str | Path, settings: Settings | None = None, *, pictures: bool = False) -> "Run":
    """Steady face boxes in a video, a folder of pictures or an .aedat4: one result per frame."""
    from eventface.sources.footage import open_frames

    settings = (settings or Settings()).model_copy(update={"branch": "frames", "video": None})
    return Run(Path(video), settings, pictures=pictures, opener=open_frames)


class Run:
    """One pass over a source. Leaving its loop early, or `close`, releases the source."""

    source: Origin
    branches: Branches

    def __init__(
        self,
        source: str | Path | Feed,
        settings: Settings,
        *,
        pictures: bool = False,
        realtime: bool = False,
        reconnect: bool = False,
        record: Path | None = None,
        opener: Callable[[Path, Settings], Source] = open_source,
    ) -> None:
        self._opener = opener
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

    def open(self) -> Self:
        """Open the source now, to learn its size or its faults before the first result."""
        if self._results is None:
            self._results = self._open_live() if self.live else self._open_replay()
        return self

    @property
    def info(self) -> StreamInfo:
        size = oriented_size(self.source.size, self.settings)
        caption = "simulated" * self.source.simulated
        return StreamInfo(size, caption, tuple(self.branches.names), self.source.metavision_zero_us)

    @property
    def latest_frame(self) -> Frame | None:
        return self.branches.latest_frame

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

    def _open_replay(self) -> Iterator[Result]:
        source = self.source = self._open_file()
        settings = self.settings
        self.branches = Branches(source, settings, self.statistics, pictures=self._pictures)
        frames, video = source.frames(), None
        if settings.video:
            from eventface.sources.footage import open_frames, paired_frames

            video = open_frames(settings.video, Settings())
            frames = paired_frames(video, source.size, source.first_us + settings.video_offset_us)
            frames = source.within(frames, frames_only=True)
        return self._replay(source.packets(), frames, video)

    def _replay(
        self, packets: Iterator[Events], frames: Iterator[Frame], video: Source | None
    ) -> Iterator[Result]:
        for result in self.branches.replay(packets, frames):
            yield result
            if self._stop.is_set():
                break
        self.source.damage.add(*self.branches.faults())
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
            self.branches = Branches(
                self._feed, self.settings, self.statistics, pictures=self._pictures
            )
        except EventfaceError:
            self.close()
            raise
        loop = LiveLoop(self._feed, self._stop, self.statistics, self._record, end_us)
        return loop.run(self.branches)
