"""When to verify a track, and when to scan where. It goes by the stream's clock, so replays agree.

A slow sweep goes over whatever has changed. Beyond it, *priority scans* run while no face is
tracked, and for novelty away from the tracked ones, for as long as a budget lasts.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from eventface.core.detections import NO_BOXES, Target, TrackState
from eventface.core.events import Size
from eventface.core.settings import Settings
from eventface.detection.attention import LONG_AGO_US, Tiles
from eventface.detection.scan import cells_to_scan, face_sizes
from eventface.events.counts import tile_grid
from eventface.events.surface import Surface

SCAN_US = 20_000
"""The shortest time between scans, and between verifications of a track in doubt."""
VERIFY_US = 80_000
"""The time between verifications of any other."""
FEWEST_EVENTS = 10
"""A track is left where it is until its box has had this many."""
SWEEP_US = 140_000
"""The sweep takes the next scale group this often."""
SCANS_PER_SECOND = 4.0
"""What the budget earns, in scans of the whole sensor, or of a DAVIS346 if that is more."""
SCANS_PER_SECOND_WHILE_TRACKING = 1.0
SAVED_SCANS = 56.0
"""The most that the budget holds, and what the novelty of all tiles waking would be worth."""
DAVIS346 = (346, 260)

# A size costs 0.63 of the one before, so these groups are about equal work.
_SCALE_GROUPS = (slice(1), slice(1, 2), slice(2, 4), slice(4, None))

ScanJob = tuple[list[float], np.ndarray]
"""Sizes, and the tiles that have changed since those were last scanned there."""


def has_moved(target: Target) -> bool:
    _, _, w, h = target.box
    return target.existence.unmeasured_events * w * h >= FEWEST_EVENTS


def is_due(target: Target) -> bool:
    """A track is verified often while that may change its state."""
    waited = target.existence
    if target.state is TrackState.CONFIRMED:
        period_us = SCAN_US if target.is_missing or target.is_contested else VERIFY_US
    elif target.state is TrackState.TENTATIVE or waited.unseen_us <= waited.unmeasured_us:
        period_us = SCAN_US  # It is new, or its last look was a hit and it is coming back.
    else:  # The longer it is hidden, the more it is left to the scan.
        period_us = max(math.isqrt(SCAN_US * waited.unseen_us), VERIFY_US)
    return waited.unmeasured_us >= period_us and has_moved(target)


def known_boxes(targets: Sequence[Target]) -> np.ndarray:
    """The faces that a scan can leave out."""
    boxes = [t.box for t in targets if t.state is TrackState.CONFIRMED and not t.is_missing]
    return np.array(boxes) if boxes else NO_BOXES


class Schedule:
    def __init__(self, size: Size, min_face: float) -> None:
        sizes = face_sizes(size, min_face)
        self._groups = [group for part in _SCALE_GROUPS if (group := sizes[part])]
        self._cells = max(
            sum(cells_to_scan(size, face) for face in sizes),
            sum(
                cells_to_scan(DAVIS346, face) for face in face_sizes(DAVIS346, Settings().min_face)
            ),
        )
        self._tiles = Tiles(tile_grid(size))
        self._budget, self._novelty, self._has_priority = SAVED_SCANS, 0.0, False
        self._now_us = self._swept_us = LONG_AGO_US
        self._sweep = self._turn = 0

    @property
    def budget_fraction(self) -> float:
        """From 0 to 1: how thorough this window's search can afford to be."""
        return max(self._budget, 0) / SAVED_SCANS if self._has_priority else 0.0

    def is_time(self, surface: Surface) -> bool:
        return abs(surface.closed_us - self._now_us) >= SCAN_US

    def jobs(self, surface: Surface, known: np.ndarray) -> Iterator[ScanJob]:
        """What to scan in this window. Each job is to be charged before the next is taken."""
        is_tracking, self._has_priority = len(known) > 0, False
        self._earn(surface, known)
        if self._groups and abs(self._now_us - self._swept_us) >= SWEEP_US:
            self._swept_us, self._sweep = self._now_us, (self._sweep + 1) % len(self._groups)
            if (tiles := self._tiles.take(self._sweep, known, priority=False)) is not None:
                yield self._groups[self._sweep], tiles
                if is_tracking:
                    return
        self._has_priority = self._budget > 0 and (self._novelty > 0 or not is_tracking)
        for _ in self._groups if self._has_priority else ():
            self._turn = (self._turn + 1) % len(self._groups)
            if (tiles := self._tiles.take(self._turn, known, priority=True)) is not None:
                yield self._groups[self._turn], tiles
                if is_tracking or self._budget <= 0:
                    return

    def charge(self, cells: float) -> None:
        """For work that takes as long as scanning this many cells. The sweep is free."""
        if self._has_priority:
            self._budget -= cells / self._cells
            if self._novelty > 0:
                self._novelty -= cells / self._cells

    def _earn(self, surface: Surface, known: np.ndarray) -> None:
        seconds, self._now_us = abs(surface.closed_us - self._now_us) / 1e6, surface.closed_us
        rate = SCANS_PER_SECOND_WHILE_TRACKING if len(known) else SCANS_PER_SECOND
        self._budget = min(self._budget + rate * seconds, SAVED_SCANS)
        woken = self._tiles.watch(surface, known)
        self._novelty = min(self._novelty + SAVED_SCANS * woken, self._budget)
