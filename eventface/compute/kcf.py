"""Correlation filters learnt from all cyclic shifts of a patch: Ramesh and Yang, equations 1 to 5.

Patches are [channel, row, column]. A response peaks at the shift by which the content has moved,
so at [0, 0] when it has not, wrapping round for negative shifts.
"""

from typing import Literal

import numpy as np

from eventface.compute.fft import Transform
from eventface.compute.jit import inlined, kernel, subkernel

Kernel = Literal["linear", "gaussian"]


def desired_response(rows: int, columns: int, sigma: float) -> np.ndarray:
    """g in equation 1: a Gaussian at zero shift."""
    y, x = np.fft.fftfreq(rows, 1 / rows), np.fft.fftfreq(columns, 1 / columns)
    return np.exp(-(y[:, None] ** 2 + x**2) / (2 * sigma**2)).astype(np.float32)


class _Filter:
    def __init__(self, transform: Transform, sigma: float, regularisation: float) -> None:
        self._transform = transform
        self._regularisation = regularisation
        # g is even, so its spectrum is real.
        rows, columns = transform.response.shape
        self._desired = transform.forward(desired_response(rows, columns, sigma))[0].real.copy()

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
        self._alpha = np.zeros_like(transform.product)

    def learn(self, patch: np.ndarray, rate: float) -> None:
        spectrum = self._transform.forward(patch)
        own = self._kernel_spectrum(spectrum, spectrum)
        _regress(self._alpha, self._desired, own, self._regularisation, rate)
        self._template += rate * (spectrum - self._template)

    def respond(self, patch: np.ndarray) -> np.ndarray:
        """Equation 5. The next use of the transform overwrites the result."""
        transform = self._transform
        transform.image[:] = patch
        transform.run_forward()
        product = self._kernel_spectrum(self._template, transform.spectrum)
        product *= self._alpha
        transform.run_backward()
        return transform.response

    def _kernel_spectrum(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The spectrum of the kernel between one patch and every shift of the other."""
        transform = self._transform
        cross_spectrum(first, second, transform.product)
        if self._kernel == "gaussian":
            transform.run_backward()
            _to_exponents(transform.response, first, second, self._bandwidth)
            np.exp(transform.response, out=transform.response)
            transform.run_again()
        return transform.product


@kernel
def _regress(
    alpha: np.ndarray, desired: np.ndarray, own: np.ndarray, regularisation: float, rate: float
) -> None:
    """Move alpha towards g / (k + lambda), over the size that the way back leaves in."""
    size = len(alpha) * 2 * (alpha.shape[1] - 1)
    for row in range(len(alpha)):
        for column in range(alpha.shape[1]):
            wanted = desired[row, column] / ((own[row, column].real + regularisation) * size)
            alpha[row, column] += rate * (wanted - alpha[row, column].real)


@kernel
def _to_exponents(
    correlation: np.ndarray, first: np.ndarray, second: np.ndarray, bandwidth: float
) -> None:
    """In place, from the unscaled correlation of two spectra to -(mean distance / bandwidth)²."""
    flat, energy = correlation.reshape(-1), _energy(first) + _energy(second)
    gain = np.float32(-1 / (bandwidth**2 * len(first) * flat.size**2))
    for i in range(flat.size):
        flat[i] = max(energy - flat[i] - flat[i], np.float32(0)) * gain


@kernel
def cross_spectrum(first: np.ndarray, second: np.ndarray, out: np.ndarray) -> None:
    """The sum over channels of conj(first) * second: the spectrum of their correlation."""
    total = out.reshape(-1)
    total[:] = 0
    for channel in range(len(first)):
        a, b = first[channel].reshape(-1), second[channel].reshape(-1)
        for i in range(total.size):
            total[i] += a[i].conjugate() * b[i]


@inlined
def _energy(half_spectrum: np.ndarray) -> np.float32:
    """Parseval's sum for an image of even width, whose inner columns each stand for two."""
    values, width = half_spectrum.reshape(-1), half_spectrum.shape[2]
    whole = edges = np.float32(0)
    for i in range(values.size):
        whole += values[i].real * values[i].real + values[i].imag * values[i].imag
    for i in range(0, values.size, width):
        for value in (values[i], values[i + width - 1]):
            edges += value.real * value.real + value.imag * value.imag
    return whole + whole - edges


@kernel
def peak_shift(response: np.ndarray) -> tuple[float, float, float]:
    """The peak's x and y, signed and refined by a parabola, and its height."""
    rows, columns = response.shape
    row, column = divmod(response.argmax(), columns)
    peak = response[row, column]
    x = column + _vertex(response[row, column - 1], peak, response[row, (column + 1) % columns])
    y = row + _vertex(response[row - 1, column], peak, response[(row + 1) % rows, column])
    return x - columns * (x > columns / 2), y - rows * (y > rows / 2), peak


@subkernel
def _vertex(before: float, peak: float, after: float) -> float:
    return (after - before) / max(2 * (2 * peak - before - after), 1e-9)
