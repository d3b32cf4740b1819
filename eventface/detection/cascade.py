"""Boosted correlation filters as a soft cascade."""

from typing import NamedTuple

import numpy as np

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


@kernel
def score_window(
    window: np.ndarray,
    filters: np.ndarray,
    biases: np.ndarray,
    votes: np.ndarray,
    floors: np.ndarray,
) -> tuple[bool, float]:
    """Whether the flattened window passed every floor, and its score."""
    score = 0.0
    for stage in range(len(filters)):
        weights, response = filters[stage].reshape(-1), biases[stage]
        for i in range(window.size):
            response += weights[i] * window[i]
        score += votes[stage] * min(max(response, -1.0), 1.0)
        if score < floors[stage]:
            return False, score
    return True, score


@kernel
def score_peaks(
    features: np.ndarray,
    response: np.ndarray,
    wanted: np.ndarray,
    filters: np.ndarray,
    biases: np.ndarray,
    votes: np.ndarray,
    floors: np.ndarray,
) -> np.ndarray:
    """Rows of (column, row, score) for the peaks of the first filter that pass the cascade."""
    rows, columns = response.shape
    found, count = np.empty((response.size, 3)), 0
    window = np.empty((CHANNELS, WINDOW_CELLS, WINDOW_CELLS), np.float32)
    for row in range(rows):
        for column in range(columns):
            value = response[row, column]
            if not wanted[row, column] or votes[0] * max(value + biases[0], -1) < floors[0]:
                continue
            if (
                value < response[max(row - 1, 0), column]
                or value < response[min(row + 1, rows - 1), column]
                or value < response[row, max(column - 1, 0)]
                or value < response[row, min(column + 1, columns - 1)]
            ):
                continue
            for channel in range(CHANNELS):
                for y in range(WINDOW_CELLS):
                    cells = features[channel, row + y, column:]
                    for x in range(WINDOW_CELLS):
                        window[channel, y, x] = cells[x]
            passed, score = score_window(window.reshape(-1), filters, biases, votes, floors)
            if passed:
                found[count, 0], found[count, 1], found[count, 2] = column, row, score
                count += 1
    return found[:count]
