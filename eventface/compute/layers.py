"""One layer of a convolutional network, and the boxes that a last layer encodes."""

from typing import NamedTuple

import numpy as np

from eventface.compute import simd
from eventface.compute.boxes import FACE_ASPECT
from eventface.compute.jit import kernel, subkernel
from eventface.compute.product import add_product
from eventface.compute.simd import LANES

# The last layer's first five outputs are the logit, then the centre's offset and the
# logarithms of width and height, relative to the candidate and in units of BOX_UNIT.
BOX_UNIT = 0.2


class Layer(NamedTuple):
    weights: np.ndarray  # [y, x, input channel, filter], float32, with a multiple of LANES filters
    bias: np.ndarray
    stride: int = 1
    padding: int = 0
    pool: int = 1
    """The side of the max-pooling window after the ReLU; 1 for none."""
    pool_stride: int = 1


@subkernel
def decode_boxes(outputs: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(candidates), 4))
    for i in range(len(candidates)):
        for axis, extent in enumerate((FACE_ASPECT, 1.0)):
            growth = min(max(outputs[i, 3 + axis] * BOX_UNIT, -1.0), 1.0)
            boxes[i, 2 + axis] = candidates[i, 2] * extent * np.exp(growth)
            centre = candidates[i, axis] + candidates[i, 2] * outputs[i, 1 + axis] * BOX_UNIT
            boxes[i, axis] = centre - boxes[i, 2 + axis] / 2
    return boxes


def mean_with_mirrored(outputs: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """From a last layer's [image, y, x, output], for some images and for their mirror images."""
    turned_back = mirrored[:, :, ::-1].copy()
    turned_back[..., 1] *= -1
    return (outputs + turned_back) / 2


@subkernel
def window_offsets(shape: tuple[int, ...], side: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Flat offsets in maps of this shape: of each window's corner, and of each tap from there."""
    count, height, width, channels = shape
    rows, columns = (height - side) // stride + 1, (width - side) // stride + 1
    corners = np.empty((count, rows, columns), np.uint64)
    for i in range(count):
        for y in range(rows):
            for x in range(columns):
                corners[i, y, x] = ((i * height + y * stride) * width + x * stride) * channels
    taps = np.empty((side, side * channels), np.uint64)
    for y in range(side):
        for x in range(side * channels):
            taps[y, x] = y * width * channels + x
    return corners, taps.reshape(-1)


@subkernel
def correlate_layer(
    maps: np.ndarray, weights: np.ndarray, bias: np.ndarray, stride: int, relu: bool
) -> np.ndarray:
    corners, taps = window_offsets(maps.shape, weights.shape[0], stride)
    out = simd.empty(corners.size * bias.size)
    for at in range(0, out.size, bias.size):
        for lane in range(0, bias.size, LANES):
            simd.store(out, at + lane, simd.load(bias, lane, LANES))
    add_product(maps.reshape(-1), corners.reshape(-1), taps, weights.reshape(-1), out)
    for at in range(0, out.size if relu else 0, LANES):
        simd.store(out, at, np.maximum(simd.load(out, at, LANES), 0.0))
    return out.reshape(*corners.shape, bias.size)


@kernel
def transpose_filters(weights: np.ndarray) -> np.ndarray:
    """[filter, tap], with the taps padded to whole vectors."""
    flat = weights.reshape(-1, weights.shape[3])
    width = -(-len(flat) // LANES) * LANES
    transposed = simd.empty(flat.shape[1] * width).reshape(-1, width)
    transposed[:] = 0
    for tap in range(len(flat)):
        for index in range(flat.shape[1]):
            transposed[index, tap] = flat[tap, index]
    return transposed


@kernel
def transposed_convolution(
    signal: np.ndarray, transposed: np.ndarray, like: np.ndarray, side: int, stride: int
) -> np.ndarray:
    """The transpose of `correlate_layer`, into maps of the shape of its input, `like`."""
    corners, taps = window_offsets(like.shape, side, stride)
    (filters, width), positions = transposed.shape, corners.reshape(-1)
    lanes, run = np.arange(filters).astype(np.uint64), side * like.shape[3]
    out = np.zeros_like(like)
    flat = out.reshape(-1)
    for first in range(0, positions.size, 24):
        count = min(24, positions.size - first)
        rows = (np.arange(first, first + count) * filters).astype(np.uint64)
        windows = np.zeros(count * width, np.float32)
        add_product(signal.reshape(-1), rows, lanes, transposed.reshape(-1), windows)
        for i in range(count):
            for y in range(side):
                target = flat[positions[first + i] + taps[y * run] :]
                source = windows[i * width + y * run :]
                for x in range(run):
                    target[x] += source[x]
    return out
