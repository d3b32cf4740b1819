"""Choosing candidates in snapshots to learn from."""

import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np

from eventface.compute.boxes import boxes_of, candidates_of, iou_matrix
from eventface.detection.cascade import Cascade
from eventface.detection.scan import SCALE_STEP, Scanner, best_candidates, face_sizes
from eventface.events.counts import TILE
from eventface.events.decay import UNSIGNED, FadingSurface

# A candidate that overlaps a face less than this is background. Between the two, it is neither.
BACKGROUND_IOU, FACE_IOU = 0.27, 0.45
SMALLEST_CANDIDATE = 27


class Example(Protocol):
    """A labelled surface or picture."""

    @property
    def faces(self) -> np.ndarray: ...

    @property
    def unclear(self) -> np.ndarray: ...

    @property
    def shape(self) -> tuple[int, ...]: ...


def overlap_with(candidates: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each candidate's best IoU with the candidates of these boxes."""
    return iou_matrix(boxes_of(candidates), boxes_of(candidates_of(boxes))).max(1, initial=0)


def is_background(candidates: np.ndarray, snapshot: Example) -> np.ndarray:
    return overlap_with(candidates, np.vstack([snapshot.faces, snapshot.unclear])) < BACKGROUND_IOU


def jitter(
    candidates: np.ndarray,
    shift: float | np.ndarray,
    zoom: float | np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move by about `shift` times the size, and scale by about exp(`zoom`)."""
    moved = candidates[:, :2] + rng.normal(0, shift, (len(candidates), 2)) * candidates[:, 2:3]
    return np.hstack(
        [moved, candidates[:, 2:3] * np.exp(rng.normal(0, zoom, (len(candidates), 1)))]
    )


def random_candidates(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    height, width = shape[:2]
    sizes = np.exp(rng.uniform(np.log(SMALLEST_CANDIDATE / 2), np.log(height), count)).clip(
        SMALLEST_CANDIDATE
    )
    return np.column_stack([rng.random((count, 2)) * (width, height), sizes])


def proposer(cascade: Cascade) -> Callable[[FadingSurface, int, np.random.Generator], np.ndarray]:
    """A function, safe to call from any thread, that gives a surface's best candidates."""
    local = threading.local()

    def propose(fading: FadingSurface, most: int, rng: np.random.Generator) -> np.ndarray:
        if not hasattr(local, "scanner"):
            local.scanner = Scanner(cascade)
        planes = fading.levels[0]
        height, width = planes.shape[:2]
        tiles = planes[..., UNSIGNED].reshape(height // TILE, TILE, width // TILE, TILE)
        sizes = face_sizes((width, height), SMALLEST_CANDIDATE * SCALE_STEP ** rng.random())
        return best_candidates(local.scanner.scan(fading, tiles.sum(1).sum(2) > 1, sizes)[0], most)

    return propose
