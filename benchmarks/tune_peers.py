"""Choose each peer's picture, its calibration and its ByteTrack, on the training data."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from benchmarks import contenders, peers
from benchmarks.common import DATA, chosen_parts, in_parallel, run, training_split
from benchmarks.crossing import crossings
from benchmarks.wild import filmed
from eventface import SensorSettings
from eventface.compute.calibration import Calibration
from eventface.datasets.items import Item, find_items
from eventface.evaluation.metrics import measure
from eventface.evaluation.sequences import (
    SequenceResult,
    in_memory,
    sequence_of_footage,
    sequence_of_item,
)
from eventface.simulation.footage import Shot

# Every few labels of a clip are enough to rank the settings.
LABEL_STEP = 12
RENDERINGS = [
    peers.Rendering(gain, blur, recent)
    for gain, blur, recent in itertools.product((8, 15, 25, 50, 100), (0.8, 1.3, 2.0), (0, 2, 6))
]
CALIBRATIONS = [
    Calibration(slope=slope, intercept=intercept)
    for slope, intercept in itertools.product((0.7, 1, 1.4, 2, 3, 4, 6), (2, 3, 4, 5, 6, 7))
]
BYTETRACKS = [
    peers.ByteTrackSettings(*values)
    for values in itertools.product((0.3, 0.5, 0.7), (30, 150), (0.8, 0.95, 0.999))
]
CROSSING_SCENES = 10


def _try_renderings(name: str, item: Item) -> list[SequenceResult]:
    sequence = in_memory(sequence_of_item(item, SensorSettings()))
    detector = peers.ViolaJones() if name == "viola-jones" else peers.fast_yunet(name)
    step = LABEL_STEP * (3 if name == "viola-jones" else 1)
    for t_us in set(sequence.labels) - set(sorted(sequence.labels)[5::step]):
        del sequence.labels[t_us]
    return [contenders.run_alone(sequence, peers.Peer(detector, way)) for way in RENDERINGS]


def _try_calibrations(variant: str, item: Item) -> list[SequenceResult]:
    peer, runs = peers.yunet_peer(variant), []
    is_photo = item.kind == "photo"
    sequence = filmed(item) if is_photo else in_memory(sequence_of_item(item, SensorSettings()))
    for peer.calibration in CALIBRATIONS:
        runs.append(contenders.run_tracked(sequence, peer))
    return runs


def _try_bytetracks(
    branch: str, variant: str, scene: Callable[[], Iterable[Shot]]
) -> list[SequenceResult]:
    if branch == "frames":
        sequence = contenders.frames_of(list(scene()))
        found = contenders.frame_detections(sequence, variant)
    else:
        sequence = in_memory(sequence_of_footage("", scene, SensorSettings(), face_free=False))
        found = contenders.window_detections(sequence, peers.yunet_peer(variant))
    return [contenders.run_bytetrack(sequence, found, settings) for settings in BYTETRACKS]


def _choose(name: object, choices: Sequence, trial: Callable, inputs: list, figure: str) -> None:
    by_choice = zip(*in_parallel(trial, inputs), strict=True)
    measured = (measure(runs, 0.5) for runs in by_choice)
    scores = [
        sum(getattr(metrics, name) or 0 for name in figure.split(" + ")) for metrics in measured
    ]
    best = choices[scores.index(max(scores))]
    print(f"{name}: {best!r}, {figure} {max(scores):.3f} (worst {min(scores):.3f})", flush=True)


def main() -> None:
    parts = chosen_parts(__doc__, ["renderings", "calibrations", "bytetrack"])
    videos, face_free = DATA / "train" / "videos", DATA / "train" / "no_face" / "videos"
    items = find_items(videos)[::2]
    for name in peers.RENDERINGS if "renderings" in parts else ():
        _choose(name, RENDERINGS, partial(_try_renderings, name), items, "ap50")
    # Our own thresholds were chosen on photos of scenes too, with their clutter.
    photos = [i for i in training_split()[1] if i.path.parent.name == "scenes" and not i.face_free]
    for name in peers.CALIBRATIONS if "calibrations" in parts else ():
        trial = partial(_try_calibrations, name)
        _choose(name, CALIBRATIONS, trial, items + photos, "ap50 + precision + recall")
    for key in peers.BYTETRACK if "bytetrack" in parts else ():
        scenes = crossings(videos, face_free, CROSSING_SCENES)
        _choose(key, BYTETRACKS, partial(_try_bytetracks, *key), scenes, "idf1")


if __name__ == "__main__":
    run(main)
