"""Deep and HDR pictures, as the 8-bit sRGB that the rest of the package works in."""

import functools

import cv2
import numpy as np

from eventface.compute.jit import kernel

PQ, HLG = 16, 18
"""The numbers of the two HDR transfer functions, in ITU-T H.273."""
# ITU-R BT.2408: where white paper lies, and the display that HLG is made for.
_WHITE_NITS, _HLG_PEAK_NITS = 203.0, 1000.0
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
# Light above this share of white is squeezed in below it. The table ends at BRIGHTEST times white.
_KNEE, _BRIGHTEST, _LEVELS = 0.7, 4.0, 2**16


def eight_bit(image: np.ndarray, peak: float | None = None) -> np.ndarray:
    """A deeper picture is stretched to its brightest pixel, as sensors fill only some bits."""
    if image.dtype == np.uint8:
        return image
    if image.dtype.kind == "f":
        image = np.nan_to_num(image, posinf=0).clip(0)
    lowest_peak = 1 if image.dtype.kind == "f" else 255
    return cv2.convertScaleAbs(image, alpha=255 / max(peak or float(image.max()), lowest_peak))


def tone_map(image: np.ndarray, transfer: int) -> np.ndarray:
    """From 16-bit RGB in BT.2020, with the transfer function PQ or HLG."""
    flat = np.ascontiguousarray(image).reshape(-1, 3)
    return _map_pixels(flat, _light(transfer), _display_levels()).reshape(image.shape)


@functools.cache
def _light(transfer: int) -> np.ndarray:
    """For each 16-bit value, as a share of white. The constants are those of ITU-R BT.2100."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = _HLG_PEAK_NITS * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
    return (nits / _WHITE_NITS).astype(np.float32)


@functools.cache
def _display_levels() -> np.ndarray:
    light = np.linspace(0, _BRIGHTEST, _LEVELS)
    squeezed = _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE))
    light = np.where(light < _KNEE, light, squeezed)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


@kernel
def _map_pixels(pixels: np.ndarray, light: np.ndarray, levels: np.ndarray) -> np.ndarray:
    out, matrix = np.empty(pixels.shape, np.uint8), _BT2020_TO_BT709
    for i in range(len(pixels)):
        red, green, blue = light[pixels[i, 0]], light[pixels[i, 1]], light[pixels[i, 2]]
        for channel in range(3):
            mixed = (
                matrix[channel, 0] * red + matrix[channel, 1] * green + matrix[channel, 2] * blue
            )
            out[i, channel] = levels[min(max(int(mixed * (_LEVELS / _BRIGHTEST)), 0), _LEVELS - 1)]
    return out
