"""Training as in the paper: one KCF for 20 count matrices of a face, and discrete AdaBoost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eventface.compute.boxes import candidates_of
from eventface.compute.fft import Transform
from eventface.compute.kcf import LinearFilter
from eventface.core.errors import EventfaceError
from eventface.core.settings import Settings
from eventface.detection.paper import SIDE, PaperFilters, count_patches, peak_responses
from eventface.evaluation.sequences import LabelledSequence
from eventface.events.surface import Surface
from eventface.formats.labels import is_ignored
from eventface.training import mining
from eventface.training.boost import distribution, vote
from eventface.training.recordings import active_points, labelled_windows

MATRICES_PER_FILTER, ROUNDS = 20, 50
PEAK_SIGMA, REGULARISATION, LEARNING_RATE = 2.0, 10.0, 0.1
MOST_LEARNERS, MOST_SAMPLES = 400, 12_000
BACKGROUND_TRIES = 20
FACE_FREE_SIZES = (40, 160)


class Sample(NamedTuple):
    is_face: bool
    patch: np.ndarray


def labelled_candidates(
    sequence: LabelledSequence, rng: np.random.Generator
) -> Iterator[tuple[Surface, np.ndarray, np.ndarray]]:
    """For each labelled window: its leftmost face, an active candidate that is none, and a mask."""
    for surface, _, faces in labelled_windows(sequence, Settings().window_us, keep_counts=True):
        boxes = faces[:, :4].copy()
        clear = boxes[~is_ignored(faces)]
        face = candidates_of(clear[np.argsort(clear[:, 0])[:1]])
        points = active_points(surface, BACKGROUND_TRIES, rng)
        size = face[0, 2] if len(face) else rng.uniform(*FACE_FREE_SIZES)
        others = np.column_stack([points, np.full(len(points), size)])
        others = others[mining.overlap_with(others, boxes) < mining.BACKGROUND_IOU][:1]
        yield surface, np.vstack([face, others]), np.arange(len(face) + len(others)) < len(face)


def samples(sequence: LabelledSequence, rng: np.random.Generator) -> Iterator[Sample]:
    for surface, candidates, is_face in labelled_candidates(sequence, rng):
        yield from map(Sample, is_face, count_patches(surface, candidates), strict=True)


def fit_paper_filters(clips: Sequence[Sequence[Sample]], rounds: int) -> PaperFilters:
    transform = Transform(1, SIDE, SIDE)
    spectra = [spectrum for clip in clips for spectrum in _learners(clip, transform)]
    everything = [sample for clip in clips for sample in clip]
    if not spectra or all(sample.is_face for sample in everything):
        raise EventfaceError(
            f"the paper preset needs videos or recordings with {MATRICES_PER_FILTER} "
            "labelled views of a face, and some background"
        )
    candidates = np.array(spectra[:: len(spectra) // MOST_LEARNERS + 1]).view(np.float32)
    kept = np.linspace(0, len(everything) - 1, min(len(everything), MOST_SAMPLES)).astype(int)
    signs = np.array([1.0 if everything[i].is_face else -1.0 for i in kept])
    peaks = peak_responses(transform, candidates, np.array([everything[i].patch for i in kept]))
    order, scores, chosen = np.argsort(peaks, axis=0), np.zeros(len(signs)), []
    for _ in range(rounds):
        weights = distribution(scores, signs)
        learner, threshold = sweep_thresholds(peaks, order, signs * weights)
        answers = np.where(peaks[:, learner] > threshold, 1.0, -1.0)
        alpha = vote(answers, signs, weights)
        scores += alpha * answers
        chosen.append((candidates[learner], threshold, alpha))
    return PaperFilters(*(np.array(part, np.float32) for part in zip(*chosen, strict=True)))


def sweep_thresholds(
    peaks: np.ndarray, order: np.ndarray, signed_weights: np.ndarray
) -> tuple[int, float]:
    """The learner and threshold whose weighted error is furthest from a half."""
    agreement = signed_weights.sum() - 2 * np.cumsum(signed_weights[order], axis=0)
    rank, learner = np.unravel_index(np.abs(agreement).argmax(), agreement.shape)
    return int(learner), float(peaks[order[rank, learner], learner])


def _learners(clip: Sequence[Sample], transform: Transform) -> Iterator[np.ndarray]:
    faces = [sample.patch for sample in clip if sample.is_face]
    for stop in range(MATRICES_PER_FILTER, len(faces) + 1, MATRICES_PER_FILTER):
        learner = LinearFilter(transform, PEAK_SIGMA, REGULARISATION)
        for seen, patch in enumerate(faces[stop - MATRICES_PER_FILTER : stop], 1):
            learner.learn(patch, max(1 / seen, LEARNING_RATE))
        yield learner.spectrum()
