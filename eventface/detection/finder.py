"""The whole cascade: the scan proposes places, and the layers judge them."""

from functools import partial
from typing import Protocol

import numpy as np

from eventface.detection.boxes import boxes_of, iou_matrix, places_of
from eventface.detection.layers import Layer, judge
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperJudge
from eventface.detection.scan import Scanner, face_sizes
from eventface.events.arrays import Size
from eventface.events.surface import Surface

# Proposals judged in a scan of 346x260 pixels. A larger sensor gets more, by its diagonal.
PROPOSALS, PROPOSALS_DIAGONAL = 8, 433
# A proposal with these log-odds is judged again, at the box that the first look gave.
SECOND_LOOK = -3.0
ALREADY_KNOWN_IOU = 0.4

Judged = tuple[np.ndarray, np.ndarray]
"""Log-odds, and boxes."""


class Finder(Protocol):
    """What the tracker needs from a detector."""

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        """Look for faces other than those in the `known` boxes."""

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
        self._most = round(PROPOSALS * max(np.hypot(*size) / PROPOSALS_DIAGONAL, 1))

    def search(self, surface: Surface, known: np.ndarray) -> Judged:
        active = surface.take_active_tiles()
        places = self._scanner.propose(surface.planes, active, self._sizes, self._most + len(known))
        places = places[iou_matrix(boxes_of(places), known).max(1, initial=0) < ALREADY_KNOWN_IOU]
        if not len(places):
            return np.empty(0), np.empty((0, 4))
        log_odds, boxes = self._judge(surface, places[:, :3].copy())
        return self.check(surface, boxes[log_odds > SECOND_LOOK])

    def check(self, surface: Surface, boxes: np.ndarray) -> Judged:
        return self._judge(surface, places_of(boxes))


def _by_layers(layers: tuple[Layer, ...], surface: Surface, places: np.ndarray) -> Judged:
    return judge(layers, surface.planes, places)
