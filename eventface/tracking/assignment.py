"""Hungarian assignment."""

from collections.abc import Callable

import lap
import numpy as np


def assign(gains: list[list[float]], likeness: Callable[[int, int], float]) -> dict[int, int]:
    """The column for each row that gets one, so that the total gain is the highest.

    Only pairs with a positive gain are made. Where these compete, `likeness` is added to each,
    but it never keeps a column from the row that it is most like.
    """
    pairs = [(i, j) for i, row in enumerate(gains) for j, gain in enumerate(row) if gain > 0]
    if len({i for i, _ in pairs}) == len({j for _, j in pairs}) == len(pairs):
        return dict(pairs)
    likenesses = np.full(np.shape(gains), -np.inf)
    for pair in pairs:
        likenesses[pair] = likeness(*pair)
    totals = np.maximum(gains + likenesses - likenesses.max(0).clip(-1e9, 0), 0)
    columns = lap.lapjv(-totals, extend_cost=True)[1]
    return {i: j for i, j in pairs if columns[i] == j and totals[i, j] > 0}
