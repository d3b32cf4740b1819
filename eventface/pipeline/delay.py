"""Holding results back, so that what is learnt meanwhile can revise them."""

from collections import deque
from collections.abc import Iterable, Iterator

from eventface.core.detections import TrackState
from eventface.core.results import CONFIRMED_SCORE
from eventface.pipeline.window import Sighting, Window


class Delay:
    """A track that is confirmed within the delay counts as confirmed from its first sighting."""

    def __init__(self, delay_us: int) -> None:
        self._delay_us = delay_us
        self._held: deque[Window] = deque()

    def hold(self, window: Window) -> Iterable[Window]:
        """Take a window, and give those that have waited long enough."""
        if not self._delay_us:
            return (window,)
        self._held.append(window)
        return self.release(window.t_us)

    def release(self, now_us: int | None = None) -> Iterator[Window]:
        """Without a time, all of them."""
        held = self._held
        while held and (now_us is None or abs(now_us - held[0].t_us) >= self._delay_us):
            window = held.popleft()
            window.sightings = _revised(window.sightings)
            yield window


def _revised(sightings: list[Sighting]) -> list[Sighting]:
    revised = [
        sighting._replace(score=CONFIRMED_SCORE)
        if sighting.was_tentative and sighting.track.state is not TrackState.TENTATIVE
        else sighting
        for sighting in sightings
    ]
    # A newcomer that has since taken over a missing track's id stands in for it.
    by_score = sorted(revised, key=lambda sighting: sighting.score)
    return list({s.track.track_id or s.track: s for s in by_score}.values())
