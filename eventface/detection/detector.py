"""The whole cascade: the scan proposes candidates, the screen sifts them, and the last stage judges."""

import math
from typing import Protocol

import numpy as np

from eventface.compute.boxes import NMS_IOU, NO_BOXES, candidates_of, non_max_suppression
from eventface.core.events import Size
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperVerifier
from eventface.detection.scan import Scanner, best_candidates
from eventface.detection.schedule import Schedule
from eventface.detection.verify import MirroredVerifier, Verifier
from eventface.events.patches import STAGE2_PATCH
from eventface.events.surface import Surface

# The screen sees so many proposals, and passes on so many: in a sweep, and on a full budget. A
# sensor larger than 346x260 gets more, by its diagonal.
PROPOSALS, PASSED_ON, USUAL_DIAGONAL = (4, 64), (1, 8), 433
# The log-odds that it takes to pass the screen.
PASS_IN_SWEEP, PASS_WHEN_EAGER = 0.0, -3.0
# A candidate with these log-odds is judged again, at the box that the first look gave.
SECOND_LOOK = -3.0
# What a look by the screen and by the last stage costs, in cells scanned.
STAGE2_CELLS, LAST_STAGE_CELLS = 170, 1000

Judged = tuple[np.ndarray, np.ndarray]
"""Log-odds, and boxes."""
NOTHING: Judged = (np.empty(0), NO_BOXES)


class Finder(Protocol):
    """What the tracker needs from a detector."""

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        """Look for faces other than those in the `known` boxes, if it is time to."""

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        """Judge each box, and correct it."""


class CascadeDetector:
    def __init__(self, model: Model, size: Size, min_face: float) -> None:
        stage = model.stage3
        self._scanner, self._stage2 = Scanner(model.cascade), Verifier(model.stage2, STAGE2_PATCH)
        self._judge = (
            PaperVerifier(stage) if isinstance(stage, PaperFilters) else MirroredVerifier(stage)
        )
        self._schedule = Schedule(size, min_face)
        self._spread = max(math.hypot(*size) / USUAL_DIAGONAL, 1)

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        found = []
        for sizes, tiles in self._schedule.turns(surface, known):
            candidates, cells = self._scanner.scan(surface.fading, tiles, sizes)
            self._schedule.charge(cells)
            found += candidates
        boxes = self._screened(surface, found, known) if found else NO_BOXES
        for _ in range(2):
            if not len(boxes):
                return NOTHING
            self._schedule.charge(LAST_STAGE_CELLS * len(boxes))
            log_odds, corrected = self.check(surface, boxes)
            boxes = corrected[log_odds > SECOND_LOOK]
        return log_odds, corrected

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, candidates_of(boxes))

    def _screened(self, surface: Surface, found: list[np.ndarray], known: np.ndarray) -> np.ndarray:
        """The corrected boxes of the few candidates that are worth the last stage's time."""
        wealth = self._schedule.wealth
        proposals, passed_on = (
            round((fewest + wealth * (most - fewest)) * self._spread)
            for fewest, most in (PROPOSALS, PASSED_ON)
        )
        candidates = best_candidates(found, proposals, known)
        if not len(candidates):
            return NO_BOXES
        self._schedule.charge(STAGE2_CELLS * len(candidates))
        log_odds, boxes = self._stage2(surface, candidates)
        lowest = PASS_WHEN_EAGER if wealth else PASS_IN_SWEEP
        return boxes[non_max_suppression(boxes, log_odds, lowest, passed_on, known, NMS_IOU)]
