"""The whole cascade: the scan proposes places, and the layers judge them."""

import math
from typing import Protocol

import numpy as np

from eventface.detection.boxes import NO_BOXES, best_new, places_of
from eventface.detection.judge import Judge
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperJudge
from eventface.detection.scan import Scanner, best_places
from eventface.detection.schedule import Schedule
from eventface.events.arrays import Size
from eventface.events.features import PATCH, SCREEN_PATCH
from eventface.events.surface import Surface

# The screen sees the fewest proposals on an empty budget and the most on a full one, and passes a
# few on. These are for 346x260 pixels; a larger sensor gets more, by its diagonal.
FEWEST_PROPOSALS, MOST_PROPOSALS, MOST_JUDGED, USUAL_DIAGONAL = 6, 32, 4, 433
# A place with these log-odds gets its next look, at the box that the last one gave.
FEWEST_JUDGED, SWEEP_WORTH = 1, -1.0
PROMISING = WORTH_JUDGING = -2.0
# What a look by the screen and by the last stage costs, in cells scanned.
SCREEN_CELLS, LAST_STAGE_CELLS = 170, 1000

Judged = tuple[np.ndarray, np.ndarray]
"""Log-odds, and boxes."""
NOTHING: Judged = (np.empty(0), NO_BOXES)


class Finder(Protocol):
    """What the tracker needs from a detector."""

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        """Look for faces other than those in the `known` boxes, if it is time to."""

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        """Judge each box, and correct it."""


class CascadeFinder:
    def __init__(self, model: Model, size: Size, min_face: float) -> None:
        stage = model.last_stage
        self._judge = PaperJudge(stage) if isinstance(stage, PaperFilters) else Judge(stage, PATCH)
        self._scanner = Scanner(model.cascade)
        self._screen = Judge(model.screen, SCREEN_PATCH)
        self._schedule = Schedule(size, min_face)
        self._spread = max(math.hypot(*size) / USUAL_DIAGONAL, 1)

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        schedule, found = self._schedule, []
        for sizes, tiles in schedule.turns(surface, known):
            places, cells = self._scanner.scan(surface.pyramid, tiles, sizes)
            schedule.charge(cells)
            found += places
        if not found:
            return NOTHING
        most = FEWEST_PROPOSALS + schedule.wealth * (MOST_PROPOSALS - FEWEST_PROPOSALS)
        boxes = self._screened(
            surface, best_places(found, round(most * self._spread), known), known
        )
        for _ in range(2):
            if not len(boxes):
                return NOTHING
            schedule.charge(LAST_STAGE_CELLS * len(boxes))
            log_odds, corrected = self.check(surface, boxes)
            boxes = corrected[log_odds > PROMISING]
        return log_odds, corrected

    def _screened(self, surface: Surface, places: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The corrected boxes of the few places that are worth the last stage's time."""
        if not len(places):
            return NO_BOXES
        self._schedule.charge(SCREEN_CELLS * len(places))
        log_odds, boxes = self._screen(surface, places)
        wealth = self._schedule.wealth
        most = round((FEWEST_JUDGED + wealth * (MOST_JUDGED - FEWEST_JUDGED)) * self._spread)
        lowest = WORTH_JUDGING if wealth else SWEEP_WORTH
        return boxes[best_new(boxes, log_odds, lowest, most, known)]

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, places_of(boxes))
