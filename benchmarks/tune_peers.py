"""Choose each peer's picture, and its scale for our tracker, on the training videos."""

import itertools
from functools import partial

from benchmarks import peers
from benchmarks.common import DATA, chosen_parts, in_parallel
from benchmarks.contenders import run_alone, run_tracked
from eventface import SensorSettings
from eventface.datasets.items import Item, find_items
from eventface.evaluation.metrics import measure
from eventface.evaluation.sequences import SequenceResult, in_memory, sequence_of_item

# Every few labels of a clip are enough to rank the settings.
LABEL_STEP = 12
RENDERINGS = [
    peers.Rendering(gain, blur, recent)
    for gain, blur, recent in itertools.product((8, 15, 25, 50, 100), (0.8, 1.3, 2.0), (0, 2, 6))
]
SCALES = list(itertools.product((1.0, 2.0, 4.0), (5.0, 7.0, 9.0)))


def _detector(name: str) -> peers.ViolaJones | peers.YuNetOnOnnxRuntime:
    return peers.ViolaJones() if name == "viola-jones" else peers.fast_yunet(name)


def _try_renderings(name: str, item: Item) -> list[SequenceResult]:
    sequence, detector = in_memory(sequence_of_item(item, SensorSettings())), _detector(name)
    step = LABEL_STEP * (3 if name == "viola-jones" else 1)
    for t_us in set(sequence.labels) - set(sorted(sequence.labels)[5::step]):
        del sequence.labels[t_us]
    return [run_alone(sequence, peers.Peer(detector, rendering)) for rendering in RENDERINGS]


def _try_scales(name: str, rendering: peers.Rendering, item: Item) -> list[SequenceResult]:
    sequence, detector, cache = (
        in_memory(sequence_of_item(item, SensorSettings())),
        _detector(name),
        {},
    )
    runs = []
    for scale in SCALES:
        peer = peers.Peer(detector, rendering, *scale)
        peer.cache = cache
        runs.append(run_tracked(sequence, peer))
    return runs


def _best(choices: list, runs_by_item: list[list[SequenceResult]]) -> int:
    scores = [measure(runs, 0.5).ap50 or 0 for runs in zip(*runs_by_item, strict=True)]
    best = scores.index(max(scores))
    print(
        f"  {choices[best]}: AP50 {scores[best]:.3f} (worst choice {min(scores):.3f})", flush=True
    )
    return best


def main() -> None:
    names = chosen_parts(__doc__, list(peers.RENDERINGS))
    items = find_items([DATA / "train" / "videos"])[::2]
    for name in names:
        print(name)
        rendering = RENDERINGS[
            _best(RENDERINGS, in_parallel(partial(_try_renderings, name), items))
        ]
        if name in peers.TRACKER_SCALES:
            _best(SCALES, in_parallel(partial(_try_scales, name, rendering), items))


if __name__ == "__main__":
    main()
