"""Joins a source to a detector."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from eventface.detector import Detector
from eventface.errors import DamagedInputError
from eventface.events.arrays import Events, select
from eventface.results import Result
from eventface.settings import Settings
from eventface.sources import Source, open_source
from eventface.sources.damage import DamageLog


def detect(
    source: str | Path, settings: Settings | None = None, *, pictures: bool = False
) -> "Detection":
    """Find and track the faces in a recording: one result per window, with `for` or `async for`.

    If the recording is damaged, DamagedInputError comes after the last result that it allows.
    """
    settings = settings or Settings()
    return Detection(open_source(source, settings), settings, pictures=pictures)


class Detection:
    """One pass over a source."""

    def __init__(self, source: Source, settings: Settings, *, pictures: bool = False) -> None:
        self.source = source
        self.detector = Detector(source.size, settings, pictures=pictures)
        self.events_read = 0
        self._results = self._run(settings)

    def __iter__(self) -> Iterator[Result]:
        return self._results

    async def __aiter__(self) -> AsyncIterator[Result]:
        import asyncio

        while result := await asyncio.to_thread(next, self._results, None):
            yield result

    def _run(self, settings: Settings) -> Iterator[Result]:
        damage = DamageLog(self.source.name)
        try:
            for events in _within_span(self.source.packets(), settings):
                self.events_read += events.t_us.size
                yield from self.detector.feed(events)
        except DamagedInputError as error:
            damage.add(str(error).removeprefix(f"{self.source.name}: "))
        yield from self.detector.flush()
        for fault in self.detector.surface.faults():
            damage.add(fault)
        damage.raise_if_any()


def _within_span(packets: Iterator[Events], settings: Settings) -> Iterator[Events]:
    """The events from `start_us` to `end_us`, counted from the first."""
    first_us = None
    for events in packets:
        if (not settings.start_us and settings.end_us is None) or not events.t_us.size:
            yield events
            continue
        first_us = int(events.t_us[0]) if first_us is None else first_us
        elapsed_us = events.t_us - first_us
        wanted = elapsed_us >= settings.start_us
        if settings.end_us is not None:
            if elapsed_us.min() >= settings.end_us:
                return
            wanted &= elapsed_us < settings.end_us
        yield select(events, wanted)
