"""Pairing labels with detections, and with each other over time."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from eventface.evaluation.sequences import (
    BOX,
    MATCH_IOU,
    SCORE,
    TRACK_ID,
    SequenceResult,
    Timestep,
    overlaps,
)
from eventface.formats.labels import LANDMARKS, PERSON

# Where labels name no person, boxes that overlap this much within this time are one person.
SAME_PERSON_IOU, SAME_PERSON_US = 0.2, 500_000
# Speed is measured over this long, as labels jitter from frame to frame.
SPEED_SPAN_US = 200_000
# How far the nose stands out from the eyes, over the distance between them.
NOSE_DEPTH = 0.55


@dataclass(frozen=True)
class Sighting:
    """One labelled face at one moment."""

    run: SequenceResult
    timestep: Timestep
    index: int
    person: int
    track_id: int | None
    """Of the detection that matched it."""
    speed: float
    """Face heights per second."""

    @property
    def face(self) -> np.ndarray:
        return self.timestep.truth[self.index]

    @property
    def yaw_degrees(self) -> float:
        """From where the nose lies between the eyes and the mouth. NaN without landmarks."""
        right_eye, left_eye, nose, *mouth = self.face[LANDMARKS].reshape(5, 2)
        across = left_eye - right_eye
        middle = (right_eye + left_eye + sum(mouth)) / 4
        return abs(np.degrees(np.arctan2((nose - middle) @ across, NOSE_DEPTH * across @ across)))


def match(timestep: Timestep, min_score: float) -> tuple[dict[int, np.ndarray], list[np.ndarray]]:
    """The detection that found each label, and the false ones. Best scores choose first."""
    table = overlaps(timestep.detections[:, BOX], timestep.truth[:, :4])
    found: dict[int, np.ndarray] = {}
    false = []
    for row in np.argsort(-timestep.detections[:, SCORE], kind="stable"):
        if timestep.detections[row, SCORE] < min_score:
            break
        if table[row].max(initial=0) >= MATCH_IOU:
            label = int(table[row].argmax())
            found[label], table[:, label] = timestep.detections[row], 0
        else:
            false.append(timestep.detections[row])
    return found, false


def sightings(run: SequenceResult, min_score: float) -> list[Sighting]:
    paths: dict[int, list[tuple[int, np.ndarray]]] = defaultdict(list)
    seen = []
    for timestep, people in zip(run.timesteps, _people_in(run), strict=True):
        found, _ = match(timestep, min_score)
        for index, person in enumerate(people):
            paths[person].append((timestep.t_us, timestep.truth[index, :4]))
            track_id = int(found[index][TRACK_ID]) if index in found else None
            seen.append(Sighting(run, timestep, index, person, track_id, _speed(paths[person])))
    return seen


def _people_in(run: SequenceResult) -> list[list[int]]:
    """The person behind each label of each timestep. Those without a name are linked by overlap."""
    unnamed: dict[int, tuple[int, np.ndarray]] = {}
    everyone, count = [], 0
    for step in run.timesteps:
        rows = np.flatnonzero(np.isnan(step.truth[:, PERSON]))
        recent = [who for who in unnamed if step.t_us - unnamed[who][0] <= SAME_PERSON_US]
        unnamed = {who: unnamed[who] for who in recent}
        table = overlaps(step.truth[rows, :4], np.reshape([unnamed[w][1] for w in recent], (-1, 4)))
        pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
        known = {rows[i]: recent[j] for i, j in pairs if table[i, j] >= SAME_PERSON_IOU}
        people = np.nan_to_num(step.truth[:, PERSON]).astype(int)
        for row in rows:
            count += row not in known
            people[row] = known.get(row, -count)
            unnamed[int(people[row])] = (step.t_us, step.truth[row, :4])
        everyone.append(people.tolist())
    return everyone


def _speed(path: list[tuple[int, np.ndarray]]) -> float:
    now_us, now = path[-1]
    then_us, then = next(
        (step for step in reversed(path) if now_us - step[0] >= SPEED_SPAN_US), path[0]
    )
    moved = np.linalg.norm(now[:2] - then[:2] + (now[2:] - then[2:]) / 2)
    return float(moved / now[3] * 1e6 / max(now_us - then_us, 1))
