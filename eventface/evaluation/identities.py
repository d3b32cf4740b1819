"""HOTA and IDF1, from motrics, and joined over sequences as TrackEval joins them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import motrics
import numpy as np

from eventface.evaluation.matching import Sighting
from eventface.evaluation.sequences import BOX, MATCH_IOU, SCORE, TRACK_ID, SequenceResult, overlaps


class IdentityScores(NamedTuple):
    hota: float
    idf1: float


def score_identities(
    runs: Sequence[SequenceResult], seen: Sequence[Sighting], min_score: float
) -> IdentityScores:
    """At least one of the sequences must have a labelled face."""
    people = defaultdict(list)
    for sighting in seen:
        people[id(sighting.timestep)].append(sighting.person)
    matched = compared = 0
    hits, errors, associated = np.zeros((3, 1))
    for run in runs:
        shown = [step.detections[step.detections[:, SCORE] >= min_score] for step in run.timesteps]
        track_ids = [rows[:, TRACK_ID].astype(int).tolist() for rows in shown]
        similarity = [
            overlaps(step.truth[:, :4], rows[:, BOX]).tolist()
            for step, rows in zip(run.timesteps, shown, strict=True)
        ]
        frames = ([people[id(step)] for step in run.timesteps], track_ids, similarity)
        identity = motrics.compute_identity_from_similarity(*frames, MATCH_IOU)
        matched += 2 * identity.idtp
        compared += 2 * identity.idtp + identity.idfp + identity.idfn
        hota = motrics.compute_hota_from_similarity(*frames)
        hits = hits + hota.hota_tp_alphas
        errors = errors + np.add(hota.hota_fp_alphas, hota.hota_fn_alphas)
        associated = associated + np.multiply(hota.assa_alphas, hota.hota_tp_alphas)
    # DetA is hits / (hits + errors), and AssA is associated / hits.
    return IdentityScores(float(np.sqrt(associated / (hits + errors)).mean()), matched / compared)
