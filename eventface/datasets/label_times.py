"""Bringing a recording's labels onto its clock and its windows."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from eventface.compute.boxes import iou_matrix
from eventface.core.errors import EventfaceError
from eventface.formats.labels import Labels
from eventface.sources import Source

# A still scene may begin and end this long outside its events.
MARGIN_US = 100_000
# Boxes in one window that overlap this much are one face, labelled twice.
SAME_FACE_IOU = 0.1

FacesByTime = dict[int, np.ndarray]


def on_clock_of(source: Source, labels: Labels) -> tuple[FacesByTime, list[int]]:
    """The labels by the source's times, and those times that lie outside it. Reads it through."""
    if not labels.faces or (path := labels.path) is None:
        return {}, []
    spans = [(e.t_us[0], e.t_us.min(), e.t_us.max()) for e in source.packets() if e.t_us.size]
    if not spans:
        raise EventfaceError(f"{source.name}: it holds no events for the labels in {path.name}")
    first_us, low_us, high_us = int(spans[0][0]), np.min(spans), np.max(spans)
    times_us = np.array(list(labels.faces), float)

    def outside(zero_us: int) -> np.ndarray:
        return (times_us + zero_us < low_us - MARGIN_US) | (
            times_us + zero_us > high_us + MARGIN_US
        )

    zero_us = first_us if labels.key == "since_start_us" else 0
    if path.suffix == ".npy":  # Prophesee's clock, unless the sensor's own fits them better.
        zero_us = min((source.metavision_zero_us, 0), key=lambda zero: outside(zero).sum())
    if outside(zero_us).all():
        raise EventfaceError(
            f"{path}: its times, {min(labels.faces)} to {max(labels.faces)} us, all lie outside "
            f"{Path(source.name).name}, which runs from {low_us} to {high_us} us; "
            "if they count from its first event, name their column since_start_us"
        )
    faces = {t_us + zero_us: present for t_us, present in labels.faces.items()}
    return faces, [t_us for t_us, is_out in zip(faces, outside(zero_us), strict=True) if is_out]


def nearest_window_end(t_us: int, window_us: int) -> int:
    return (t_us + window_us // 2) // window_us * window_us


def by_window(faces: FacesByTime, window_us: int) -> FacesByTime:
    """Every face that is labelled in each window, as it was nearest to the window's end."""
    windows = _times_by_window(faces, window_us)
    return {end_us: _each_once(faces, times_us) for end_us, times_us in windows.items()}


def with_staggered_joined(faces: FacesByTime, window_us: int) -> FacesByTime:
    """Some tools stamp each face with a time of its own. Those of one window are one moment."""
    joined: FacesByTime = {}
    for times_us in _times_by_window(faces, window_us).values():
        together, counts = _each_once(faces, times_us), [len(faces[t_us]) for t_us in times_us]
        if all(counts) and len(together) == sum(counts):
            joined[times_us[0]] = together
        else:
            joined |= {t_us: faces[t_us] for t_us in times_us}
    return joined


def _times_by_window(faces: FacesByTime, window_us: int) -> dict[int, list[int]]:
    """The nearest to the window's end come first."""
    windows = defaultdict(list)
    for t_us in sorted(faces, key=lambda t_us: abs(t_us - nearest_window_end(t_us, window_us))):
        windows[nearest_window_end(t_us, window_us)].append(t_us)
    return windows


def _each_once(faces: FacesByTime, times_us: list[int]) -> np.ndarray:
    kept = faces[times_us[0]]
    for t_us in times_us[1:]:
        overlaps = iou_matrix(*(np.array(rows[:, :4], float) for rows in (faces[t_us], kept)))
        kept = np.vstack([kept, faces[t_us][overlaps.max(1, initial=0) < SAME_FACE_IOU]])
    return kept
