"""When to scan, where and at which sizes. It goes by the stream's clock, so replays are alike.

A slow sweep goes over whatever has changed. Beyond it, scans are *eager* while no face is tracked,
and when tiles wake away from the tracked ones, for as long as a budget lasts.
"""

from collections.abc import Iterator

import numpy as np

from eventface.core.events import Size
from eventface.detection.attention import LONG_AGO_US, Tiles
from eventface.detection.scan import cells_to_scan, face_sizes
from eventface.events.counts import tile_grid
from eventface.events.surface import Surface

# The sizes take turns in these shares, of about equal work, so that no window waits for all.
SCALE_SHARES = (slice(1), slice(1, 2), slice(2, 4), slice(4, None))
SWEEP_TURN_US = 120_000
# Work is counted in scans of the whole sensor, or of a DAVIS346 if that is more. This many are
# earned each second, without and with a face in view, and this many can be saved up.
SCANS_PER_SECOND, SCANS_PER_SECOND_WHILE_TRACKING, SAVED_SCANS = 4.0, 1.0, 56.0
FEWEST_CELLS_PER_SCAN = 24_000
# An eager window takes no further turn after this much work, without and with a face in view.
WINDOW_SCANS, WINDOW_SCANS_WHILE_TRACKING = 2.0, 0.1
# If all tiles woke, they would be worth this many scans. No more than the last are kept in mind.
NOVELTY_SCANS, MOST_INTEREST = 65.0, 28.0

Turn = tuple[list[float], np.ndarray]
"""Sizes, and the tiles that have changed since those were last scanned there."""


class Schedule:
    def __init__(self, size: Size, min_face: float) -> None:
        sizes = face_sizes(size, min_face)
        self._shares = [share for part in SCALE_SHARES if (share := sizes[part])]
        self._cells = max(sum(cells_to_scan(size, face) for face in sizes), FEWEST_CELLS_PER_SCAN)
        self._tiles = Tiles(tile_grid(size))
        self._budget, self._interest, self._is_eager = SAVED_SCANS, 0.0, False
        self._now_us = self._swept_us = LONG_AGO_US
        self._sweep = self._turn = 0

    @property
    def wealth(self) -> float:
        """From 0 to 1: how thorough this window's search can afford to be."""
        return max(self._budget, 0) / SAVED_SCANS * self._is_eager

    def turns(self, surface: Surface, known: np.ndarray) -> Iterator[Turn]:
        """What to scan in this window. Each turn is to be charged before the next is taken."""
        is_tracking, self._is_eager = len(known) > 0, False
        self._earn(surface, known)
        if self._shares and abs(self._now_us - self._swept_us) >= SWEEP_TURN_US:
            self._swept_us, self._sweep = self._now_us, (self._sweep + 1) % len(self._shares)
            if (tiles := self._tiles.take(self._sweep, known, eagerly=False)) is not None:
                yield self._shares[self._sweep], tiles
                if is_tracking:
                    return
        self._is_eager = self._budget > 0 and (self._interest > 0 or not is_tracking)
        most = WINDOW_SCANS_WHILE_TRACKING if is_tracking else WINDOW_SCANS
        floor = max(self._budget - most, 0)
        for _ in self._shares if self._is_eager else ():
            self._turn = (self._turn + 1) % len(self._shares)
            if (tiles := self._tiles.take(self._turn, known, eagerly=True)) is not None:
                yield self._shares[self._turn], tiles
                if self._budget < floor:
                    return

    def charge(self, cells: float) -> None:
        """For work that takes as long as scanning this many cells. The sweep is free."""
        if self._is_eager:
            self._budget -= cells / self._cells
            self._interest -= cells / self._cells * (self._interest > 0)

    def _earn(self, surface: Surface, known: np.ndarray) -> None:
        seconds, self._now_us = abs(surface.closed_us - self._now_us) / 1e6, surface.closed_us
        rate = SCANS_PER_SECOND_WHILE_TRACKING if len(known) else SCANS_PER_SECOND
        self._budget = min(self._budget + rate * seconds, SAVED_SCANS)
        woken = self._tiles.watch(surface, known)
        self._interest = min(self._interest + NOVELTY_SCANS * woken, MOST_INTEREST)
