"""Running eventface and the peers on the same sequence."""

from dataclasses import replace

from benchmarks.peers import Peer
from eventface import Detector, Settings
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    pair_with_labels,
    run_detector,
)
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


def _portable(run: SequenceResult) -> SequenceResult:
    """Without its events, so that it can go from one process to another."""
    return replace(run, sequence=replace(run.sequence, play=list))
