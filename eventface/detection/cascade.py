"""Boosted correlation filters as a soft cascade."""

from typing import NamedTuple

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import kernel
from eventface.compute.product import add_product, in_pairs
from eventface.compute.simd import LANES
from eventface.events.features import CHANNEL_PAIRS, FEATURE_UNIT, WINDOW_CELLS


class Cascade(NamedTuple):
    """The score is the sum of vote * clip(filter . window + bias, -1, 1) over the filters.

    A candidate is dropped as soon as the sum so far falls below that filter's floor.
    """

    filters: np.ndarray  # [filter, channel, row, column], float32 like the rest
    biases: np.ndarray
    votes: np.ndarray
    floors: np.ndarray


def paired_filters(filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[group, tap, filter] in the features' order, and what a unit of each response is worth.

    A vector's worth of filters costs no more than one.
    """
    by_pair = filters.reshape(-1, CHANNEL_PAIRS, 2, WINDOW_CELLS, WINDOW_CELLS)
    flat = by_pair.transpose(4, 1, 3, 2, 0).reshape(-1, len(filters))
    paired, units = in_pairs(np.pad(flat, ((0, 0), (0, -len(filters) % LANES))))
    groups = paired.reshape(len(paired), -1, LANES).swapaxes(0, 1)
    return simd.aligned(groups, np.int32), units * np.float32(FEATURE_UNIT)


@kernel
def score_candidates(
    features: np.ndarray,
    corners: np.ndarray,
    groups: np.ndarray,
    units: np.ndarray,
    biases: np.ndarray,
    votes: np.ndarray,
    floors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The windows that pass every floor, by their corners in the feature map, and their scores."""
    taps = np.empty(groups.shape[1], np.uint64)
    for line in range(WINDOW_CELLS * CHANNEL_PAIRS):
        for y in range(WINDOW_CELLS):
            taps[line * WINDOW_CELLS + y] = line * features.shape[2] + y
    alive, scores, count = corners.copy(), np.zeros(corners.size), corners.size
    for group in range(len(groups)):
        responses = np.zeros(count * LANES, np.int32)
        add_product(features.reshape(-1), alive[:count], taps, groups[group].reshape(-1), responses)
        survivors = 0
        for i in range(count):
            score, passes = scores[i], True
            for stage in range(group * LANES, min((group + 1) * LANES, votes.size)):
                response = responses[i * LANES + stage % LANES] * units[stage] + biases[stage]
                score += votes[stage] * min(max(response, -1.0), 1.0)
                passes &= score >= floors[stage]
            alive[survivors], scores[survivors] = alive[i], score
            survivors += passes
        count = survivors
    return alive[:count], scores[:count]
