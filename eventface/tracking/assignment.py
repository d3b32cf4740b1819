"""Hungarian assignment."""

from collections.abc import Callable

import lap
import numpy as np


def assign(gains: list[list[float]], preference: Callable[[int, int], float]) -> dict[int, int]:
    """The column for each row that gets one, so that the total gain is the highest.

    Only pairs with a positive gain are made. Where these compete, `preference` is added to each.
    """
    pairs = [(i, j) for i, row in enumerate(gains) for j, gain in enumerate(row) if gain > 0]
    if len({i for i, _ in pairs}) == len({j for _, j in pairs}) == len(pairs):
        return dict(pairs)
    costs = np.zeros(np.shape(gains))
    for i, j in pairs:
        costs[i, j] = -gains[i][j] - preference(i, j)
    columns = lap.lapjv(costs, extend_cost=True)[1]
    return {i: j for i, j in pairs if columns[i] == j}
