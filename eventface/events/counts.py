"""ON and OFF count matrices of one window, denoised on the way in."""

import numpy as np

from eventface.events.arrays import Events, Size
from eventface.events.denoise import Denoiser
from eventface.jit import kernel

TILE = 8
"""Activity is measured, and work is skipped, in squares of this many pixels a side."""

_FULL = np.iinfo(np.uint16).max


class Counts:
    def __init__(self, size: Size) -> None:
        self.size = size
        rows, columns = -(-size[1] // TILE), -(-size[0] // TILE)
        self.matrices = np.zeros((rows * TILE, columns * TILE, 2), np.uint16)
        """[y, x, polarity], OFF first, padded to whole tiles."""
        self.tile_net = np.zeros((rows, columns), np.int32)
        """The sum of |ON - OFF| over each tile. Flicker cancels out of it."""
        self.touched = np.zeros((rows, columns), np.bool_)
        self.outside = 0
        """Events that lay outside the sensor, since the start."""

    def add(self, events: Events, first: int, span_us: tuple[int, int], denoiser: Denoiser) -> int:
        """Count from index `first` up to the first event outside the half-open span: its index."""
        stop, outside = _count(
            *events,
            first,
            *span_us,
            denoiser.support_us,
            denoiser.neighbour_time,
            denoiser.heat,
            denoiser.hot,
            self.matrices,
            self.tile_net,
            self.touched,
        )
        self.outside += outside
        return stop


@kernel
def _count(
    t_us: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    on: np.ndarray,
    first: int,
    earliest_us: int,
    end_us: int,
    support_us: int,
    neighbour_time: np.ndarray,
    heat: np.ndarray,
    hot: np.ndarray,
    matrices: np.ndarray,
    tile_net: np.ndarray,
    touched: np.ndarray,
) -> tuple[int, int]:
    # Unsigned indices spare numba its test for negative ones, and make one bounds check do.
    one, two, tile = np.uint64(1), np.uint64(2), np.uint64(TILE)
    height, width = np.uint64(heat.shape[0] - 2), np.uint64(heat.shape[1] - 2)
    outside = 0
    for index in range(first, t_us.size):
        i = np.uint64(index)
        if not earliest_us <= t_us[i] < end_us:
            return index, outside
        x, y, polarity = np.uint64(xs[i]), np.uint64(ys[i]), np.uint64(on[i])
        if x >= width or y >= height:
            outside += 1
            continue
        heat[y + one, x + one] += np.float32(1)
        if hot[y + one, x + one]:
            continue
        now = np.uint32(t_us[i])
        supported_at = neighbour_time[polarity, y + one, x + one]
        for row in (y, y + one, y + two):
            for column in (x, x + one, x + two):
                neighbour_time[polarity, row, column] = now
        neighbour_time[polarity, y + one, x + one] = supported_at
        same, other = matrices[y, x, polarity], matrices[y, x, one - polarity]
        kept = (abs(np.int64(np.int32(now - supported_at))) <= support_us) & (same < _FULL)
        matrices[y, x, polarity] = same + kept
        tile_net[y // tile, x // tile] += kept * (1 if same >= other else -1)
        touched[y // tile, x // tile] |= kept
    return t_us.size, outside
