"""Active regions: the tiles where more has happened than noise explains."""

import math

import numpy as np

from eventface.compute.jit import kernel, subkernel
from eventface.events.counts import TILE

# A tile turns active after this many events beyond its allowance for noise, however slowly they
# come, as long as they outrun the leak.
ACTIVE_EVENTS = 3.0
NOISE_ALLOWANCE = 2.0
LEAK_HZ = 1.0
NEIGHBOURHOOD_FACTOR = 2.0


@kernel
def activity_nearby(activity: np.ndarray, noise: float, nearby: np.ndarray) -> None:
    """Events per pixel in each tile and those round it, less the `noise` expected per pixel."""
    rows, columns = activity.shape
    sums, areas = np.zeros(columns + 2, np.float32), np.empty(columns, np.float32)
    for x in range(columns):
        areas[x] = (min(x + 2, columns) - max(x - 1, 0)) * TILE * TILE
    for row in range(rows):
        has_above, has_below = np.float32(row > 0), np.float32(row < rows - 1)
        above, below = activity[max(row - 1, 0)], activity[min(row + 1, rows - 1)]
        here, out, height = activity[row], nearby[row], has_above + has_below + np.float32(1)
        for x in range(columns):
            sums[x + 1] = has_above * above[x] + here[x] + has_below * below[x]
        for x in range(columns):
            mean = (sums[x] + sums[x + 1] + sums[x + 2]) / (areas[x] * height)
            out[x] = max(mean - np.float32(noise), np.float32(0))


@kernel
def gather_change(change: np.ndarray, activity: np.ndarray, seconds: float, noise: float) -> None:
    """A cumulative-sum test for each tile. `noise` is the events expected per pixel."""
    allowance = np.float32(NOISE_ALLOWANCE * noise * TILE * TILE + LEAK_HZ * seconds)
    sums, events = change.reshape(-1), activity.reshape(-1)
    for tile in range(sums.size):
        sums[tile] = max(sums[tile] + events[tile] - allowance, np.float32(0))


@kernel
def take_active_tiles(change: np.ndarray, noise_hz: float) -> np.ndarray:
    """The flat indices of the tiles that have changed enough to be scanned. They start afresh."""
    enough = np.float32(ACTIVE_EVENTS + math.sqrt(noise_hz * TILE * TILE))
    (rows, columns), sums = change.shape, change.reshape(-1)
    active, count = np.empty(sums.size, np.int64), 0
    for tile in range(sums.size):
        if sums[tile] >= enough:
            # Among so many tiles, noise alone trips a lone one now and then.
            row, column, around = tile // columns, tile % columns, sums[tile]
            if around < NEIGHBOURHOOD_FACTOR * enough:
                around = np.float32(0)
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for x in range(max(column - 1, 0), min(column + 2, columns)):
                        around += sums[np.uint64(y * columns + x)]
            active[count] = tile
            count += around >= NEIGHBOURHOOD_FACTOR * enough
    for i in range(count):
        sums[active[i]] = 0
    return active[:count]


@kernel
def summed_area(tiles: np.ndarray) -> np.ndarray:
    table = np.zeros((tiles.shape[0] + 1, tiles.shape[1] + 1), np.int32)
    for row in range(tiles.shape[0]):
        running = 0
        for column in range(tiles.shape[1]):
            running += tiles[row, column]
            table[row + 1, column + 1] = table[row, column + 1] + running
    return table


@subkernel
def tile_span(low: float, high: float, tiles: int) -> tuple[int, int]:
    """The half-open range of tiles that pixels from `low` to `high` touch."""
    return min(max(int(low / TILE), 0), tiles), min(max(math.ceil(high / TILE), 0), tiles)


@kernel
def events_per_pixel(activity: np.ndarray, x: float, y: float, w: float, h: float) -> float:
    top, bottom = tile_span(y, y + h, activity.shape[0])
    left, right = tile_span(x, x + w, activity.shape[1])
    total = np.float32(0)
    for row in range(top, bottom):
        line = activity[row, left:right]
        for column in range(len(line)):
            total += line[column]
    return float(total) / (max((bottom - top) * (right - left), 1) * TILE * TILE)
