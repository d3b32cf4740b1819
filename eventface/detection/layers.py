"""The cascade's last stage: layers of small correlation filters, fitted jointly.

Rectified and stacked like this, they are a small convolutional network. It sees only the few
places that the boosted filters pass, and gives each a log-odds and a better box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eventface import simd
from eventface.detection.boxes import FACE_ASPECT
from eventface.events.features import PATCH, PATCH_FACE, patches
from eventface.jit import kernel

LANES = 16
"""Every layer has a multiple of this many filters."""
# The last layer's first five outputs are the log-odds, then the centre's offset and the
# logarithms of width and height, relative to the place and in units of BOX_UNIT.
BOX_UNIT = 0.2


class Layer(NamedTuple):
    weights: np.ndarray  # [y, x, input channel, filter], float32
    bias: np.ndarray
    stride: int


def judge(
    layers: Sequence[Layer], planes: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The log-odds of a face at each place, and its box."""
    outputs = activations(layers, patches(planes, places, PATCH, float(PATCH_FACE)))[-1][:, 0, 0]
    return outputs[:, 0], decode_boxes(outputs, places)


def activations(layers: Sequence[Layer], batch: np.ndarray) -> list[np.ndarray]:
    """The input, then the output of each layer, as [sample, y, x, channel]."""
    maps = [batch]
    for layer in layers:
        maps.append(correlate_layer(maps[-1], *layer, layer is not layers[-1]))
    return maps


def encode_boxes(boxes: np.ndarray, places: np.ndarray) -> np.ndarray:
    size = places[:, 2:]
    offset = (boxes[:, :2] + boxes[:, 2:] / 2 - places[:, :2]) / size
    return np.hstack([offset, np.log(boxes[:, 2:] / size / (FACE_ASPECT, 1))]) / BOX_UNIT


@kernel
def decode_boxes(outputs: np.ndarray, places: np.ndarray) -> np.ndarray:
    boxes = np.empty((len(places), 4))
    for i in range(len(places)):
        for axis, extent in enumerate((FACE_ASPECT, 1.0)):
            growth = min(max(outputs[i, 3 + axis] * BOX_UNIT, -1.0), 1.0)
            boxes[i, 2 + axis] = places[i, 2] * extent * np.exp(growth)
            centre = places[i, axis] + places[i, 2] * outputs[i, 1 + axis] * BOX_UNIT
            boxes[i, axis] = centre - boxes[i, 2 + axis] / 2
    return boxes


@kernel
def window_offsets(maps: np.ndarray, side: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Flat offsets in `maps` of each window's corner, and of each tap from its corner."""
    count, height, width, channels = maps.shape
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


@kernel
def correlate_layer(
    maps: np.ndarray, weights: np.ndarray, bias: np.ndarray, stride: int, rectify: bool
) -> np.ndarray:
    corners, taps = window_offsets(maps, weights.shape[0], stride)
    out = np.empty((*corners.shape, bias.size), np.float32)
    for at in range(0, out.size, bias.size):
        for lane in range(0, bias.size, LANES):
            simd.store(out, at + lane, simd.load16(bias, lane))
    flat = out.reshape(-1)
    add_product(maps.reshape(-1), corners.reshape(-1), taps, weights.reshape(-1), flat)
    if rectify:
        for i in range(flat.size):
            flat[i] = max(flat[i], np.float32(0))
    return out


@kernel
def transpose_filters(weights: np.ndarray) -> np.ndarray:
    """[filter, tap], with the taps padded to whole vectors."""
    flat = weights.reshape(-1, weights.shape[3])
    transposed = np.zeros((flat.shape[1], -(-len(flat) // LANES) * LANES), np.float32)
    for tap in range(len(flat)):
        for index in range(flat.shape[1]):
            transposed[index, tap] = flat[tap, index]
    return transposed


@kernel
def spread_back(
    signal: np.ndarray, transposed: np.ndarray, like: np.ndarray, side: int, stride: int
) -> np.ndarray:
    """The transpose of `correlate_layer`, into maps of the shape of its input, `like`."""
    corners, taps = window_offsets(like, side, stride)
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


@kernel
def add_product(
    source: np.ndarray, rows: np.ndarray, taps: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """out[m, n] += sum over k of source[rows[m] + taps[k]] * right[k, n], on flat arrays.

    Reading the left matrix through offsets saves copying each window out. Six rows at a time
    fill the vector registers of AVX2, and hide the latency of a multiply-add.
    """
    width, last = right.size // taps.size, rows.size - 1
    for m in range(0, rows.size, 6):
        # Past the end, the last row is repeated, and stored again with the same value.
        m1, m2, m3 = min(m + 1, last), min(m + 2, last), min(m + 3, last)
        m4, m5 = min(m + 4, last), min(m + 5, last)
        r0, r1, r2, r3, r4, r5 = rows[m], rows[m1], rows[m2], rows[m3], rows[m4], rows[m5]
        for n in range(0, width, LANES):
            s0, s1 = simd.load16(out, m * width + n), simd.load16(out, m1 * width + n)
            s2, s3 = simd.load16(out, m2 * width + n), simd.load16(out, m3 * width + n)
            s4, s5 = simd.load16(out, m4 * width + n), simd.load16(out, m5 * width + n)
            for k in range(taps.size):
                tap, column = taps[k], simd.load16(right, k * width + n)
                s0 = simd.multiply_add(simd.repeat16(source[r0 + tap]), column, s0)
                s1 = simd.multiply_add(simd.repeat16(source[r1 + tap]), column, s1)
                s2 = simd.multiply_add(simd.repeat16(source[r2 + tap]), column, s2)
                s3 = simd.multiply_add(simd.repeat16(source[r3 + tap]), column, s3)
                s4 = simd.multiply_add(simd.repeat16(source[r4 + tap]), column, s4)
                s5 = simd.multiply_add(simd.repeat16(source[r5 + tap]), column, s5)
            simd.store(out, m * width + n, s0)
            simd.store(out, m1 * width + n, s1)
            simd.store(out, m2 * width + n, s2)
            simd.store(out, m3 * width + n, s3)
            simd.store(out, m4 * width + n, s4)
            simd.store(out, m5 * width + n, s5)
