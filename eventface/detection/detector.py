"""The event detector: boosted correlation filters propose, and two small CNNs sift and decide."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from eventface.compute.boxes import (
    CENTRED_IOU,
    NMS_IOU,
    SMALLEST_SHARE,
    boxes_of,
    candidates_of,
    distinct,
    iou,
    non_max_suppression,
)
from eventface.compute.calibration import PROMISING_LOG_ODDS
from eventface.compute.jit import kernel
from eventface.core.detections import NO_BOXES, Detection, Detections, Target
from eventface.core.events import Size
from eventface.detection import schedule
from eventface.detection.model import Model
from eventface.detection.paper import PaperFilters, PaperVerifier
from eventface.detection.scan import Scanner, best_candidates
from eventface.detection.verify import MirroredVerifier, Verified, Verifier
from eventface.events.patches import STAGE2_PATCH
from eventface.events.surface import Surface

CANDIDATES, FEWEST_CANDIDATES = 64, 4
"""How many stage 2 sees on a full budget, and in a sweep. It passes on one in eight, or one."""
PASSING_LOGIT = -1.5
"""What a candidate needs of stage 2."""
# Measured: the time that each stage takes for a candidate, in cells scanned.
_STAGE2_CELLS, _STAGE3_CELLS = 200, 1800
_NOTHING = Detections("events")


class SurfaceDetector(Protocol):
    """What the pipeline needs from a detector of faces on the event surface."""

    def verify(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        """Look again at those of the tracks whose turn it is."""

    def scan(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        """Look for other faces, if it is time to."""


class CascadeDetector:
    def __init__(self, model: Model, size: Size, min_face: float) -> None:
        self._scanner, self._stage2 = Scanner(model.cascade), Verifier(model.stage2, STAGE2_PATCH)
        self._stage3, self._embed = stage3_of(model), model.embedding
        self._calibration, self._min_face = model.calibration, min_face
        self._promising_logit = model.calibration.logit_for(PROMISING_LOG_ODDS)
        self._schedule = schedule.Schedule(size, min_face)
        self._spread = max(math.hypot(*size) / math.hypot(*schedule.DAVIS346), 1)

    def verify(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        due = [target for target in targets if schedule.is_due(target)]
        if not due:
            return _NOTHING
        verified = self._verify_centred(surface, np.array([target.box for target in due]))
        return Detections("events", self._distinct(verified), due)

    def scan(self, surface: Surface, targets: Sequence[Target]) -> Detections:
        if not self._schedule.is_time(surface):
            return _NOTHING
        known, found = schedule.known_boxes(targets), []
        for sizes, tiles in self._schedule.jobs(surface, known):
            candidates, cells = self._scanner.scan(surface.fading, tiles, sizes)
            self._schedule.charge(cells)
            found += candidates
        boxes = self._sift(surface, found, known) if found else NO_BOXES
        if len(boxes):
            self._schedule.charge(_STAGE3_CELLS * len(boxes))
            logits, boxes, _ = self._stage3(surface, candidates_of(boxes))
            boxes = boxes[logits > self._promising_logit]
        if not len(boxes):
            return _NOTHING
        self._schedule.charge(_STAGE3_CELLS * len(boxes))
        return Detections("events", self._distinct(self._verify_centred(surface, boxes)))

    def _verify_centred(self, surface: Surface, boxes: np.ndarray) -> Verified:
        """A face that lies off the middle of its patch looks unlike itself."""
        verified = self._stage3(surface, candidates_of(boxes))
        again = _off_centre(boxes, verified.boxes, verified.logits, self._promising_logit)
        if len(again):
            better = self._stage3(surface, candidates_of(verified.boxes[again]))
            for known, revised in zip(verified, better, strict=True):
                if known is not None:
                    known[again] = revised
        return verified

    def _sift(self, surface: Surface, found: list[np.ndarray], known: np.ndarray) -> np.ndarray:
        """The corrected boxes of the few candidates that are worth stage 3's time."""
        count = max(CANDIDATES * self._schedule.budget_fraction, FEWEST_CANDIDATES)
        most = round(max(count / math.sqrt(CANDIDATES), 1) * self._spread)
        candidates = best_candidates(found, round(count * self._spread), known)
        if not len(candidates):
            return NO_BOXES
        self._schedule.charge(_STAGE2_CELLS * len(candidates))
        logits, boxes, _ = self._stage2(surface, candidates)
        return boxes[non_max_suppression(boxes, logits, PASSING_LOGIT, most, known, NMS_IOU)]

    def _distinct(self, verified: Verified) -> list[Detection]:
        """Two candidates, or two tracks, may have been led to one face."""
        logits, boxes, hidden_maps = verified
        return [
            Detection(
                "events",
                tuple(boxes[i].tolist()),
                self._calibration(float(logits[i])),
                self._embed(hidden_maps[i]) if self._embed and hidden_maps is not None else None,
            )
            for i in distinct(boxes, logits)
            if boxes[i, 3] >= SMALLEST_SHARE * self._min_face
        ]


def together(verified: Detections, scanned: Detections) -> Detections:
    """Two looks at one surface are one measurement. A face that both found has the better score."""
    if not (scanned.found or scanned.sought):
        return verified
    found = [*verified.found, *scanned.found]
    if verified.found and scanned.found:
        boxes = np.array([detection.box for detection in found], float)
        log_odds = np.array([detection.log_odds for detection in found], float)
        found = [found[i] for i in distinct(boxes, log_odds)]
    return Detections("events", found, [*verified.sought, *scanned.sought])


@kernel
def _off_centre(
    before: np.ndarray, after: np.ndarray, logits: np.ndarray, lowest: float
) -> np.ndarray:
    old, new = boxes_of(candidates_of(before)), boxes_of(candidates_of(after))
    overlaps = np.array([iou(old[i], new[i]) for i in range(len(old))])
    return np.flatnonzero((logits > lowest) & (overlaps < CENTRED_IOU))


def stage3_of(model: Model) -> Verifier | PaperVerifier:
    if isinstance(model.stage3, PaperFilters):
        return PaperVerifier(model.stage3)
    return MirroredVerifier(model.stage3, model.calibration)
