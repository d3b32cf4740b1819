"""Identities where heads cross, against YuNet behind ByteTrack; and how soon a lost track ends."""

from collections.abc import Callable, Iterable

import numpy as np

from benchmarks import peers
from benchmarks.common import DATA, chosen_parts, in_parallel, print_table, run, verdict
from benchmarks.contenders import (
    frame_detections,
    frames_of,
    run_bytetrack,
    run_eventface,
    run_eventface_on_frames,
    run_tracked,
    window_detections,
)
from benchmarks.crossing import crossings
from benchmarks.floors import hold
from eventface import SensorSettings, Settings
from eventface.datasets.items import find_items
from eventface.evaluation.metrics import measure
from eventface.evaluation.sequences import (
    BOX,
    SCORE,
    TRACK_ID,
    SequenceResult,
    in_memory,
    overlaps,
    sequence_of_footage,
    sequence_of_item,
)
from eventface.simulation.footage import Shot

SCENES = 40
MIN_SCORE = Settings().min_score
OFF_FACE_IOU = 0.3


def _contest(scene: Callable[[], Iterable[Shot]]) -> dict[tuple[str, str], SequenceResult]:
    shots = list(scene())
    sequence = in_memory(sequence_of_footage("", lambda: shots, SensorSettings(), face_free=False))
    runs = {("events", "eventface"): run_eventface(sequence)}
    for variant in "ns":
        peer = peers.yunet_peer(variant)
        found = window_detections(sequence, peer)
        runs["events", f"YuNet {variant} + ByteTrack"] = run_bytetrack(
            sequence, found, peers.BYTETRACK["events", variant]
        )
        runs["events", f"YuNet {variant} + our tracker"] = run_tracked(sequence, peer)
    frames = frames_of(shots)
    runs["frames", "eventface"] = run_eventface_on_frames(frames)
    runs["frames", "YuNet n + ByteTrack"] = run_bytetrack(
        frames, frame_detections(frames, "n"), peers.BYTETRACK["frames", "n"]
    )
    return runs


def crossing_heads() -> None:
    scenes = crossings(DATA / "eval" / "videos", DATA / "eval" / "no_face", SCENES)
    outcomes = in_parallel(_contest, scenes)
    table = {name: measure([o[name] for o in outcomes], MIN_SCORE) for name in outcomes[0]}
    ours = table["events", "eventface"]
    print_table(
        f"{SCENES} staged scenes with {ours.people} people; their events are simulated",
        ("branch", "", "IDF1", "HOTA", "id switches", "precision", "recall"),
        [(*n, f.idf1, f.hota, f.id_switches, f.precision, f.recall) for n, f in table.items()],
    )
    per_15 = 15 * ours.id_switches / ours.people
    verdict("at most 1 id switch per 15 people", per_15, per_15 <= 1)
    verdict("IDF1 of 0.95", ours.idf1, ours.idf1 >= 0.95)
    lead = ours.idf1 - max(table["events", f"YuNet {v} + ByteTrack"].idf1 for v in "ns")
    verdict("IDF1 ahead of YuNet + ByteTrack", lead, lead > 0)
    for branch in ("events", "frames"):
        figures = table[branch, "eventface"]
        hold(f"crossing, {branch}", {"IDF1": figures.idf1, "HOTA": figures.hota})


def longest_off_face_s(result: SequenceResult) -> float:
    """The longest time for which a reported track lay on no labelled face."""
    since_us: dict[float, int] = {}
    longest_us = 0
    for step in result.timesteps:
        rows = step.detections[step.detections[:, SCORE] >= MIN_SCORE]
        is_off = overlaps(rows[:, BOX], step.truth[:, :4]).max(1, initial=0) < OFF_FACE_IOU
        longest_us = max([longest_us, *(step.t_us - t_us for t_us in since_us.values())])
        since_us = {track: since_us.get(track, step.t_us) for track in rows[is_off, TRACK_ID]}
    return longest_us / 1e6


def torso() -> None:
    (item,) = find_items(DATA / "eval" / "wild" / "otb_jumping.mp4")
    seconds = [
        longest_off_face_s(run_eventface(sequence_of_item(item, SensorSettings(seed=seed))))
        for seed in range(5)
    ]
    print_table(
        "otb_jumping, simulated with five seeds: longest off the face, s", range(5), [seconds]
    )
    verdict("a track that has slid off ends within 0.3 s", np.max(seconds), max(seconds) <= 0.3)


def main() -> None:
    parts = {"crossing": crossing_heads, "torso": torso}
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()


if __name__ == "__main__":
    run(main)
