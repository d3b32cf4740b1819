"""Sliding one multi-channel filter over a feature map, by FFT."""

import numpy as np

from eventface.detection.fft import Transform
from eventface.jit import kernel

BLOCK = 32
"""Maps are cut into overlapping blocks. One plan serves all sizes, and idle blocks drop out."""


class BlockCorrelator:
    def __init__(self, weights: np.ndarray) -> None:
        channels, side, _ = weights.shape
        self._transform = Transform(channels, BLOCK, BLOCK)
        padding = ((0, 0), (0, BLOCK - side), (0, BLOCK - side))
        self._spectrum = self._transform.forward(np.pad(weights, padding) / BLOCK**2)
        self._valid = BLOCK - side + 1

    def correlate(self, features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The response with the filter's corner at each [row, column] of `wanted`.

        Blocks with nothing wanted are not computed, and hold minus infinity.
        """
        transform, valid = self._transform, self._valid
        response = np.full(wanted.shape, -np.inf, np.float32)
        for top in range(0, wanted.shape[0], valid):
            for left in range(0, wanted.shape[1], valid):
                if _cut_block(features, wanted, top, left, valid, transform.image):
                    transform.run_forward()
                    cross_spectrum(self._spectrum, transform.spectrum, transform.product)
                    transform.run_backward()
                    target = response[top : top + valid, left : left + valid]
                    target[:] = transform.response[: target.shape[0], : target.shape[1]]
        return response


@kernel
def cross_spectrum(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """The sum over channels of conj(first) * second: the spectrum of their correlation."""
    total = out.reshape(-1)
    total[:] = 0
    for channel in range(len(first)):
        a, b = first[channel].reshape(-1), second[channel].reshape(-1)
        for i in range(total.size):
            total[i] += a[i].conjugate() * b[i]


@kernel
def _cut_block(
    features: np.ndarray, wanted: np.ndarray, top: int, left: int, valid: int, block: np.ndarray
) -> bool:
    if not wanted[top : top + valid, left : left + valid].any():
        return False
    rows, columns = min(BLOCK, features.shape[1] - top), min(BLOCK, features.shape[2] - left)
    if rows < BLOCK or columns < BLOCK:
        block.reshape(-1)[:] = 0
    for channel in range(len(features)):
        for row in range(rows):
            source, target = features[channel, top + row, left:], block[channel, row]
            for column in range(columns):
                target[column] = source[column]
    return True
