"""The whole cascade: the scan proposes places, the screen sifts them, and the last stage judges."""

import math
from typing import Protocol

import numpy as np

from eventface.compute.boxes import NO_BOXES, SAME_PLACE_IOU, best_new, places_of
from eventface.core.events import Size
from eventface.detection.judge import Judge, LastStage
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperJudge
from eventface.detection.scan import Scanner, best_places
from eventface.detection.schedule import Schedule
from eventface.events.patches import SCREEN_PATCH
from eventface.events.surface import Surface

# The screen sees so many proposals, and passes on so many: in a sweep, and on a full budget. A
# sensor larger than 346x260 gets more, by its diagonal.
PROPOSALS, PASSED_ON, USUAL_DIAGONAL = (4, 64), (1, 8), 433
# The log-odds that it takes to pass the screen.
PASS_IN_SWEEP, PASS_WHEN_EAGER = 0.0, -3.0
# A place with these log-odds is judged again, at the box that the first look gave.
SECOND_LOOK = -3.0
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
        self._scanner, self._screen = Scanner(model.cascade), Judge(model.screen, SCREEN_PATCH)
        self._judge = PaperJudge(stage) if isinstance(stage, PaperFilters) else LastStage(stage)
        self._schedule = Schedule(size, min_face)
        self._spread = max(math.hypot(*size) / USUAL_DIAGONAL, 1)

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        found = []
        for sizes, tiles in self._schedule.turns(surface, known):
            places, cells = self._scanner.scan(surface.pyramid, tiles, sizes)
            self._schedule.charge(cells)
            found += places
        boxes = self._screened(surface, found, known) if found else NO_BOXES
        for _ in range(2):
            if not len(boxes):
                return NOTHING
            self._schedule.charge(LAST_STAGE_CELLS * len(boxes))
            log_odds, corrected = self.check(surface, boxes)
            boxes = corrected[log_odds > SECOND_LOOK]
        return log_odds, corrected

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, places_of(boxes))

    def _screened(self, surface: Surface, found: list[np.ndarray], known: np.ndarray) -> np.ndarray:
        """The corrected boxes of the few places that are worth the last stage's time."""
        wealth = self._schedule.wealth
        proposals, passed_on = (
            round((fewest + wealth * (most - fewest)) * self._spread)
            for fewest, most in (PROPOSALS, PASSED_ON)
        )
        places = best_places(found, proposals, known)
        if not len(places):
            return NO_BOXES
        self._schedule.charge(SCREEN_CELLS * len(places))
        log_odds, boxes = self._screen(surface, places)
        lowest = PASS_WHEN_EAGER if wealth else PASS_IN_SWEEP
        return boxes[best_new(boxes, log_odds, lowest, passed_on, known, SAME_PLACE_IOU)]
