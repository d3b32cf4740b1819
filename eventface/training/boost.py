"""AdaBoost (Ramesh and Yang, algorithm 1), and the cascade of filters trained with it."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from eventface.compute.boxes import candidates_of
from eventface.detection.cascade import Cascade
from eventface.events.decay import FadingSurface
from eventface.events.features import (
    CHANNELS,
    FACE_CELLS,
    NORMALISING_REACH,
    WINDOW_CELLS,
    as_floats,
    cell_features,
)
from eventface.training import mining
from eventface.training.examples import Example
from eventface.training.snapshots import surface_of
from eventface.training.staging.scene import SIDE
from eventface.training.workers import Workers

WINDOW_SHAPE = (CHANNELS, WINDOW_CELLS, WINDOW_CELLS)
SPARE = 10
"""One in so many snapshots is kept for setting the floors."""
SNAPSHOTS_PER_MINING = 6_000
BACKGROUNDS_PER_SNAPSHOT = 5
# Background is mined afresh before these rounds, with the filters so far.
MINING_ROUNDS = (1, 4, 12)
SAMPLES_PER_FIT = 40_000
RIDGE, WHITENING_FLOOR = 0.01, 1.0
REFITS, REFIT_STEPS, REFIT_BATCH, REFIT_RATE = 3, 2000, 256, 0.002
# A weak filter's response is scaled so that this share of the samples is clipped.
CLIPPED_SHARE = 0.3
# The share of training faces that the first floor drops, and that all the floors drop together.
FIRST_LOSS, TOTAL_LOSS = 0.01, 0.03


def distribution(scores: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """D_t: exp(-y H(x)), normalised so that faces and background weigh the same."""
    weights = np.exp(-signs * scores)
    for side in (signs > 0, signs < 0):
        weights[side] /= 2 * weights[side].sum()
    return weights


def vote(answers: np.ndarray, signs: np.ndarray, weights: np.ndarray) -> float:
    """alpha_t, for answers from -1 to 1. For answers of -1 or 1 the error is the paper's e_t."""
    error = np.clip((1 - weights @ (answers * signs)) / 2, 1e-4, 1 - 1e-4)
    return float(np.log((1 - error) / error) / 2)


def window_features(fading: FadingSurface, candidates: np.ndarray) -> np.ndarray:
    """One flat row for each candidate: what the scan would see there."""
    side, inner = (
        WINDOW_CELLS + 2 * NORMALISING_REACH,
        slice(NORMALISING_REACH, NORMALISING_REACH + WINDOW_CELLS),
    )
    rows = np.empty((len(candidates), np.prod(WINDOW_SHAPE)), np.float32)
    for row, (x, y, size) in zip(rows, candidates[:, :3], strict=True):
        cell = size / FACE_CELLS
        around = cell_features(fading, x - cell * side / 2, y - cell * side / 2, cell, side, side)
        row[:] = as_floats(around)[:, inner, inner].ravel()
    return rows


def train_cascade(
    snapshots: Sequence[Example], rounds: int, workers: Workers, rng: np.random.Generator
) -> Cascade:
    faces = _face_rows(snapshots[len(snapshots) // SPARE :], workers, rng)
    # Floors that were set on the faces which the filters have learnt would drop too many others.
    spare = _face_rows(snapshots[: len(snapshots) // SPARE], workers, rng)
    spare = spare if len(spare) else faces
    rows = np.vstack([faces, _background_rows(snapshots, None, workers, rng)])
    # A first draft finds the background that the real first filter must learn to tell apart.
    draft = _add_filter(None, rows, len(faces), workers, rng)
    rows = np.vstack([rows, _background_rows(snapshots, draft, workers, rng)])
    cascade = _add_filter(None, rows, len(faces), workers, rng)
    for done in range(1, rounds):
        if done in MINING_ROUNDS:
            rows = np.vstack([rows, _background_rows(snapshots, cascade, workers, rng)])
        cascade = _add_filter(cascade, rows, len(faces), workers, rng)
        workers.progress("Boosting filters", done + 1, rounds)
    for refit in range(REFITS if rounds > 1 else 0):
        if refit:
            rows = np.vstack([rows, _background_rows(snapshots, cascade, workers, rng)])
        cascade = _with_floors(_refit_jointly(cascade, rows, len(faces), workers, rng), spare)
    return cascade


def _refit_jointly(
    cascade: Cascade, rows: np.ndarray, faces: int, workers: Workers, rng: np.random.Generator
) -> Cascade:
    """Greedy rounds stall, so the votes and all filters but the scan's are refitted together."""
    import torch  # The paper's preset needs this module, but no PyTorch.

    sample, count = rows[:: len(rows) // 20_000 + 1], len(cascade.votes)
    mean, begun = sample.mean(0), cascade.filters.reshape(count, -1).T
    # Neighbouring cells are much alike, so steps are partly whitened. Wholly, they would fit noise.
    variances, axes = np.linalg.eigh(np.cov(sample, rowvar=False, dtype=np.float32))
    whitening = torch.tensor(axes / np.sqrt(variances + WHITENING_FLOOR))
    change = torch.zeros(len(begun) + 1, count, requires_grad=True)
    votes = torch.tensor(np.maximum(cascade.votes, 0.3), requires_grad=True)
    offset, is_free = torch.zeros(1, requires_grad=True), torch.arange(count) > 0

    def bank() -> tuple[torch.Tensor, torch.Tensor]:
        weights = torch.tensor(begun) + whitening @ change[:-1] * is_free
        return weights, torch.tensor(cascade.biases + mean @ begun) + change[-1] * is_free

    steps, truth = (
        min(REFIT_STEPS, faces // 8 + 1),
        (torch.arange(2 * REFIT_BATCH) < REFIT_BATCH).float(),
    )
    optimiser = torch.optim.AdamW([change, votes, offset], REFIT_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for step in range(steps):
        picked = np.r_[
            rng.integers(faces, size=REFIT_BATCH), rng.integers(faces, len(rows), REFIT_BATCH)
        ]
        weights, biases = bank()
        answers = torch.addmm(biases, torch.from_numpy(rows[picked] - mean), weights).clamp(-1, 1)
        logits = answers @ votes.abs() + offset
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, truth).backward()
        optimiser.step()
        schedule.step()
        workers.progress("Refitting filters", step + 1, steps)
    filters, centred, voted = (part.numpy(force=True) for part in (*bank(), votes.abs()))
    shaped = np.ascontiguousarray(filters.T).reshape(cascade.filters.shape)
    return Cascade(shaped, centred - mean @ filters, voted, cascade.floors)


def _running_scores(cascade: Cascade, rows: np.ndarray) -> np.ndarray:
    responses = rows @ cascade.filters.reshape(len(cascade.filters), -1).T + cascade.biases
    return np.cumsum(np.clip(responses, -1, 1) * cascade.votes, axis=1)


def _add_filter(
    cascade: Cascade | None,
    rows: np.ndarray,
    faces: int,
    workers: Workers,
    rng: np.random.Generator,
) -> Cascade:
    """One round of boosting. The first `faces` rows are faces."""
    signs = np.where(np.arange(len(rows)) < faces, 1.0, -1.0)
    scores = np.zeros(len(rows)) if cascade is None else _running_scores(cascade, rows)[:, -1]
    weights = distribution(scores, signs)
    chosen = rng.choice(len(rows), min(SAMPLES_PER_FIT, len(rows)), p=weights)
    direction, bias = _ridge_filter(rows[chosen], signs[chosen], workers)
    responses = rows @ direction + bias
    # The scan ranks candidates by the first filter, so that one is hardly clipped.
    clipped = CLIPPED_SHARE if cascade else 0.02
    gain = 1 / max(np.quantile(np.abs(responses[chosen]), 1 - clipped), 1e-6)
    alpha = max(vote(np.clip(responses * gain, -1, 1), signs, weights), 1e-3)
    added: tuple = (direction.reshape(1, *WINDOW_SHAPE) * gain, [bias * gain], [alpha], [0.0])
    if cascade is not None:
        added = tuple(map(np.concatenate, zip(cascade, added, strict=True)))
    return _with_floors(Cascade(*(np.asarray(part, np.float32) for part in added)), rows[:faces])


def _ridge_filter(
    rows: np.ndarray, signs: np.ndarray, workers: Workers
) -> tuple[np.ndarray, float]:
    mean = rows.mean(0)
    rows -= mean
    covariance = sum(workers.pool.map(lambda part: part.T @ part, np.array_split(rows, 4)))
    covariance = covariance / len(rows) + RIDGE * np.eye(rows.shape[1])
    target = signs.astype(np.float32) @ rows / len(rows)
    direction = scipy.linalg.solve(covariance, target, assume_a="pos").astype(np.float32)
    return direction, float(signs.mean() - mean @ direction)


def _with_floors(cascade: Cascade, faces: np.ndarray) -> Cascade:
    """Each floor drops a few more of the faces that are left."""
    running, stages = _running_scores(cascade, faces), len(cascade.votes)
    floors = np.empty(stages, np.float32)
    for stage in range(stages):
        loss = FIRST_LOSS if stage == 0 else (TOTAL_LOSS - FIRST_LOSS) / (stages - 1)
        floors[stage] = np.quantile(running[:, stage], loss)
        running = running[running[:, stage] >= floors[stage] - 1e-6]
    return cascade._replace(floors=floors)


def _face_rows(
    snapshots: Sequence[Example], workers: Workers, rng: np.random.Generator
) -> np.ndarray:
    """Each as it is, and in a mirror."""

    def cut(index: int, rng: np.random.Generator) -> np.ndarray:
        image, faces, unclear = snapshot = snapshots[index // 2]
        if index % 2:
            faces = faces * (-1, 1, 1, 1) + (SIDE - faces[:, 2:3]) * (1, 0, 0, 0)
            snapshot = Example(image[:, ::-1].copy(), faces, unclear)
        # As far off as the scan's nearest cell and scale can be.
        candidates = mining.jitter(candidates_of(faces), 0.03, 0.06, rng)
        return window_features(surface_of(snapshot), candidates)

    rows = workers.each("Cutting out faces", cut, 2 * len(snapshots), rng)
    return np.vstack([np.empty((0, np.prod(WINDOW_SHAPE)), np.float32), *rows])


def _background_rows(
    snapshots: Sequence[Example],
    cascade: Cascade | None,
    workers: Workers,
    rng: np.random.Generator,
) -> np.ndarray:
    order = rng.permutation(len(snapshots))[:SNAPSHOTS_PER_MINING]
    propose = mining.proposer(cascade) if cascade else None

    def cut(index: int, rng: np.random.Generator) -> np.ndarray:
        snapshot = snapshots[order[index]]
        fading, most = surface_of(snapshot), BACKGROUNDS_PER_SNAPSHOT
        candidates = propose(fading, most, rng) if propose else mining.random_candidates(most, rng)
        return window_features(fading, candidates[mining.is_background(candidates, snapshot)])

    return np.vstack(workers.each("Mining background", cut, len(order), rng))
