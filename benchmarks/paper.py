"""The experiments of Ramesh and Yang, face or background, on simulated events."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.common import DATA, chosen_parts, in_parallel, print_table
from benchmarks.peers import ViolaJones
from eventface import SensorSettings
from eventface.datasets.items import Item, find_items
from eventface.detection.detector import stage3_of
from eventface.detection.model import load_model
from eventface.detection.paper import PaperVerifier, count_patches
from eventface.evaluation.sequences import in_memory, sequence_of_item
from eventface.events.decay import still
from eventface.events.patches import patches
from eventface.training import paper
from eventface.training.split import split_by_file

LEARNERS = (1, 2, 5, 10, 20, 50)
SPLITS = {"70/30": 0.3, "10/90": 0.9}
SEEDS = 3
TESTED_EVERY = 3


class Clip(NamedTuple):
    samples: list[paper.Sample]
    default_right: list[bool]
    viola_jones_right: list[bool]


def _cut(item: Item) -> Clip:
    clip, stage3, viola_jones = Clip([], [], []), stage3_of(load_model()), ViolaJones()
    sequence = in_memory(sequence_of_item(item, SensorSettings()))
    for surface, candidates, is_face in paper.labelled_candidates(
        sequence, np.random.default_rng(0)
    ):
        clip.samples.extend(
            map(paper.Sample, is_face, count_patches(surface, candidates), strict=True)
        )
        clip.default_right.extend((stage3(surface, candidates)[0] > 0) == is_face)
        for patch, truth in zip(
            patches(still(surface.count_matrix), candidates, 48, 2 / 3), is_face, strict=True
        ):
            picture = 255 - np.clip(patch[..., 0] * 50, 0, 255).astype(np.uint8)
            clip.viola_jones_right.append(bool(len(viola_jones(picture)[0])) == truth)
    return clip


def _accuracies(filters: paper.PaperFilters, clips: Sequence[Clip]) -> list[float]:
    samples = [sample for clip in clips for sample in clip.samples[::TESTED_EVERY]]
    sums = PaperVerifier(filters).running_sums(np.array([sample.patch for sample in samples]))
    right = (sums > 0) == np.array([sample.is_face for sample in samples])[:, None]
    others = [
        np.mean([answer for clip in clips for answer in clip[column][::TESTED_EVERY]])
        for column in (2, 1)
    ]
    return [*right.mean(0)[np.array(LEARNERS) - 1], *others]


def main() -> None:
    chosen_parts(__doc__, [])
    items = find_items([DATA / "train" / "videos"])
    clips = dict(zip((item.path for item in items), in_parallel(_cut, items), strict=True))
    unseen = in_parallel(_cut, find_items([DATA / "eval" / "videos"]))
    rows = []
    for name, share in SPLITS.items():
        held, outside = [], []
        for seed in range(SEEDS):
            learning, testing = split_by_file(items, share, np.random.default_rng(seed))
            filters = paper.fit_paper_filters(
                [clips[item.path].samples for item in learning], max(LEARNERS)
            )
            held.append(_accuracies(filters, [clips[item.path] for item in testing]))
            outside.append(_accuracies(filters, unseen))
        rows += [
            (name, "held-out training clips", *np.mean(held, 0)),
            (name, "evaluation clips", *np.mean(outside, 0)),
        ]
    header = (
        "split",
        "tested on",
        *(f"{count} KCF" for count in LEARNERS),
        "Viola-Jones",
        "default model",
    )
    print_table(f"Accuracy on simulated patches, mean of {SEEDS} splits by recording", header, rows)


if __name__ == "__main__":
    main()
