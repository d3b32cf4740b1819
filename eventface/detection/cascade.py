"""Boosted correlation filters as a soft cascade."""

from typing import NamedTuple

import numpy as np

from eventface.detection.layers import LANES, add_product
from eventface.events.features import CHANNELS, WINDOW_CELLS
from eventface.jit import kernel


class Cascade(NamedTuple):
    """The score is the sum of vote * clip(filter . window + bias, -1, 1) over the filters.

    A place is dropped as soon as the sum so far falls below that filter's floor.
    """

    filters: np.ndarray  # [filter, channel, row, column], float32 like the rest
    biases: np.ndarray
    votes: np.ndarray
    floors: np.ndarray


def in_groups(filters: np.ndarray) -> np.ndarray:
    """[group, tap, filter]: a vector's worth of filters costs no more than one."""
    flat = np.pad(filters.reshape(len(filters), -1), ((0, -len(filters) % LANES), (0, 0)))
    return np.ascontiguousarray(flat.reshape(-1, LANES, flat.shape[1]).transpose(0, 2, 1))


@kernel
def find_peaks(response: np.ndarray, wanted: np.ndarray, lowest: float, width: int) -> np.ndarray:
    """Where the first filter peaks, as row * `width` + column."""
    rows, columns = response.shape
    peaks, count = np.empty(response.size, np.uint64), 0
    for row in range(rows):
        above, below = max(row - 1, 0), min(row + 1, rows - 1)
        for column in range(columns):
            value = response[row, column]
            sideways = max(
                response[row, max(column - 1, 0)], response[row, min(column + 1, columns - 1)]
            )
            upright = max(response[above, column], response[below, column])
            peaks[count] = row * width + column
            count += wanted[row, column] & (value >= max(sideways, upright, lowest))
    return peaks[:count]


@kernel
def score_places(
    features: np.ndarray,
    corners: np.ndarray,
    groups: np.ndarray,
    biases: np.ndarray,
    votes: np.ndarray,
    floors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The windows that pass every floor, by their corners in the feature map, and their scores."""
    _, rows, columns = features.shape
    taps = np.empty(groups.shape[1], np.uint64)
    for line in range(CHANNELS * WINDOW_CELLS):
        start = (line // WINDOW_CELLS * rows + line % WINDOW_CELLS) * columns
        for x in range(WINDOW_CELLS):
            taps[line * WINDOW_CELLS + x] = start + x
    alive, scores, count = corners.copy(), np.zeros(corners.size), corners.size
    for group in range(len(groups)):
        responses = np.zeros(count * LANES, np.float32)
        add_product(features.reshape(-1), alive[:count], taps, groups[group].reshape(-1), responses)
        survivors = 0
        for i in range(count):
            score, passes = scores[i], True
            for stage in range(group * LANES, min((group + 1) * LANES, votes.size)):
                response = responses[i * LANES + stage % LANES] + biases[stage]
                score += votes[stage] * min(max(response, -1.0), 1.0)
                passes &= score >= floors[stage]
            alive[survivors], scores[survivors] = alive[i], score
            survivors += passes
        count = survivors
    return alive[:count], scores[:count]
