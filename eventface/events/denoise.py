"""Hot-pixel and background-noise removal.

An event is kept when one of its eight neighbours fired with the same polarity shortly before.
"Shortly" follows the measured noise: a slow face makes sparse events that a fixed few
milliseconds would throw away, and a quiet sensor can afford to wait for them.
"""

import math

import numpy as np

from eventface.events.arrays import Size
from eventface.jit import inlined, kernel

# Noise events expected per pixel within the support time. About a fifth of the noise then passes.
NOISE_PER_SUPPORT = 0.06
SHORTEST_SUPPORT_US, LONGEST_SUPPORT_US = 8_000, 400_000
# More than this over the whole sensor is a moving camera, not noise.
HIGHEST_NOISE_HZ = 10.0
REVIEW_PERIOD_US = 200_000
HEAT_KEPT_PER_REVIEW = 0.7
HOT_EVENTS = 6.0
HOT_RATIO = 4.0
# Noise is read from the quiet blocks: this quantile lies QUIET_SIGMAS below a Poisson mean.
BLOCK, QUIET_QUANTILE, QUIET_SIGMAS = 16, 0.2, 0.84


class Denoiser:
    """Per-pixel state. Every array has a border of one pixel, so neighbours need no checks."""

    def __init__(self, size: Size) -> None:
        bordered = (size[1] + 2, size[0] + 2)
        self.neighbour_time = np.zeros((2, *bordered), np.uint32)
        self.heat = np.zeros(bordered, np.float32)
        self.hot = np.zeros(bordered, np.bool_)
        self.noise_hz = 1.0
        self._heated_us = 0.0
        self._unreviewed_us = 0

    @property
    def support_us(self) -> int:
        wanted = 1e6 * NOISE_PER_SUPPORT / self.noise_hz
        return int(min(max(wanted, SHORTEST_SUPPORT_US), LONGEST_SUPPORT_US))

    @property
    def passed_noise_hz(self) -> float:
        """The rate per pixel of the noise that finds support by chance."""
        same_polarity_neighbours_hz = 8 * self.noise_hz / 2
        return self.noise_hz * -math.expm1(-same_polarity_neighbours_hz * self.support_us / 1e6)

    def start_clock(self, t_us: int) -> None:
        """Make all support stale. Times are kept modulo 2**32."""
        self.neighbour_time.fill((t_us - 2**31) % 2**32)

    def advance(self, duration_us: int) -> bool:
        """Let time pass. True when the noise rate and the hot pixels were measured anew."""
        self._unreviewed_us += duration_us
        # Reviews come at doubling intervals at first, so that the first windows benefit.
        if self._unreviewed_us < min(self._heated_us, REVIEW_PERIOD_US):
            return False
        self._heated_us += self._unreviewed_us
        self._unreviewed_us = 0
        block_means = _review(self.heat, self.hot).ravel()
        rank = int(QUIET_QUANTILE * block_means.size)
        quiet = float(np.partition(block_means, rank)[rank]) * BLOCK**2
        mean = ((QUIET_SIGMAS + math.sqrt(QUIET_SIGMAS**2 + 4 * quiet)) / 2) ** 2
        self.noise_hz = min(1e6 * mean / BLOCK**2 / self._heated_us, HIGHEST_NOISE_HZ)
        self.heat *= HEAT_KEPT_PER_REVIEW
        self._heated_us *= HEAT_KEPT_PER_REVIEW
        return True


@inlined
def _is_hot(heat: np.ndarray, row: int, column: int) -> bool:
    """Far busier than all its neighbours but one, as hot pixels sometimes come in pairs."""
    own = heat[row, column]
    rivals = 0
    for y in range(row - 1, row + 2):
        for x in range(column - 1, column + 2):
            rivals += heat[y, x] * HOT_RATIO > own
    return rivals <= 2  # itself and one more


@kernel
def _review(heat: np.ndarray, hot: np.ndarray) -> np.ndarray:
    """Mark the hot pixels, and return the mean heat of the others in each block."""
    height, width = heat.shape[0] - 2, heat.shape[1] - 2
    block_height, block_width = min(BLOCK, height), min(BLOCK, width)
    sums = np.zeros((-(-height // block_height), width), np.float32)
    for y in range(height):
        total = sums[y // block_height]
        whole_row, heat_row, hot_row = heat[y + 1], heat[y + 1, 1:], hot[y + 1, 1:]
        suspects = 0
        for x in range(width):
            total[x] += heat_row[x]
            hot_row[x] = False
            # Two busy neighbours in the row already clear a pixel, which settles most of them.
            own = heat_row[x] * np.float32(1 / HOT_RATIO)
            suspects += (heat_row[x] >= HOT_EVENTS) & (min(whole_row[x], whole_row[x + 2]) <= own)
        for x in range(width if suspects else 0):
            if heat_row[x] >= HOT_EVENTS and _is_hot(heat, y + 1, x + 1):
                hot_row[x] = True
                total[x] -= heat_row[x]
    means = np.zeros((height // block_height, width // block_width), np.float32)
    for row in range(means.shape[0]):
        for column in range(means.shape[1]):
            block = sums[row, column * block_width : (column + 1) * block_width]
            means[row, column] = max(block.sum(), 0) / (block_height * block_width)
    return means
