"""Snapshots from labelled recordings."""

from collections.abc import Iterator

import numpy as np

from eventface.evaluation.takes import Take, nearest_window_end
from eventface.events.counts import TILE
from eventface.events.surface import Surface
from eventface.labels import no_faces
from eventface.settings import Settings
from eventface.training.snapshots import Snapshot

# Surfaces closer in time than this are near copies.
SHORTEST_GAP_US = 60_000
CROP_FACES, BACKGROUND_CROP = 3.0, 160


def labelled_windows(take: Take, window_us: int) -> Iterator[tuple[Surface, int, np.ndarray]]:
    """Each labelled window's surface, end and faces. The surface changes at the next step."""
    surface = Surface(take.size, window_us)
    by_end = {nearest_window_end(t_us, window_us): faces for t_us, faces in take.labels.items()}
    for end_us in surface.play(take.play()):
        if take.face_free or end_us in by_end:
            yield surface, end_us, by_end.get(end_us, no_faces())


def cut_snapshots(take: Take, most: int, rng: np.random.Generator) -> list[Snapshot]:
    """An even sample of up to `most` crops: round the faces, and wherever else things move."""
    kept: list[Snapshot] = []
    offered, last_us = 0, None
    for surface, t_us, faces in labelled_windows(take, Settings().window_us):
        if last_us is not None and abs(t_us - last_us) < SHORTEST_GAP_US:
            continue
        last_us = t_us
        crops = [(face[:2] + face[2:4] / 2, face[3] * CROP_FACES) for face in faces]
        if (activity := surface.activity.ravel()).any():
            tile = rng.choice(activity.size, p=activity / activity.sum())
            crops.append(
                (np.array(divmod(tile, surface.activity.shape[1])[::-1]) * TILE, BACKGROUND_CROP)
            )
        for centre, side in crops:
            offered += 1
            slot = len(kept) if len(kept) < most else rng.integers(offered)
            if slot < most:
                kept[slot : slot + 1] = [_crop(surface.planes, faces[:, :4], centre, side)]
    return kept


def _crop(planes: np.ndarray, boxes: np.ndarray, centre: np.ndarray, side: float) -> Snapshot:
    shape = np.array(planes.shape[1::-1])
    extent = np.minimum(int(max(side / TILE, 8)) * TILE, shape)
    left, top = np.clip(centre - extent / 2, 0, shape - extent).astype(int)
    part = np.ascontiguousarray(planes[top : top + extent[1], left : left + extent[0]])
    return Snapshot.of(part, boxes - (left, top, 0, 0))
