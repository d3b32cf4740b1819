"""Active regions: the tiles where more has happened than noise explains."""

import math

import numpy as np

from eventface.events.counts import TILE
from eventface.jit import kernel

# A tile turns active after this many events beyond its allowance for noise, however slowly they
# come, as long as they outrun the leak.
ACTIVE_EVENTS = 3.0
NOISE_ALLOWANCE = 2.0
LEAK_HZ = 1.0
NEIGHBOURHOOD_FACTOR = 2.0


@kernel
def gather_change(change: np.ndarray, tile_net: np.ndarray, seconds: float, noise: float) -> None:
    """A cumulative-sum test for each tile. `noise` is the events expected per pixel."""
    allowance = NOISE_ALLOWANCE * noise * TILE * TILE + LEAK_HZ * seconds
    for row in range(change.shape[0]):
        for column in range(change.shape[1]):
            change[row, column] = max(change[row, column] + tile_net[row, column] - allowance, 0)


@kernel
def take_active_tiles(change: np.ndarray, noise_hz: float) -> np.ndarray:
    """Which tiles have changed enough to be scanned. Their change is reset."""
    enough = ACTIVE_EVENTS + math.sqrt(noise_hz * TILE * TILE)
    active = np.zeros(change.shape, np.bool_)
    for row in range(change.shape[0]):
        for column in range(change.shape[1]):
            if change[row, column] >= enough:
                # Among so many tiles, noise alone trips a lone one now and then.
                around = change[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
                active[row, column] = around.sum() >= NEIGHBOURHOOD_FACTOR * enough
    for row in range(change.shape[0]):
        for column in range(change.shape[1]):
            change[row, column] *= not active[row, column]
    return active


@kernel
def summed_area(tiles: np.ndarray) -> np.ndarray:
    table = np.zeros((tiles.shape[0] + 1, tiles.shape[1] + 1), np.int32)
    for row in range(tiles.shape[0]):
        running = 0
        for column in range(tiles.shape[1]):
            running += tiles[row, column]
            table[row + 1, column + 1] = table[row, column + 1] + running
    return table


@kernel
def tile_span(low: float, high: float, tiles: int) -> tuple[int, int]:
    """The half-open range of tiles that pixels from `low` to `high` touch."""
    return min(max(int(low / TILE), 0), tiles), min(max(math.ceil(high / TILE), 0), tiles)


@kernel
def events_per_pixel(tile_net: np.ndarray, x: float, y: float, w: float, h: float) -> float:
    top, bottom = tile_span(y, y + h, tile_net.shape[0])
    left, right = tile_span(x, x + w, tile_net.shape[1])
    tiles = max((bottom - top) * (right - left), 1)
    return tile_net[top:bottom, left:right].sum() / (tiles * TILE * TILE)


def clear_tiles(tiles: np.ndarray, x: float, y: float, w: float, h: float) -> None:
    tiles[
        slice(*tile_span(y, y + h, tiles.shape[0])), slice(*tile_span(x, x + w, tiles.shape[1]))
    ] = 0
