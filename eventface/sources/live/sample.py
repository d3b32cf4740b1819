"""The first moments of a live source, as a source that ends."""

import threading

from eventface.core.events import Events, join
from eventface.sources.in_memory import MemorySource
from eventface.sources.live.dv_feed import DvFeed

SAMPLE_S = 1.0


def sample(source: str) -> MemorySource:
    stop = threading.Event()
    feed = DvFeed(source, stop, int(SAMPLE_S * 1e6))

    def end() -> None:
        stop.set()
        feed.close()

    timer = threading.Timer(SAMPLE_S, end)
    timer.start()
    try:
        taken = MemorySource(
            source,
            feed.size,
            join(part for _, part in feed.arrivals(stop) if isinstance(part, Events)),
        )
    finally:
        timer.cancel()
        end()
    taken.streams, taken.simulated, taken.damage = feed.streams, feed.simulated, feed.damage
    return taken
