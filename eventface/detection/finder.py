"""The whole cascade: the scan proposes places, and the layers judge them."""

from functools import partial
from typing import Protocol

import numpy as np

from eventface.detection.boxes import places_of
from eventface.detection.budget import Budget
from eventface.detection.layers import Layer, judge
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperJudge
from eventface.detection.scan import Scanner, cells_to_scan, face_sizes
from eventface.events.arrays import Size
from eventface.events.regions import clear_tiles
from eventface.events.surface import Surface

# Work is counted in scans of the whole sensor. This many are earned each second, without and with
# a face in view, and this many can be saved up.
SCANS_PER_SECOND, SCANS_PER_SECOND_WHILE_TRACKING, SAVED_SCANS = 5.0, 2.0, 28.0
# Tiles that turn busy after so long may show a newcomer. All of them would earn this many scans.
NOVEL_AFTER_US, NOVELTY_SCANS, BUSY_TILE_HZ = 1_000_000, 65.0, 500
# The layers judge the fewest proposals on an empty budget and the most on a full one. Both are
# for 346x260 pixels; a larger sensor gets more, by its diagonal.
FEWEST_PROPOSALS, MOST_PROPOSALS, USUAL_DIAGONAL = 2, 32, 433
PROPOSALS_PER_SCAN = 24
"""Judging this many costs as much as a scan."""
# A proposal with these log-odds is judged again, at the box that the first look gave.
SECOND_LOOK = -2.0
# Short of this balance, the scales take turns in these shares, so that no window waits for all.
WHOLE_SCAN_BALANCE = 1.0
SCALE_SHARES = (slice(1), slice(1, 3), slice(3, None))

Judged = tuple[np.ndarray, np.ndarray]
"""Log-odds, and boxes."""
NOTHING: Judged = (np.empty(0), np.empty((0, 4)))


class Finder(Protocol):
    """What the tracker needs from a detector."""

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        """Look for faces other than those in the `known` boxes, if it is time to."""

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        """Judge each box, and correct it."""


class CascadeFinder:
    def __init__(self, model: Model, size: Size, min_face: float) -> None:
        stage = model.last_stage
        self._judge = (
            PaperJudge(stage) if isinstance(stage, PaperFilters) else partial(_by_layers, stage)
        )
        self._scanner = Scanner(model.cascade)
        self._sizes = face_sizes(size, min_face)
        self._spread = max(float(np.hypot(*size)) / USUAL_DIAGONAL, 1)
        self._whole_scan = sum(cells_to_scan(size, face) for face in self._sizes) or 1
        self._budget, self._earned_us = Budget(SAVED_SCANS), 0
        self._shares = [share for part in SCALE_SHARES if (share := self._sizes[part])]
        self._unscanned: list[np.ndarray] = []
        self._busy_us: np.ndarray | None = None
        self._turn = 0

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        budget = self._budget
        rate = SCANS_PER_SECOND_WHILE_TRACKING if len(known) else SCANS_PER_SECOND
        budget.earn(rate * abs(surface.closed_us - self._earned_us) / 1e6)
        self._earned_us = surface.closed_us
        active = surface.take_active_tiles()
        budget.earn(NOVELTY_SCANS * self._novel_share(surface))
        self._unscanned = [
            tiles | active for tiles in self._unscanned or [active] * len(self._shares)
        ]
        if budget.balance < 0 or not self._shares:
            return NOTHING
        sizes, active = self._next_share()
        for box in known:
            clear_tiles(active, *box)
        wealth = budget.balance / SAVED_SCANS
        most = self._spread * (FEWEST_PROPOSALS + wealth * (MOST_PROPOSALS - FEWEST_PROPOSALS))
        places = self._scanner.propose(surface.planes, active, sizes, round(most), known)
        judging = len(places) / PROPOSALS_PER_SCAN / self._spread
        budget.spend(self._scanner.cells_scanned / self._whole_scan + judging)
        if not len(places):
            return NOTHING
        log_odds, boxes = self._judge(surface, places[:, :3].copy())
        promising = log_odds > SECOND_LOOK
        return self.check(surface, boxes[promising]) if promising.any() else NOTHING

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, places_of(boxes))

    def _novel_share(self, surface: Surface) -> float:
        busy = surface.activity >= BUSY_TILE_HZ * surface.window_us / 1e6
        if self._busy_us is None:
            self._busy_us = np.full(busy.shape, surface.closed_us)
        novel = np.count_nonzero(np.abs(surface.closed_us - self._busy_us[busy]) > NOVEL_AFTER_US)
        self._busy_us[busy] = surface.closed_us
        return novel / busy.size

    def _next_share(self) -> tuple[list[float], np.ndarray]:
        """The sizes to scan now, and the tiles that have changed since they were last scanned."""
        self._turn = (self._turn + 1) % len(self._shares)
        if self._budget.balance >= WHOLE_SCAN_BALANCE:
            tiles, self._unscanned = np.any(self._unscanned, axis=0), []
            return self._sizes, tiles
        tiles = self._unscanned[self._turn]
        self._unscanned[self._turn] = np.zeros_like(tiles)
        return self._shares[self._turn], tiles


def _by_layers(layers: tuple[Layer, ...], surface: Surface, places: np.ndarray) -> Judged:
    return judge(layers, surface.planes, places)
