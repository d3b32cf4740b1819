"""What a recording holds: the figures behind `eventface info`."""

from dataclasses import dataclass

import numpy as np

from eventface.core.clock import Timeline
from eventface.core.events import Size
from eventface.events.denoise import REVIEW_PERIOD_US
from eventface.events.surface import Surface
from eventface.sources import Source


@dataclass(frozen=True)
class SourceSummary:
    name: str
    simulated: bool
    streams: list[str]
    size: Size
    events: int
    on_share: float
    first_us: int | None
    seconds: float
    events_per_second: float
    noise_hz_per_pixel: float
    hot_pixels: int
    """Pixels that were hot for at least half of the time."""
    damage: list[str]


def summarise(source: Source) -> SourceSummary:
    surface = Surface(source.size, REVIEW_PERIOD_US)
    times_hot = np.zeros(source.size[::-1], np.int64)
    events = on = reviews = duration_us = 0
    noise_hz, first_us, timeline = 0.0, None, Timeline()

    def review() -> None:
        nonlocal reviews, noise_hz
        reviews += 1
        noise_hz += surface.denoiser.noise_hz
        times_hot[*surface.denoiser.hot_pixels.T] += 1

    for packet in source.packets():
        if not packet.t_us.size:
            continue
        first_us = int(packet.t_us[0]) if first_us is None else first_us
        duration_us = int(timeline.place_all(packet.t_us)[-1]) - first_us
        events, on = events + packet.t_us.size, on + int(np.count_nonzero(packet.on))
        for _ in surface.feed(packet):
            review()
    for _ in surface.flush():
        review()
    source.damage.add(*surface.faults())
    return SourceSummary(
        name=source.name,
        simulated=source.simulated,
        streams=source.streams,
        size=source.size,
        events=events,
        on_share=on / max(events, 1),
        first_us=first_us,
        seconds=duration_us / 1e6,
        events_per_second=events * 1e6 / duration_us if duration_us > 0 else 0.0,
        noise_hz_per_pixel=noise_hz / max(reviews, 1),
        hot_pixels=int(np.count_nonzero(2 * times_hot >= max(reviews, 1))),
        damage=source.damage.summary(),
    )
