"""The whole cascade: the scan proposes places, and the layers judge them."""

from functools import partial
from typing import Protocol

import numpy as np

from eventface.detection.boxes import boxes_of, iou_matrix, places_of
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
SCANS_PER_SECOND, SCANS_PER_SECOND_WHILE_TRACKING, SAVED_SCANS = 12.0, 4.0, 24.0
# The layers judge the fewest proposals on an empty budget and the most on a full one. Both are
# for 346x260 pixels; a larger sensor gets more, by its diagonal.
FEWEST_PROPOSALS, MOST_PROPOSALS, USUAL_DIAGONAL = 5, 40, 433
PROPOSALS_PER_SCAN = 30
"""Judging this many costs as much as a scan."""
# A proposal with these log-odds is judged again, at the box that the first look gave.
SECOND_LOOK = -2.0
ALREADY_KNOWN_IOU = 0.4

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

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        budget, rate = (
            self._budget,
            SCANS_PER_SECOND_WHILE_TRACKING if len(known) else SCANS_PER_SECOND,
        )
        budget.earn(rate * abs(surface.closed_us - self._earned_us) / 1e6)
        self._earned_us = surface.closed_us
        if budget.balance < 0:
            return NOTHING
        wealth = budget.balance / SAVED_SCANS
        most = round(
            self._spread * (FEWEST_PROPOSALS + wealth * (MOST_PROPOSALS - FEWEST_PROPOSALS))
        )
        active = surface.take_active_tiles()
        for box in known:
            clear_tiles(active, *box)
        places = self._scanner.propose(surface.planes, active, self._sizes, most + len(known))
        places = places[iou_matrix(boxes_of(places), known).max(1, initial=0) < ALREADY_KNOWN_IOU]
        budget.spend(
            self._scanner.cells_scanned / self._whole_scan
            + len(places) / PROPOSALS_PER_SCAN / self._spread
        )
        if not len(places):
            return NOTHING
        log_odds, boxes = self._judge(surface, places[:, :3].copy())
        promising = log_odds > SECOND_LOOK
        return self.check(surface, boxes[promising]) if promising.any() else NOTHING

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, places_of(boxes))


def _by_layers(layers: tuple[Layer, ...], surface: Surface, places: np.ndarray) -> Judged:
    return judge(layers, surface.planes, places)
