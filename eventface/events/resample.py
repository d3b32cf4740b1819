"""Cutting a scaled rectangle out of a surface."""

import math

import numpy as np

from eventface import simd
from eventface.events.memory import PLANES
from eventface.jit import kernel


@kernel
def _taps(
    origin: float, step: float, radius: float, count: int, limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each output sample: the range of source pixels under its triangle, and their weights."""
    first, stop = np.empty(count, np.int64), np.empty(count, np.int64)
    weights = np.empty((count, math.ceil(2 * radius) + 1), np.float32)
    for i in range(count):
        centre = origin + (i + 0.5) * step - 0.5
        low, high = math.floor(centre - radius) + 1, math.ceil(centre + radius)
        first[i], stop[i] = min(max(low, 0), limit), min(max(high, 0), limit)
        total = 0.0
        for pixel in range(low, high):
            total += radius - abs(pixel - centre)
        for pixel in range(first[i], stop[i]):
            weights[i, pixel - first[i]] = (radius - abs(pixel - centre)) / total
    return first, stop, weights


@kernel
def resample(
    planes: np.ndarray, left: float, top: float, step: float, blur: float, out: np.ndarray
) -> None:
    """Fill `out` [y, x, plane] with samples `step` pixels apart, from the corner (left, top).

    Each is the mean under a triangle whose radius is `blur` steps, and at least a pixel. What
    lies outside the surface counts as zero.
    """
    height, width = out.shape[:2]
    radius = max(step * blur, 1.0)
    first_y, stop_y, weights_y = _taps(top, step, radius, height, planes.shape[0])
    first_x, stop_x, weights_x = _taps(left, step, radius, width, planes.shape[1])
    # The vertical pass takes four pixels at a time; surfaces are whole tiles wide.
    start, stop = first_x[0] // 4 * 4 * PLANES, stop_x[width - 1] * PLANES
    row_floats = planes.shape[1] * PLANES
    line = np.empty(row_floats, np.float32)
    for y in range(height):
        taps, row_start = stop_y[y] - first_y[y], first_y[y] * row_floats
        for at in range(start, stop, 16):
            wide = simd.repeat16(0.0)
            for tap in range(taps):
                pixels = simd.load16(planes, row_start + tap * row_floats + at)
                wide = simd.multiply_add(simd.repeat16(weights_y[y, tap]), pixels, wide)
            simd.store(line, at, wide)
        for x in range(width):
            narrow = simd.repeat4(0.0)
            for tap in range(stop_x[x] - first_x[x]):
                pixel = simd.load4(line, (first_x[x] + tap) * PLANES)
                narrow = simd.multiply_add(simd.repeat4(weights_x[x, tap]), pixel, narrow)
            simd.store(out, (y * width + x) * PLANES, narrow)
