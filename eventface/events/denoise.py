"""Hot-pixel and background-noise removal.

An event is kept when one of its eight neighbours fired with the same polarity shortly before.
"Shortly" follows the measured noise: a slow face makes sparse events that a fixed few
milliseconds would throw away, and a quiet sensor can afford to wait for them.
"""

import math

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import inlined, kernel
from eventface.core.events import Size

# Noise events expected per pixel within the support time. About a fifth of the noise then passes.
NOISE_PER_SUPPORT = 0.06
SHORTEST_SUPPORT_US, LONGEST_SUPPORT_US = 8_000, 400_000
# More than this over the whole sensor is a moving camera, not noise.
HIGHEST_NOISE_HZ = 10.0
REVIEW_PERIOD_US = 200_000
HEAT_KEPT_PER_REVIEW = 0.7
HOT_EVENTS, HOT_RATIO = 6, 4
# Noise is read from the quiet blocks: this quantile lies QUIET_SIGMAS below a Poisson mean.
BLOCK, QUIET_QUANTILE, QUIET_SIGMAS = 16, 0.2, 0.84
# The cost of an event is its cache misses, so the state is packed. A pixel's heat is a fading
# count of its events, in these units, and it is odd when the pixel is hot.
HEAT_PER_EVENT = 256
_HOT_HEAT = HOT_EVENTS * HEAT_PER_EVENT
# Times are 16 bits of these ticks, and wrap round in 17 s. Reviews keep ages to about OLDEST.
TICK_US, OLDEST = 256, 2**14
# The state of a larger sensor is worth fetching a few events ahead.
_CACHED_PIXELS = 200_000
# Hot pixels are sought in stretches this long, most of which are too cool to hold one.
_STRETCH = 128


State = tuple[np.ndarray, np.ndarray, int, int]
"""What `sift` works on."""


class Denoiser:
    """Per-pixel state. Every array has a border of one pixel, so neighbours need no checks."""

    def __init__(self, size: Size) -> None:
        bordered = (size[1] + 2, size[0] + 2)
        self.heat = np.zeros(bordered, np.uint32)
        self.hot_pixels = np.empty((0, 2), np.int32)
        """Rows of (y, x)."""
        self._fired = np.empty(2 * self.heat.size + 1, np.uint16)
        """When each pixel last fired OFF, then ON. The spare element is read, but not used."""
        self._heated_us = 0.0
        self._unreviewed_us = 0
        self._set_noise(1.0)
        self.start_clock(0)

    def start_clock(self, t_us: int) -> None:
        """Make all support stale."""
        self._origin_us, self._elapsed_us = t_us, 0
        self._fired.fill(2**16 - OLDEST)

    def rewind(self, duration_us: int) -> None:
        self._elapsed_us -= duration_us

    @property
    def state(self) -> State:
        return self._fired, self.heat, self._origin_us, self.support_us // TICK_US

    def advance(self, duration_us: int) -> bool:
        """Let time pass. True when the noise rate and the hot pixels were measured anew."""
        self._unreviewed_us += duration_us
        # Reviews come at doubling intervals at first, so that the first windows benefit.
        if self._unreviewed_us < min(self._heated_us, REVIEW_PERIOD_US):
            return False
        self._heated_us += self._unreviewed_us
        self._elapsed_us += self._unreviewed_us
        self._unreviewed_us = 0
        self.hot_pixels = _hot_pixels(self.heat)
        block_means = _block_means(self.heat, self.hot_pixels)
        _age(self._fired, self._elapsed_us // TICK_US, self.heat, self.hot_pixels)
        rank = int(QUIET_QUANTILE * block_means.size)
        block_means.partition(rank)
        quiet = float(block_means[rank]) * BLOCK**2
        mean = ((QUIET_SIGMAS + math.sqrt(QUIET_SIGMAS**2 + 4 * quiet)) / 2) ** 2
        self._set_noise(min(1e6 * mean / BLOCK**2 / self._heated_us, HIGHEST_NOISE_HZ))
        self._heated_us *= HEAT_KEPT_PER_REVIEW
        return True

    def _set_noise(self, noise_hz: float) -> None:
        self.noise_hz = noise_hz
        wanted_us = 1e6 * NOISE_PER_SUPPORT / noise_hz
        self.support_us = int(min(max(wanted_us, SHORTEST_SUPPORT_US), LONGEST_SUPPORT_US))
        same_polarity_neighbours_hz = 8 * noise_hz / 2
        chance = -math.expm1(-same_polarity_neighbours_hz * self.support_us / 1e6)
        self.passed_noise_hz = noise_hz * chance
        """The rate per pixel of the noise that finds support by chance."""


@inlined
def sift(events: tuple, first: int, cells: np.ndarray, state: State, scratch: np.ndarray) -> int:
    """`cells` stand for the events from `first` on. Move the good ones' to the front: how many.

    A negative cell stands for an event outside the sensor. `scratch` is four rows of uint32.
    """
    (t_us, xs, ys, on), (times, heat, origin_us, support) = events, state
    index, narrow = np.uint64, np.uint32
    heats, pitch = heat.reshape(-1), heat.shape[1]
    pixels, places, ticks, is_good = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(cells.size):
        event = index(first + i)
        at = narrow(narrow(narrow(ys[event]) * narrow(pitch)) + narrow(xs[event] + pitch + 1))
        pixels[i], places[i] = at, at + (narrow(heat.size) if on[event] else narrow(0))
        ticks[i] = index(t_us[event] - origin_us) // index(TICK_US)
    for i in range(cells.size):
        if heat.size > _CACHED_PIXELS:
            later = index(min(i + 16, cells.size - 1))
            simd.prefetch(heats, pixels[later])
            for row in (-pitch, 0, pitch):
                simd.prefetch(times, places[later] + row)
        pixel, place, now, is_supported = pixels[i], places[i], ticks[i], False
        if cells[i] >= 0:
            warmth = heats[pixel]
            heats[pixel] = warmth + HEAT_PER_EVENT
            if not warmth & 1:
                is_supported = simd.ring_holds(times, place, pitch, now - support, 2 * support)
                times[place] = now
        is_good[i] = is_supported
    kept = 0
    for i in range(cells.size):
        cells[index(kept)] = cells[i]
        kept += is_good[i]
    return kept


@kernel
def _hot_pixels(heat: np.ndarray) -> np.ndarray:
    """Those far busier than all their neighbours but one, as they sometimes come in pairs."""
    flat, pitch, index = heat.reshape(-1), heat.shape[1], np.uint64
    above, here, below = flat, flat[pitch:], flat[2 * pitch :]
    is_hot, pixels, found = np.empty(_STRETCH, np.uint32), np.empty((flat.size, 2), np.int32), 0
    for start in range(0, below.size - 2, _STRETCH):
        length, warmest, count = min(_STRETCH, below.size - 2 - start), np.uint32(0), np.uint32(0)
        for i in range(length):
            warmest = max(warmest, here[index(start + i + 1)])
        for i in range(length if warmest >= _HOT_HEAT else 0):
            left, right = here[index(start + i)], here[index(start + i + 2)]
            first, second = max(left, right), min(left, right)
            for dx in range(3):
                over, under = above[index(start + i + dx)], below[index(start + i + dx)]
                second = max(second, min(over, under), min(first, max(over, under)))
                first = max(first, over, under)
            own = here[index(start + i + 1)]
            is_hot[i] = (own >= _HOT_HEAT) & (np.uint32(own // HOT_RATIO) >= second)
            count = np.uint32(count + is_hot[i])
        for i in range(length if count else 0):
            if is_hot[i]:
                pixels[found, 0], pixels[found, 1] = (start + i) // pitch, (start + i) % pitch
                found += 1
    return pixels[:found].copy()


@kernel
def _block_means(heat: np.ndarray, hot_pixels: np.ndarray) -> np.ndarray:
    """Events per pixel in each whole block, without those of the hot pixels."""
    height, width = min(BLOCK, heat.shape[0] - 2), min(BLOCK, heat.shape[1] - 2)
    rows, columns = (heat.shape[0] - 2) // height, (heat.shape[1] - 2) // width
    sums = np.zeros((rows + 1, heat.shape[1]), np.float32)
    means = np.empty(rows * columns, np.float32)
    for y in range(rows * height):
        line, totals = heat[y + 1], sums[y // height]
        for x in range(len(line)):
            totals[x] += np.float32(line[x])
    for i in range(len(hot_pixels)):
        y, x = hot_pixels[i, 0], hot_pixels[i, 1]
        sums[y // height, x + 1] -= heat[y + 1, x + 1]
    for block in range(means.size):
        part, total = sums[block // columns, 1 + block % columns * width :], np.float32(0)
        for x in range(width):
            total += part[x]
        means[block] = max(float(total), 0.0) / (height * width * HEAT_PER_EVENT)
    return means


@kernel
def _age(times: np.ndarray, now: int, heat: np.ndarray, hot_pixels: np.ndarray) -> None:
    """Keep old times from wrapping round, cool every pixel, and flag the hot ones."""
    heats = heat.reshape(-1)
    for i in range(times.size):
        times[i] = now - min(np.int16(now - times[i]), np.int16(OLDEST))
    for i in range(heats.size):
        heats[i] = 2 * np.int32(np.float32(heats[i]) * np.float32(HEAT_KEPT_PER_REVIEW / 2))
    for i in range(len(hot_pixels)):
        heat[hot_pixels[i, 0] + 1, hot_pixels[i, 1] + 1] += 1
