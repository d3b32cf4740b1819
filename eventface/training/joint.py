"""Fitting layers of filters jointly, on faces and mined background."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from eventface.compute import simd
from eventface.compute.boxes import boxes_of, candidates_of, iou
from eventface.compute.layers import Layer, decode_boxes, encode_boxes
from eventface.compute.network import Network
from eventface.compute.simd import LANES
from eventface.detection.cascade import Cascade
from eventface.training import mining
from eventface.training.gradients import backpropagate, optimiser_step
from eventface.training.snapshots import Snapshot
from eventface.training.workers import Workers

# (side, filters, stride) of each layer. Together they reduce a patch to one position.
SHAPES = ((4, 16, 2), (3, 32, 2), (3, 64, 1), (3, 96, 2), (4, 128, 1), (1, LANES, 1))
STAGE2_SHAPES = ((4, 16, 4), (3, 32, 1), (2, 32, 2), (3, 64, 1), (1, LANES, 1))
# A step is SHARDS batches, worked on side by side, of so many faces and background candidates.
SHARDS, FACES, BACKGROUNDS = 4, 28, 36
# The rate rises over the first steps, and falls to zero over this last share of them.
LEARNING_RATE, WARM_UP_STEPS, DECAY_SHARE = 0.008, 100, 0.9
BOX_WEIGHT = 1.0
PROPOSALS, RANDOM_CANDIDATES = 9, 1
# Background is drawn in proportion to its last score plus this, so that all of it recurs.
EASY_WEIGHT, UNSEEN_SCORE = 0.025, 0.3
STEPS_PER_DRAW = 250


class _Candidates(NamedTuple):
    snapshot: np.ndarray
    candidates: np.ndarray
    boxes: np.ndarray


Proposer = Callable[[Any, np.random.Generator], np.ndarray]
"""Gives candidates in an example that might be taken for faces."""


class Learner(Protocol):
    """A network, and how it sees an example."""

    network: Network

    def patch(self, example: Any, candidate: np.ndarray, mirrored: bool) -> np.ndarray: ...


class EventStage:
    """Stage 2 or 3, as JointFit trains it."""

    def __init__(self, layers: Sequence[Layer], side: int, cascade: Cascade) -> None:
        self.network, self._side, self._propose = Network(layers), side, mining.proposer(cascade)

    def patch(self, snapshot: Snapshot, candidate: np.ndarray, mirrored: bool) -> np.ndarray:
        return snapshot.patch(candidate, self._side, mirrored)

    def propose(self, snapshot: Snapshot, rng: np.random.Generator) -> np.ndarray:
        return self._propose(snapshot.fading(), PROPOSALS, rng)


def random_layers(
    channels: int, shapes: Sequence[tuple[int, ...]], rng: np.random.Generator
) -> list[Layer]:
    layers = []
    for side, filters, stride in shapes:
        weights = simd.aligned(rng.standard_normal((side, side, channels, filters), np.float32))
        weights *= np.sqrt(2 / weights[..., 0].size)
        layers.append(Layer(weights, np.zeros(filters, np.float32), stride))
        channels = filters
    layers[-1].weights[:] = 0
    return layers


class JointFit:
    """Improves layers in place, over rounds that may each bring new snapshots."""

    def __init__(self, learner: Learner, steps: int, rate: float, workers: Workers) -> None:
        self._learner, self._steps, self._rate, self._workers = learner, steps, rate, workers
        self._done = 0
        self._velocities = [
            np.zeros((layer.weights[..., 0].size + 1, layer.bias.size), np.float32)
            for layer in learner.network.layers
        ]

    def run_until(
        self,
        stop: int,
        snapshots: Sequence[mining.Example],
        propose: Proposer,
        rng: np.random.Generator,
    ) -> Iterator[None]:
        """Take the steps up to `stop`, yielding now and then for a checkpoint."""
        faces = _gather([snapshot.faces for snapshot in snapshots])
        background = _mine(snapshots, propose, self._workers, rng)
        scores = np.full(len(background.candidates), UNSEEN_SCORE)
        run_shard = partial(_shard_gradients, self._learner, snapshots, faces, background)
        while self._done < stop:
            odds = (scores + EASY_WEIGHT) / (scores + EASY_WEIGHT).sum()
            shape = (min(STEPS_PER_DRAW, stop - self._done), SHARDS, BACKGROUNDS)
            for chosen in rng.choice(len(scores), shape, p=odds):
                shards = self._workers.pool.map(run_shard, chosen, rng.spawn(SHARDS))
                gradients, scores[chosen], boxes = zip(*shards, strict=True)
                _follow_false_alarms(
                    background, chosen.ravel(), np.vstack(boxes), scores, snapshots
                )
                self._step(map(sum, zip(*gradients, strict=True)))
            yield

    def _step(self, gradients: Iterable) -> None:
        left = (self._steps - self._done) / self._steps
        self._done += 1
        rate = self._rate * min(self._done / WARM_UP_STEPS, 1, left / DECAY_SHARE)
        list(
            self._workers.pool.map(
                optimiser_step,
                self._learner.network.layers,
                gradients,
                self._velocities,
                repeat(rate),
            )
        )
        self._workers.progress("Fitting layers", self._done, self._steps)


def _gather(boxes: Sequence[np.ndarray]) -> _Candidates:
    owners = np.repeat(np.arange(len(boxes)), [len(part) for part in boxes])
    return _Candidates(owners, candidates_of(np.vstack(boxes)), np.vstack(boxes))


def _mine(
    snapshots: Sequence[mining.Example],
    propose: Proposer,
    workers: Workers,
    rng: np.random.Generator,
) -> _Candidates:
    def mine(index: int, rng: np.random.Generator) -> np.ndarray:
        snapshot = snapshots[index]
        proposed = propose(snapshot, rng)
        near_faces = mining.jitter(candidates_of(snapshot.faces), 0.5, 0.4, rng)
        candidates = np.vstack(
            [proposed, near_faces, mining.random_candidates(snapshot.shape, RANDOM_CANDIDATES, rng)]
        )
        return boxes_of(candidates[mining.is_background(candidates, snapshot)])

    return _gather(workers.each("Mining for the layers", mine, len(snapshots), rng))


def _follow_false_alarms(
    background: _Candidates,
    chosen: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    snapshots: Sequence[mining.Example],
) -> None:
    """A track moves to the box that the layers give, so a false alarm is chased there too."""
    alarms = scores[chosen] > 0.4
    for index, candidate in zip(chosen[alarms], candidates_of(boxes[alarms]), strict=True):
        snapshot = snapshots[background.snapshot[index]]
        if (
            candidate[2] > mining.SMALLEST_CANDIDATE * 0.8
            and mining.is_background(candidate[None], snapshot)[0]
        ):
            background.candidates[index] = candidate


def _shard_gradients(
    learner: Learner,
    snapshots: Sequence[mining.Example],
    faces: _Candidates,
    background: _Candidates,
    chosen: np.ndarray,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The gradients of one batch, and the scores and boxes given to its background."""
    picked = rng.integers(len(faces.candidates), size=FACES)
    # Close, as when tracking, or as far off as a proposal.
    spread = rng.uniform(0.02, 0.16, (FACES, 1))
    near = mining.jitter(faces.candidates[picked], spread, 1.5 * spread, rng)
    candidates = np.vstack([near, mining.jitter(background.candidates[chosen], 0.02, 0.03, rng)])
    owners = np.concatenate([faces.snapshot[picked], background.snapshot[chosen]])
    mirrored = rng.random(len(candidates)) < 0.5
    cuts = zip(owners, candidates, mirrored, strict=True)
    batch = np.array([learner.patch(snapshots[i], *how) for i, *how in cuts])
    traces = learner.network.trace(batch)
    outputs = traces[-1].activations[:, 0, 0].copy()
    outputs[mirrored, 1] *= -1
    scores = expit(outputs[:, 0])
    pairs = zip(boxes_of(near), boxes_of(faces.candidates[picked]), strict=True)
    overlaps = np.array([iou(*pair) for pair in pairs])
    # Logistic loss on the score, and Huber loss on the box.
    errors = np.zeros_like(outputs)
    errors[:FACES, 0] = (scores[:FACES] - 1) * (overlaps >= mining.FACE_IOU)
    errors[FACES:, 0] = scores[FACES:]
    misses = outputs[:FACES, 1:5] - encode_boxes(faces.boxes[picked], near)
    usable = overlaps[:, None] >= mining.BACKGROUND_IOU
    errors[:FACES, 1:5] = BOX_WEIGHT * np.clip(misses, -0.3, 0.3) * usable
    errors[mirrored, 1] *= -1
    boxes = decode_boxes(outputs[FACES:], candidates[FACES:])
    return backpropagate(learner.network.layers, traces, errors), scores[FACES:], boxes
