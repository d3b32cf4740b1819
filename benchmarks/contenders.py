"""Running eventface and the peers on the same sequence."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.peers import ByteTrackSettings, Found, Peer, fast_yunet
from eventface import Detector, Face, Result, Settings
from eventface.core.results import Frame
from eventface.evaluation.frame_sequences import run_frames
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    pair_with_labels,
    run_detector,
)
from eventface.events.surface import Surface
from eventface.simulation.footage import Shot
from eventface.training.recordings import labelled_windows

EVERYTHING = Settings(min_score=0)


def run_eventface(sequence: LabelledSequence, settings: Settings = EVERYTHING) -> SequenceResult:
    return _portable(run_detector(sequence, Detector(sequence.size, settings)))


def run_alone(sequence: LabelledSequence, peer: Peer) -> SequenceResult:
    """With no tracker, only the scored windows need a look."""
    windows = labelled_windows(sequence, EVERYTHING.window_us)
    results = [peer.result(surface) for surface, _, _ in windows]
    return _portable(pair_with_labels(sequence, results, EVERYTHING.window_us))


def run_tracked(sequence: LabelledSequence, peer: Peer) -> SequenceResult:
    return _portable(run_detector(sequence, Detector(sequence.size, EVERYTHING, finder=peer)))


def frames_of(shots: Sequence[Shot]) -> LabelledSequence:
    frames = [Frame(shot.t_us, shot.image) for shot in shots]
    labels, size = {shot.t_us: shot.faces for shot in shots}, shots[0].image.shape[::-1]
    return LabelledSequence("", False, size, False, lambda: frames, labels)


def run_eventface_on_frames(sequence: LabelledSequence) -> SequenceResult:
    return _portable(run_frames(sequence, EVERYTHING))


def window_detections(sequence: LabelledSequence, peer: Peer) -> dict[int, Found]:
    surface = Surface(sequence.size, EVERYTHING.window_us)
    return {t_us: peer.find(surface) for t_us in surface.play(sequence.play())}


def frame_detections(sequence: LabelledSequence, variant: str) -> dict[int, Found]:
    return {frame.t_us: fast_yunet(variant)(frame.image) for frame in sequence.play()}


def run_bytetrack(
    sequence: LabelledSequence, found: dict[int, Found], settings: ByteTrackSettings
) -> SequenceResult:
    """Each box that it gives an id counts as reported, whatever its score."""
    import supervision

    times_us = list(found)
    period_us = times_us[1] - times_us[0]
    with warnings.catch_warnings(action="ignore"):  # Later versions of supervision drop it.
        tracker = supervision.ByteTrack(**settings._asdict(), frame_rate=1e6 / period_us)
    results = []
    for t_us, (scores, boxes) in found.items():
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        tracked = tracker.update_with_detections(supervision.Detections(corners, confidence=scores))
        faces = tuple(
            Face(int(track_id), x0, y0, x1 - x0, y1 - y0, (1 + score) / 2)
            for (x0, y0, x1, y1), _, score, _, track_id, _ in tracked
        )
        results.append(Result(t_us, faces))
    return _portable(pair_with_labels(sequence, results, period_us))


def _portable(run: SequenceResult) -> SequenceResult:
    """Without its events, so that it can go from one process to another."""
    return replace(run, sequence=replace(run.sequence, play=list))
