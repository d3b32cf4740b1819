"""The steps of Hsu et al.: choose a neuron, regularise its response maps, correlate, and crop."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from eventface.compute.fft import Transform
from eventface.compute.jit import kernel
from eventface.compute.kcf import linear_response, peak_shift

SIGMA, LAMBDA = 3.0, 0.1
WINDOW, STRIDE = 4, 2
"""L, and L / 2."""
REGION_SIGMAS = 3.0
# A filled ellipse is this many of its standard deviations across.
EXTENT_IN_DEVIATIONS = 4.0

MapKind = Literal["original", "max", "avg"]


@kernel
def importance(activations: np.ndarray) -> np.ndarray:
    """I of equation 5 for each neuron, from activations as [frame, row, column, neuron]."""
    frames, rows, columns, neurons = activations.shape
    scores, mean = np.zeros(neurons), np.empty((rows, columns))
    for neuron in range(neurons):
        mean[:], variance, magnitude = 0, 0.0, 0.0
        for frame, y, x in np.ndindex(frames, rows, columns):
            mean[y, x] += activations[frame, y, x, neuron] / frames  # equation 2
        for frame, y, x in np.ndindex(frames, rows, columns):
            variance += (activations[frame, y, x, neuron] - mean[y, x]) ** 2 / frames  # equation 1
        peak_y, peak_x = divmod(mean.argmax(), columns)
        for y, x in np.ndindex(rows, columns):  # equations 3 and 4
            squared = (y - peak_y) ** 2 + (x - peak_x) ** 2
            magnitude += mean[y, x] * np.exp(-squared / (2 * SIGMA**2))
        scores[neuron] = (magnitude - LAMBDA * variance) / mean.size
    return scores


def regularise(response: np.ndarray, kind: MapKind) -> np.ndarray:
    """From [y, x, depth] to [depth, y, x]. Max and Avg leave a depth of one."""
    if kind == "original" or response.shape[2] == 1:
        return response.transpose(2, 0, 1)
    return (response.max(2) if kind == "max" else response.mean(2))[None]


@kernel
def three_sigma_region(response: np.ndarray) -> np.ndarray:
    """Centre x, centre y, width and height of what lies three deviations from the map's mean.

    They come from its moments, which a stray pixel cannot stretch. All zero if there is none.
    """
    mean, limit = response.mean(), REGION_SIGMAS * response.std()
    count = sum_x = sum_y = sum_xx = sum_yy = 0.0
    for plane in response:
        for y in range(plane.shape[0]):
            for x in range(plane.shape[1]):
                if abs(plane[y, x] - mean) > limit:
                    count, sum_x, sum_y = count + 1, sum_x + x, sum_y + y
                    sum_xx, sum_yy = sum_xx + x * x, sum_yy + y * y
    if count < 3:
        return np.zeros(4)
    centre_x, centre_y = sum_x / count, sum_y / count
    width = EXTENT_IN_DEVIATIONS * np.sqrt(max(sum_xx / count - centre_x**2, 0.25))
    height = EXTENT_IN_DEVIATIONS * np.sqrt(max(sum_yy / count - centre_y**2, 0.25))
    return np.array([centre_x + 0.5, centre_y + 0.5, width, height])


class View(NamedTuple):
    """One face in one frame."""

    spectrum: np.ndarray
    """Of its response map."""
    middle: np.ndarray
    """Where the middle of that map lies in the frame."""
    step: float
    """Frame pixels to a pixel of the map."""
    estimate: np.ndarray
    """The centre, width and height that this frame gives by itself."""


def shift_between(transform: Transform, first: View, second: View) -> np.ndarray:
    """How far the face has moved: the paper's argmax of the maps' correlation."""
    x, y, _ = peak_shift(linear_response(transform, first.spectrum, second.spectrum))
    return second.middle - first.middle + np.array([x, y]) * (first.step + second.step) / 2


def steady(transform: Transform, views: Sequence[View]) -> np.ndarray:
    """[frame, (centre x, centre y, w, h)] for one window.

    A correlation peak is a shift, not a place. So each frame's own centre is carried to the others
    by the shifts of all pairs, and the results are averaged.
    """
    shifts = np.zeros((len(views), len(views), 2))
    for i, j in itertools.combinations(range(len(views)), 2):
        shifts[i, j] = shift_between(transform, views[i], views[j])
        shifts[j, i] = -shifts[i, j]
    boxes = np.tile(np.mean([view.estimate for view in views], axis=0), (len(views), 1))
    boxes[:, :2] += shifts.mean(0)
    return boxes


def straighten(boxes: np.ndarray) -> np.ndarray:
    """The nearest path at constant speed. Within a window, the rest is mostly noise."""
    time = np.arange(len(boxes))[:, None] - (len(boxes) - 1) / 2
    return boxes.mean(0) + time * (time * boxes).sum(0) / max((time**2).sum(), 1e-9)
