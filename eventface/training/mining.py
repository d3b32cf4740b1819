"""Choosing candidates in snapshots to learn from."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from eventface.compute.boxes import boxes_of, candidates_of, iou_matrix
from eventface.detection.cascade import Cascade
from eventface.detection.scan import SCALE_STEP, Scanner, best_candidates, face_sizes
from eventface.events.counts import TILE
from eventface.events.decay import UNSIGNED, FadingSurface
from eventface.training.examples import Example, Examples
from eventface.training.snapshots import surface_of
from eventface.training.staging.scene import SIDE

# A candidate that overlaps a face less than this is background. Between the two, it is neither.
BACKGROUND_IOU, FACE_IOU = 0.27, 0.45
SMALLEST_CANDIDATE = 26
PROPOSALS, NEAR_FACES, AT_RANDOM = 7, 2, 1
BACKGROUNDS = PROPOSALS + NEAR_FACES + AT_RANDOM
"""The candidates that are kept for each example."""


def overlap_with(candidates: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each candidate's best IoU with the candidates of these boxes."""
    return iou_matrix(boxes_of(candidates), boxes_of(candidates_of(boxes))).max(1, initial=0)


def is_background(candidates: np.ndarray, example: Example) -> np.ndarray:
    return overlap_with(candidates, np.vstack([example.faces, example.unclear])) < BACKGROUND_IOU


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


def random_candidates(count: int, rng: np.random.Generator) -> np.ndarray:
    sizes = np.exp(rng.uniform(np.log(SMALLEST_CANDIDATE / 2), np.log(SIDE), count))
    return np.column_stack([rng.random((count, 2)) * SIDE, sizes.clip(SMALLEST_CANDIDATE)])


def backgrounds(
    examples: Sequence[Example], cascade: Cascade | None, rng: np.random.Generator
) -> np.ndarray:
    """[example, BACKGROUNDS, 3]: first what the cascade proposes, and NaN where there is none."""
    candidates = np.full((len(examples), BACKGROUNDS, 3), np.nan, np.float32)
    propose = proposer(cascade) if cascade else None
    for rows, example in zip(candidates, examples, strict=True):
        if propose:
            found = propose(surface_of(example), 2 * PROPOSALS, rng)
            found = found[is_background(found, example)][:PROPOSALS]
            rows[: len(found)] = found
        if len(example.faces):
            faces = candidates_of(rng.choice(example.faces, NEAR_FACES))
            rows[PROPOSALS:-AT_RANDOM] = jitter(faces, 0.5, 0.45, rng)
        rows[-AT_RANDOM:] = random_candidates(AT_RANDOM, rng)
    return candidates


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


def mined(cascade: Cascade | None, path: Path, rng: np.random.Generator) -> tuple[Path, np.ndarray]:
    """A job for a shard."""
    return path, backgrounds(Examples.load(path).each(), cascade, rng)
