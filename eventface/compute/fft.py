"""Real two-dimensional FFTs on pyFFTW, planned once for a shape."""

import numpy as np
import pyfftw

# Measured plans differ from run to run, and so would the last bits of every score.
_FLAGS = ("FFTW_ESTIMATE", "FFTW_DESTROY_INPUT")


class Transform:
    """Buffers and plans for [channel, row, column] images. One thread may use it at a time."""

    def __init__(self, channels: int, rows: int, columns: int) -> None:
        half = columns // 2 + 1
        self.image = pyfftw.empty_aligned((channels, rows, columns), np.float32)
        self.spectrum = pyfftw.empty_aligned((channels, rows, half), np.complex64)
        self.product = pyfftw.empty_aligned((rows, half), np.complex64)
        self.response = pyfftw.empty_aligned((rows, columns), np.float32)
        self.run_forward = pyfftw.FFTW(self.image, self.spectrum, (1, 2), flags=_FLAGS).execute
        """From `image` to `spectrum`."""
        self.run_backward = pyfftw.FFTW(
            self.product, self.response, (0, 1), "FFTW_BACKWARD", _FLAGS
        ).execute
        """From `product` to `response`, without dividing by the size."""
        self.run_again = pyfftw.FFTW(self.response, self.product, (0, 1), flags=_FLAGS).execute
        """From `response` forward to `product`."""

    def forward(self, image: np.ndarray) -> np.ndarray:
        self.image[:] = image
        self.run_forward()
        return self.spectrum.copy()

    def backward(self, product: np.ndarray) -> np.ndarray:
        self.product[:] = product
        self.run_backward()
        return self.response * np.float32(1 / self.response.size)
