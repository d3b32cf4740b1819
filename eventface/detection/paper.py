"""The classifier of Ramesh and Yang as they describe it: thresholded KCFs on one count matrix."""

from typing import NamedTuple

import numpy as np

from eventface.compute.boxes import boxes_of
from eventface.compute.fft import Transform
from eventface.compute.kcf import linear_response
from eventface.detection.verify import Verified
from eventface.events.decay import still
from eventface.events.patches import patches
from eventface.events.surface import Surface

SIDE, FACE_SHARE = 48, 0.75
SPECTRUM_SHAPE = (1, SIDE, SIDE + 2)
"""Complex numbers, stored as pairs of floats."""

_TAPER = np.sqrt(np.outer(np.hanning(SIDE), np.hanning(SIDE))).astype(np.float32)


class PaperFilters(NamedTuple):
    """A learner votes for a face if its highest response passes its threshold, else against."""

    spectra: np.ndarray
    thresholds: np.ndarray
    votes: np.ndarray


def count_patches(surface: Surface, candidates: np.ndarray) -> np.ndarray:
    """[candidate, 1, y, x] from the last window's counts, resized to the filters' size."""
    assert surface.count_matrix is not None
    cut = patches(still(surface.count_matrix), candidates, SIDE, FACE_SHARE)[:, None, :, :, 0]
    return (cut - cut.mean((2, 3), keepdims=True)) * _TAPER


def peak_responses(transform: Transform, spectra: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """[patch, learner]"""
    learners, peaks = spectra.view(np.complex64), np.empty((len(cut), len(spectra)), np.float32)
    for row, patch in zip(peaks, map(transform.forward, cut), strict=True):
        row[:] = [linear_response(transform, learner, patch).max() for learner in learners]
    return peaks


class PaperVerifier:
    def __init__(self, filters: PaperFilters) -> None:
        self._filters, self._transform = filters, Transform(1, SIDE, SIDE)

    def running_sums(self, cut: np.ndarray) -> np.ndarray:
        """[patch, learner]: the sum in algorithm 1, up to each learner."""
        spectra, thresholds, votes = self._filters
        above = peak_responses(self._transform, spectra, cut) > thresholds
        return np.cumsum(np.where(above, votes, -votes), axis=1)

    def __call__(self, surface: Surface, candidates: np.ndarray) -> Verified:
        # AdaBoost's sum estimates half the logit.
        sums = self.running_sums(count_patches(surface, candidates))[:, -1]
        return Verified(2 * sums.astype(float), boxes_of(candidates))
