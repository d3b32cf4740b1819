"""Snapshots from labelled recordings."""

from collections.abc import Iterator

import numpy as np

from eventface.core.settings import Settings
from eventface.datasets.label_times import by_window
from eventface.evaluation.sequences import LabelledSequence
from eventface.events.counts import TILE
from eventface.events.surface import Surface
from eventface.formats.labels import no_faces, transform_faces
from eventface.training.examples import Example
from eventface.training.snapshots import snapshot
from eventface.training.staging.scene import SIDE, side_for

# Surfaces closer in time than this are near copies.
SHORTEST_GAP_US = 60_000


def labelled_windows(
    sequence: LabelledSequence, window_us: int, *, keep_counts: bool = False
) -> Iterator[tuple[Surface, int, np.ndarray]]:
    """Each labelled window's surface, end and faces. The surface changes at the next step.

    The sequence's labels must be complete, so a simulated one must have been played before.
    """
    surface = Surface(sequence.size, window_us, keep_counts=keep_counts)
    by_end = by_window(sequence.labels, window_us)
    for end_us in surface.play(sequence.play()):
        if sequence.face_free or end_us in by_end:
            yield surface, end_us, by_end.get(end_us, no_faces())


def active_points(surface: Surface, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random (x, y), drawn by the last window's activity. None if it was silent."""
    activity = surface.activity.ravel()
    if not activity.any():
        return np.empty((0, 2))
    tiles = rng.choice(activity.size, count, p=activity / activity.sum())
    return (np.column_stack(np.divmod(tiles, surface.activity.shape[1])[::-1]) + 0.5) * TILE


def cut_snapshots(sequence: LabelledSequence, most: int, rng: np.random.Generator) -> list[Example]:
    """An even sample of up to `most` crops: round the faces, and wherever else things move."""
    kept: list[Example] = []
    offered, last_us = 0, None
    for surface, t_us, faces in labelled_windows(sequence, Settings().window_us):
        if last_us is not None and abs(t_us - last_us) < SHORTEST_GAP_US:
            continue
        last_us = t_us
        crops = [(face[:2] + face[2:4] / 2, side_for(face[3])) for face in faces]
        crops += [(point, SIDE) for point in active_points(surface, 1, rng)]
        for centre, side in crops:
            offered += 1
            slot = len(kept) if len(kept) < most else rng.integers(offered)
            if slot < most:
                kept[slot : slot + 1] = [_crop(surface.planes, faces, centre, side)]
    return kept


def _crop(planes: np.ndarray, faces: np.ndarray, centre: np.ndarray, side: int) -> Example:
    spare = np.maximum(np.subtract(planes.shape[1::-1], side), 0)
    left, top = np.clip(centre - side / 2, 0, spare).astype(int)
    part = planes[top : top + side, left : left + side]
    square = np.pad(part, [*((0, side - extent) for extent in part.shape[:2]), (0, 0)])
    return snapshot(square, transform_faces(faces, np.array([[1, 0, -left], [0, 1, -top]])))
