"""The simulator's rates beside those of real cameras."""

import numpy as np

from benchmarks.common import DATA, chosen_parts, print_table
from eventface import SensorSettings
from eventface.core.events import join
from eventface.datasets.items import Item, find_items
from eventface.evaluation.sequences import sequence_of_item
from eventface.events.summary import summarise
from eventface.sources.in_memory import MemorySource

CLIP_STEP = 4


def rates(item: Item) -> list[float]:
    sequence = sequence_of_item(item, SensorSettings())
    events = join(sequence.play())
    summary, on_face = summarise(MemorySource(sequence.name, sequence.size, events)), np.nan
    if sequence.labels:
        x, y, w, h = np.median([faces[0, :4] for faces in sequence.labels.values()], axis=0)
        inside = (abs(events.x - x - w / 2) < w / 2) & (abs(events.y - y - h / 2) < h / 2)
        on_face = inside.sum() / (w * h) / summary.seconds
    pixels = sequence.size[0] * sequence.size[1]
    return [
        summary.events_per_second / pixels,
        on_face,
        summary.on_share,
        summary.noise_hz_per_pixel,
        1e4 * summary.hot_pixels / pixels,
    ]


def main() -> None:
    chosen_parts(__doc__, [])
    real = find_items([DATA / "real" / "face", *sorted(DATA.glob("real/no_face/davis346*"))])
    simulated = np.array(
        [rates(item) for item in find_items([DATA / "eval" / "videos"])[::CLIP_STEP]]
    )
    rows = [
        (f"real: {item.path.stem}", *("-" if np.isnan(v) else f"{v:.2f}" for v in rates(item)))
        for item in real
    ]
    spans = (
        f"{low:.2f} to {high:.2f}"
        for low, high in zip(simulated.min(0), simulated.max(0), strict=True)
    )
    header = (
        "",
        "Hz per pixel",
        "on the face",
        "ON share",
        "noise estimate, Hz",
        "hot per 10,000 px",
    )
    print_table("Event rates", header, [*rows, (f"simulated: {len(simulated)} clips", *spans)])


if __name__ == "__main__":
    main()
