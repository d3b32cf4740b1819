"""Correlation filters learnt from all cyclic shifts of a patch: Ramesh and Yang, equations 1 to 5.

Patches are [channel, row, column]. A response peaks at the shift by which the content has moved,
so at [0, 0] when it has not, wrapping round for negative shifts.
"""

from typing import Literal

import numpy as np

from eventface.detection.correlate import cross_spectrum
from eventface.detection.fft import Transform
from eventface.jit import kernel

Kernel = Literal["linear", "gaussian"]


def desired_response(rows: int, columns: int, sigma: float) -> np.ndarray:
    """g in equation 1: a Gaussian at zero shift."""
    y, x = np.fft.fftfreq(rows, 1 / rows), np.fft.fftfreq(columns, 1 / columns)
    return np.exp(-(y[:, None] ** 2 + x**2) / (2 * sigma**2)).astype(np.float32)


class _Filter:
    def __init__(self, transform: Transform, sigma: float, regularisation: float) -> None:
        self._transform = transform
        self._regularisation = np.float32(regularisation)
        # g is even, so its spectrum is real.
        rows, columns = transform.response.shape
        self._desired = transform.forward(desired_response(rows, columns, sigma))[0].real

    def _cross(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = np.empty_like(first[0])
        cross_spectrum(first, second, product)
        return product


class LinearFilter(_Filter):
    """The minimiser of equation 1, kept as a running numerator A and denominator B."""

    def __init__(self, transform: Transform, sigma: float, regularisation: float) -> None:
        super().__init__(transform, sigma, regularisation)
        self._numerator = np.zeros_like(transform.spectrum)
        self._denominator = np.zeros_like(self._desired)

    def learn(self, patch: np.ndarray, rate: float) -> None:
        """Equation 3. A rate of 1 starts afresh."""
        spectrum = self._transform.forward(patch)
        self._numerator += rate * (self._desired * spectrum - self._numerator)
        self._denominator += rate * (self._cross(spectrum, spectrum).real - self._denominator)

    def spectrum(self) -> np.ndarray:
        """H in equation 2."""
        return self._numerator / (self._denominator + self._regularisation)

    def respond(self, patch: np.ndarray) -> np.ndarray:
        return linear_response(self._transform, self.spectrum(), self._transform.forward(patch))


def linear_response(transform: Transform, learnt: np.ndarray, patch: np.ndarray) -> np.ndarray:
    """Equation 4, from the spectra of a filter and a patch."""
    cross_spectrum(learnt, patch, transform.product)
    return transform.backward(transform.product)


class KernelFilter(_Filter):
    """The same regression in its dual form: a template and the weights alpha."""

    def __init__(
        self,
        transform: Transform,
        sigma: float,
        regularisation: float,
        kernel: Kernel = "gaussian",
        bandwidth: float = 0.7,
    ) -> None:
        super().__init__(transform, sigma, regularisation)
        self._kernel, self._bandwidth = kernel, bandwidth
        self._template = np.zeros_like(transform.spectrum)
        self._alpha = np.zeros_like(self._desired)

    def learn(self, patch: np.ndarray, rate: float) -> None:
        spectrum = self._transform.forward(patch)
        own = self._kernel_spectrum(spectrum, spectrum).real
        self._alpha += rate * (self._desired / (own + self._regularisation) - self._alpha)
        self._template += rate * (spectrum - self._template)

    def respond(self, patch: np.ndarray) -> np.ndarray:
        """Equation 5."""
        spectrum = self._transform.forward(patch)
        return self._transform.backward(
            self._kernel_spectrum(self._template, spectrum) * self._alpha
        )

    def _kernel_spectrum(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The spectrum of the kernel between one patch and every shift of the other."""
        product = self._cross(first, second)
        if self._kernel == "linear":
            return product
        transform = self._transform
        energy = (_energy(first) + _energy(second)) / transform.response.size
        distances = np.maximum(energy - 2 * transform.backward(product), 0)
        similarity = np.exp(
            distances * np.float32(-1 / (self._bandwidth**2 * transform.image.size))
        )
        return transform.forward(similarity)[0]


@kernel
def _energy(half_spectrum: np.ndarray) -> float:
    """Parseval's sum for an image of even width, whose inner columns each stand for two."""
    total, last = 0.0, half_spectrum.shape[2] - 1
    for line in half_spectrum.reshape(-1, last + 1):
        for column, value in enumerate(line):
            total += (2 if 0 < column < last else 1) * (value.real**2 + value.imag**2)
    return total


@kernel
def peak_shift(response: np.ndarray) -> tuple[float, float, float]:
    """The peak's x and y, signed and refined by a parabola, and its height."""
    rows, columns = response.shape
    row, column = divmod(response.argmax(), columns)
    peak = response[row, column]
    x = column + _vertex(response[row, column - 1], peak, response[row, (column + 1) % columns])
    y = row + _vertex(response[row - 1, column], peak, response[(row + 1) % rows, column])
    return x - columns * (x > columns / 2), y - rows * (y > rows / 2), peak


@kernel
def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / max(2 * (2 * peak - before - after), 1e-9)
