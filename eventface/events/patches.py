"""What the layers and the follower read: squares of the surface round a candidate.

A *candidate* is (centre x, centre y, size), where size is the height of an upright face there.
"""

import math

import numpy as np

from eventface.compute import simd
from eventface.compute.jit import subkernel
from eventface.compute.simd import LANES
from eventface.events.decay import PLANES, FadingSurface
from eventface.events.resample import COLUMN, cut_strip, open_level, triangle_taps

PATCH, STAGE2_PATCH = 48, 32
"""Samples along the side of a patch, for stages 3 and 2."""
FACE_SHARE = 7 / 12
"""The face's height in a patch. The rest shows hair and shoulders, all there is of a slow head."""
# These keep a lone event, and a patch of nothing but noise, from being blown up.
ROOT_FLOOR, ENERGY_FLOOR = 0.05, 0.1


@subkernel
def patches(
    fading: FadingSurface, candidates: np.ndarray, side: int, face_share: float
) -> np.ndarray:
    """[candidate, y, x, plane] squares of `side` samples, this share of which is the face's height.

    `side` is a multiple of LANES. Values are compressed by a signed square root, then scaled to
    about unit size.
    """
    size, pitch = side * side * PLANES, side * PLANES
    out, strip = simd.empty(len(candidates) * size), simd.empty(side * COLUMN)
    for i in range(len(candidates)):
        step = candidates[i, 2] / (side * face_share)
        left, top = candidates[i, 0] - step * side / 2, candidates[i, 1] - step * side / 2
        planes, scale, radius = open_level(fading, left, top, step * side, step * side, step)
        across = triangle_taps(
            (left + step / 2) * scale, step * scale, radius, side, planes.shape[1]
        )
        energy = simd.zeros(LANES)
        for y in range(0, side, LANES):
            centre = top + (y + 0.5) * step
            down = triangle_taps(centre * scale, step * scale, radius, int(LANES), len(planes))
            cut_strip(planes, down, across, strip)
            for at in range(0, strip.size, LANES):
                values = simd.load(strip, at, LANES)
                values = values / math.sqrt(abs(values) + ROOT_FLOOR)
                energy += values * values
                simd.store(strip, at, values)
            for x in range(0, pitch, LANES):
                simd.transpose(strip, x * LANES, LANES, out, i * size + y * pitch + x, pitch)
        gain = 1 / (math.sqrt(simd.total(energy) / size) + ENERGY_FLOOR)
        for at in range(i * size, (i + 1) * size, LANES):
            simd.store(out, at, simd.load(out, at, LANES) * gain)
    return out.reshape(len(candidates), side, side, PLANES)


@subkernel
def mirror(images: np.ndarray) -> None:
    """Swap left and right in what `patches` gave, in place."""
    side = images.shape[2]
    for line in range(0, images.size, side * PLANES):
        for column in range(side // 2):
            one, other = line + column * PLANES, line + (side - 1 - column) * PLANES
            pixel = simd.load(images, one, PLANES)
            simd.store(images, one, simd.load(images, other, PLANES))
            simd.store(images, other, pixel)
