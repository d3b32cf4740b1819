"""Running eventface and the peers on the same take."""

from dataclasses import replace

from benchmarks.peers import Peer
from eventface import Detector, Settings
from eventface.evaluation.takes import Run, Take, pair_with_labels, run_detector
from eventface.training.recordings import labelled_windows

EVERYTHING = Settings(min_score=0)


def run_eventface(take: Take, settings: Settings = EVERYTHING) -> Run:
    return _portable(run_detector(take, Detector(take.size, settings)))


def run_alone(take: Take, peer: Peer) -> Run:
    """With no tracker, only the scored windows need a look."""
    windows = labelled_windows(take, EVERYTHING.window_us)
    results = [peer.result(surface) for surface, _, _ in windows]
    return _portable(pair_with_labels(take, results, EVERYTHING.window_us))


def run_tracked(take: Take, peer: Peer) -> Run:
    return _portable(run_detector(take, Detector(take.size, EVERYTHING, finder=peer)))


def _portable(run: Run) -> Run:
    """Without its events, so that it can go from one process to another."""
    return replace(run, take=replace(run.take, play=list))
