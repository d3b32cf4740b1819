"""Scenes of people with known identities, who enter, pass behind each other, leave and return."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.interpolate import PchipInterpolator

from benchmarks.scenes import ABSENT, FRAME_US, PRESENT, cut_out, place_head, still_backdrop
from eventface import SensorSettings
from eventface.core.events import Size
from eventface.datasets.items import Item, find_items
from eventface.formats.labels import FACE_VALUES, IGNORE, PERSON
from eventface.simulation.footage import Shot

SECONDS = 7.0
# Each route is (share of the scene's time, share of its width). Outside 0 to 1 is out of view.
ROUTES = {
    "walks through": ((0, -0.15), (0.1, -0.15), (0.45, 0.5), (0.8, 1.15), (1, 1.15)),
    "stands": ((0, 0.46), (0.3, 0.54), (0.6, 0.47), (1, 0.53)),
    "leaves and returns": ((0, 0.15), (0.42, 1.15), (0.52, 1.15), (1, 0.15)),
    "pauses on the way": ((0, 0.1), (0.2, 0.25), (0.35, 0.27), (0.75, 0.85), (1, 0.9)),
}
CASTS = (
    ("walks through", "walks through"),
    ("stands", "walks through"),
    ("leaves and returns", "stands"),
    ("pauses on the way", "walks through", "walks through"),
    ("walks through", "leaves and returns", "stands"),
)


def crossings(videos: Path, backdrops: Path, count: int) -> list[partial[Iterator[Shot]]]:
    """Each gives a scene's shots, from the clips of one person in a folder."""
    clips = [c for c in find_items(videos) if all(len(f) == 1 for f in c.labels.faces.values())]
    grounds, size = find_items(backdrops), SensorSettings().size
    return [partial(crossing, clips, grounds[n % len(grounds)], size, n) for n in range(count)]


def crossing(clips: Sequence[Item], backdrop: Item, size: Size, seed: int) -> Iterator[Shot]:
    """The heads are at nearly one height, so the farther passes wholly behind the nearer."""
    rng, cast = np.random.default_rng(seed), CASTS[seed % len(CASTS)]
    ground = still_backdrop(backdrop, size)
    heights = np.sort(rng.uniform(0.17, 0.3, len(cast))) * size[1]
    chosen = rng.choice(len(clips), len(cast), replace=False)
    heads = [cut_out(clips[index], height) for index, height in zip(chosen, heights, strict=True)]
    rows = (rng.uniform(0.3, 0.5) + rng.uniform(-0.03, 0.03, len(cast))) * size[1]
    paths = [_trajectory(route, (n + seed) % 2 == 1, rng) for n, route in enumerate(cast)]
    paths = [paths[n] for n in rng.permutation(len(cast))]
    for frame, t_us in enumerate(range(0, int(SECONDS * 1e6), FRAME_US)):
        canvas = ground.astype(np.float32)
        drawn = [
            place_head(canvas, head, frame, (path(t_us / 1e6) * size[0], row))
            for head, path, row in zip(heads, paths, rows, strict=True)
        ]
        yield Shot(t_us, canvas.astype(np.uint8), _labels(drawn))


def _trajectory(route: str, mirrored: bool, rng: np.random.Generator) -> PchipInterpolator:
    times, shares = np.array(ROUTES[route], float).T
    times[1:-1] += rng.uniform(-0.04, 0.04, len(times) - 2)
    return PchipInterpolator(times * SECONDS, 1 - shares if mirrored else shares)


def _labels(drawn: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """From each head's label and opacity, back to front. A face partly in view is ignored."""
    labels, clear = [], np.ones_like(drawn[0][1])
    for person, (face, opacity) in reversed(list(enumerate(drawn, 1))):
        x, y, w, h = np.rint(face[:4]).astype(int)
        share = clear[max(y, 0) : max(y + h, 0), max(x, 0) : max(x + w, 0)].sum() / (w * h)
        clear *= 1 - opacity
        face[[PERSON, IGNORE]] = person, share < PRESENT
        if share >= ABSENT:
            labels.append(face)
    return np.reshape(labels, (-1, FACE_VALUES))
