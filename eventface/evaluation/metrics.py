"""The figures of an evaluation."""

import contextlib
import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from eventface.evaluation.identities import score_identities
from eventface.evaluation.matching import Sighting, match, sightings
from eventface.evaluation.sequences import BOX, SCORE, TRACK_ID, SequenceResult, Timestep

# For each split: what is measured on a face, and the upper edge of each bin.
SPLITS: dict[str, tuple[Callable[[Sighting], float], dict[str, float]]] = {
    "size": (lambda s: s.face[3], {"under 50 px": 50, "50 to 100 px": 100, "over 100 px": np.inf}),
    "motion": (lambda s: s.speed, {"still": 0.1, "slow": 0.5, "fast": np.inf}),
    "yaw": (lambda s: s.yaw_degrees, {"frontal": 20, "turned": np.inf}),
}


@dataclass(frozen=True)
class Slice:
    faces: int
    ap50: float | None
    recall: float | None


@dataclass(frozen=True)
class Metrics:
    """The figures of an evaluation. None stands for one that these data cannot give.

    Attributes:
        recordings: How many files were scored.
        faces: How many labelled boxes.
        ap50: COCO's average precision at an IoU of 0.5, from 0 to 1 like the next five.
        ap50_95: Its mean over IoUs of 0.5 to 0.95.
        precision: Of the detections that score `min_score` or more, at an IoU of 0.5.
        recall: Likewise.
        hota: Higher-order tracking accuracy (Luiten et al.).
        idf1: The F1 score of identities (Ristani et al.).
        id_switches: How often a person's track id changed.
        people: How many were labelled.
        people_never_found: How many of those had no detection.
        median_first_detection_ms: From a person's first label to their first detection.
        face_free_seconds: The length of the files without faces.
        false_tracks: The ids in those.
        false_tracks_per_minute: Their rate.
        splits: AP50 and recall by size, motion and yaw.
        precision_by_recall: At an IoU of 0.5, for recalls of 0, 0.01, ... 1.
    """

    recordings: int
    faces: int
    ap50: float | None
    ap50_95: float | None
    precision: float | None
    recall: float | None
    hota: float | None
    idf1: float | None
    id_switches: int
    people: int
    people_never_found: int
    median_first_detection_ms: float | None
    face_free_seconds: float
    false_tracks: int
    false_tracks_per_minute: float | None
    splits: dict[str, dict[str, Slice]]
    precision_by_recall: list[float]


def measure(runs: Sequence[SequenceResult], min_score: float) -> Metrics:
    """AP ranks all detections. The other figures take those that score `min_score` or more."""
    with_faces = [run for run in runs if not run.sequence.face_free]
    face_free = [run for run in runs if run.sequence.face_free]
    timesteps = [timestep for run in with_faces for timestep in run.timesteps]
    seen = [sighting for run in with_faces for sighting in sightings(run, min_score)]
    hits = sum(sighting.track_id is not None for sighting in seen)
    false_alarms = sum(len(match(timestep, min_score)[1]) for timestep in timesteps)
    curves = (
        _coco_precision([(timestep, range(len(timestep.truth))) for timestep in timesteps])
        if seen
        else None
    )

    people = defaultdict(list)
    for sighting in seen:
        people[id(sighting.run), sighting.person].append(sighting)
    found = [[s for s in path if s.track_id is not None] for path in people.values()]
    waits_ms = [
        (hit[0].timestep.t_us - path[0].timestep.t_us) / 1e3 if hit else np.inf
        for path, hit in zip(people.values(), found, strict=True)
    ]
    wait_ms = float(np.median(waits_ms)) if waits_ms else np.inf
    false_tracks = sum(_count_tracks(run, min_score) for run in face_free)
    seconds = sum(run.seconds for run in face_free)
    hota, idf1 = score_identities(with_faces, seen, min_score) if seen else (None, None)
    return Metrics(
        recordings=len(runs),
        faces=len(seen),
        ap50=None if curves is None else float(curves[0].mean()),
        ap50_95=None if curves is None else float(curves.mean()),
        precision=_share(hits, hits + false_alarms),
        recall=_share(hits, len(seen)),
        hota=hota,
        idf1=idf1,
        id_switches=sum(
            a.track_id != b.track_id for hit in found for a, b in itertools.pairwise(hit)
        ),
        people=len(people),
        people_never_found=sum(not hit for hit in found),
        median_first_detection_ms=wait_ms if np.isfinite(wait_ms) else None,
        face_free_seconds=seconds,
        false_tracks=false_tracks,
        false_tracks_per_minute=_share(false_tracks, seconds / 60),
        splits={name: _split(seen, *rule) for name, rule in SPLITS.items()},
        precision_by_recall=[] if curves is None else curves[0].tolist(),
    )


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _count_tracks(run: SequenceResult, min_score: float) -> int:
    rows = (row for timestep in run.timesteps for row in timestep.detections)
    return len({row[TRACK_ID] for row in rows if row[SCORE] >= min_score})


def _split(
    seen: list[Sighting], value: Callable[[Sighting], float], edges: dict[str, float]
) -> dict[str, Slice]:
    values, slices, low = [value(sighting) for sighting in seen], {}, -np.inf
    for name, high in edges.items():
        inside = [s for s, measured in zip(seen, values, strict=True) if low <= measured < high]
        wanted: dict[int, tuple[Timestep, list[int]]] = {}
        for sighting in inside:
            wanted.setdefault(id(sighting.timestep), (sighting.timestep, []))[1].append(
                sighting.index
            )
        ap50 = (
            float(_coco_precision(list(wanted.values()), only_50=True).mean()) if inside else None
        )
        recall = _share(sum(sighting.track_id is not None for sighting in inside), len(inside))
        slices[name], low = Slice(len(inside), ap50, recall), high
    return slices


def _coco_precision(
    timesteps: Sequence[tuple[Timestep, Sequence[int]]], *, only_50: bool = False
) -> np.ndarray:
    """[IoU threshold, recall] precision for the listed faces of each timestep, and no others."""
    truths, detections = [], []
    for image, (timestep, wanted) in enumerate(timesteps):
        for index, face in enumerate(timestep.truth):
            truths.append(_annotation(image, face[:4], iscrowd=int(index not in wanted)))
        detections += [
            _annotation(image, row[BOX], score=row[SCORE]) for row in timestep.detections
        ]
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools narrates
        evaluation = COCOeval(
            _coco(truths, len(timesteps)), _coco(detections, len(timesteps)), "bbox"
        )
        parameters = evaluation.params
        parameters.areaRng, parameters.maxDets = [[0, np.inf]], [100]
        parameters.iouThrs = parameters.iouThrs[: 1 if only_50 else None]
        evaluation.evaluate()
        evaluation.accumulate()
    # Rounded, as pycocotools adds an epsilon to the denominator.
    return evaluation.eval["precision"][:, :, 0, 0, 0].round(12)


def _annotation(image: int, box: np.ndarray, **more: float) -> dict:
    return {
        "image_id": image,
        "category_id": 1,
        "bbox": box.tolist(),
        "area": box[2] * box[3],
        **more,
    }


def _coco(annotations: list[dict], images: int) -> COCO:
    coco = COCO()
    dataset: dict = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": 1}],
        "annotations": [{"id": number, **row} for number, row in enumerate(annotations, 1)],
    }
    coco.dataset = dataset
    coco.createIndex()
    return coco
