"""The frame branch against YuNet, the paper's per-frame baseline and VGG16, on real video."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np

from benchmarks import embeddings, peers
from benchmarks.common import DATA, chosen_parts, cost_of, in_parallel, print_table, run, verdict
from benchmarks.floors import hold
from benchmarks.recordings import folder
from eventface import Settings
from eventface.core.results import Frame
from eventface.datasets.items import Item, find_items
from eventface.evaluation.sequences import overlaps
from eventface.formats.pictures import letterbox
from eventface.formats.video import read_video
from eventface.frames import method, observer
from eventface.frames.backbone import load_backbone
from eventface.pipeline.frame_branch import track_frames
from eventface.sinks.movie import Movie

OURS, RAW = "eventface", "YuNet n"
YUNET_SCORE = 0.7
# Embeddings, and VGG16 altogether, are slow: they take this many frames from the middle of a clip.
EXCERPT = 8

Boxes = list[np.ndarray]
"""For each frame, [face, (x, y, w, h)]."""


class Clip(NamedTuple):
    name: str
    ious: np.ndarray
    jitter: np.ndarray
    cropped: np.ndarray
    embeddings: np.ndarray | None


def by_eventface(frames: list[Frame], **settings: str) -> Boxes:
    results = track_frames(frames, Settings(**settings))
    return [np.reshape([face.box for face in result.faces], (-1, 4)) for result in results]


def by_region_alone(frames: list[Frame]) -> Boxes:
    with mock.patch.object(observer, "USE_OWN_BOX", False):
        return by_eventface(frames)


def by_maximum_response(frames: list[Frame]) -> Boxes:
    """Each frame by itself: the 3-sigma size, centred on the strongest response."""

    def at_peak(response: np.ndarray, region: Callable = method.three_sigma_region) -> np.ndarray:
        _, y, x = np.unravel_index(np.abs(response).argmax(), response.shape)
        found = region(response)
        return np.array([x + 0.5, y + 0.5, *found[2:]]) if found.any() else found

    with (
        mock.patch.object(method, "three_sigma_region", at_peak),
        mock.patch.object(method, "straighten", lambda boxes: boxes),
        mock.patch.object(method, "steady", lambda _, views: np.array([v.estimate for v in views])),
    ):
        return by_region_alone(frames)


def by_yunet(frames: list[Frame]) -> Boxes:
    network = peers.YuNet("n", YUNET_SCORE)
    return [network(np.ascontiguousarray(frame.image[..., ::-1]))[1] for frame in frames]


def smoothed(boxes: Boxes) -> Boxes:
    """Each box averaged with its matches, with the weights that overlapping windows of L give."""
    out = []
    for index, present in enumerate(boxes):
        near = [
            (boxes[i], weight)
            for i, weight in zip(range(index - 2, index + 3), (1, 2, 2, 2, 1), strict=True)
            if 0 <= i < len(boxes) and len(boxes[i])
        ]
        means = []
        for box in present:
            matches = [
                (other[iou.argmax()], weight)
                for other, weight in near
                if (iou := overlaps(box[None], other)[0]).max() > 0.3
            ]
            means.append(
                np.average([m for m, _ in matches], axis=0, weights=[w for _, w in matches])
            )
        out.append(np.reshape(means, (-1, 4)))
    return out


def score(item: Item, frames: list[Frame], first: int, boxes: Boxes, embedded: range) -> Clip:
    ious, path = [], np.full((len(frames), 4), np.nan)
    for index, found in enumerate(boxes):
        truth = item.labels.faces.get(first + index, np.empty((0, 4)))[:, :4]
        table = overlaps(truth, found)
        ious += list(table.max(1, initial=0))
        if table.size and (main := table[truth[:, 3].argmax()]).max() > 0.1:
            path[index] = found[main.argmax()]
    centred = path + np.pad(path[:, 2:] / 2, ((0, 0), (0, 2)))
    bends = np.diff(centred, 2, axis=0).reshape(-1, 2, 2)
    jitter = 100 * np.linalg.norm(bends, axis=2) / path[1:-1, 3:]
    vectors = [
        embeddings.embed(frames[i].image, path[i]) for i in embedded if np.isfinite(path[i, 0])
    ]
    cropped = np.array([len(found) > 0 for found in boxes])
    return Clip(
        item.path.stem,
        np.array(ious),
        jitter,
        cropped,
        np.array(vectors) if len(vectors) > 2 else None,
    )


def _contest(item: Item, *, vgg16: bool) -> dict[str, Clip]:
    frames = [Frame(*picture) for picture in read_video(item.path, "rgb24")]
    middle = len(frames) // 2
    if vgg16:
        first, frames, embedded = middle, frames[middle : middle + EXCERPT], range(EXCERPT)
        boxes = {
            f"VGG16, {kind}": by_eventface(frames, backbone="vgg16", response_map=kind)
            for kind in ("original", "max", "avg")
        }
    else:
        first, embedded = 0, range(middle, middle + EXCERPT)
        boxes = {
            "3-sigma region alone": by_region_alone(frames),
            "maximum response per frame": by_maximum_response(frames),
        }
    boxes = {
        OURS: by_eventface(frames),
        RAW: (raw := by_yunet(frames)),
        f"{RAW}, smoothed": smoothed(raw),
    } | boxes
    return {name: score(item, frames, first, found, embedded) for name, found in boxes.items()}


def _compare(title: str, items: list[Item], *, vgg16: bool) -> dict[str, dict]:
    outcomes, table = in_parallel(partial(_contest, vgg16=vgg16), items), {}
    for name in outcomes[0]:
        clips = [o[name] for o in outcomes if o[name].ious.size]
        ious = np.concatenate([clip.ious for clip in clips])
        pairs = [(o[name].embeddings, o[RAW].embeddings) for o in outcomes]
        measures = np.array(
            [
                [embeddings.consistency(e) for e in pair]
                for pair in pairs
                if all(e is not None for e in pair)
            ]
        )
        wins = ((measures[:, 0] - measures[:, 1]) * (-1, 1, 1) > 0).sum(0)
        empty = [o[name].cropped for o in outcomes if not o[name].ious.size]
        signers = {
            c.name: c.embeddings for c in clips if "signer" in c.name and c.embeddings is not None
        }
        jitter = np.nanmean(np.concatenate([clip.jitter for clip in clips]), axis=0)
        table[name] = {
            "mean IoU": ious.mean(),
            "IoU >= 0.5": (ious >= 0.5).mean(),
            "on otb_faceocc2": next(
                ((c.ious >= 0.5).mean() for c in clips if "otb" in c.name), None
            ),
            "face-free cropped": np.concatenate(empty).mean() if empty else None,
            "centre jitter": jitter[0],
            "size jitter": jitter[1],
            f"clips steadier than {RAW}": None
            if name == RAW
            else f"{', '.join(map(str, wins))} of {len(measures)}",
            "100% - EER": f"{embeddings.accuracy_at_equal_error(signers):.1f}",
            "wins": wins.min() / len(measures),
        }
    print_table(
        title,
        ("", *list(table[OURS])[:-1]),
        [(name, *list(row.values())[:-1]) for name, row in table.items()],
    )
    return table


def quality() -> None:
    table = _compare(
        "The evaluation clips",
        find_items([DATA / "eval" / "videos", DATA / "eval" / "no_face"]),
        vgg16=False,
    )
    ours = table[OURS]
    hold("cropping", {name: ours[name] for name in ("mean IoU", "IoU >= 0.5", "on otb_faceocc2")})
    for name in ("IoU >= 0.5", "on otb_faceocc2"):
        verdict(f"{name}: 0.9 of faces", ours[name], ours[name] >= 0.9)
    verdict(
        "crops in at most 1% of face-free frames",
        ours["face-free cropped"],
        ours["face-free cropped"] <= 0.01,
    )
    for name in ("centre jitter", "size jitter"):
        verdict(
            f"{name} at most half of YuNet's",
            ours[name] / table[RAW][name],
            ours[name] <= table[RAW][name] / 2,
        )
    verdict("embeddings more consistent in most clips", ours["wins"], ours["wins"] > 0.5)


def vgg16() -> None:
    load_backbone("vgg16")  # downloads it once
    signers = find_items(sorted(DATA.glob("eval/videos/signer*.mp4")))
    ours = _compare(f"{EXCERPT} frames of each signer clip", signers, vgg16=True)[OURS]
    hold("cropping, short clips", {name: ours[name] for name in ("mean IoU", "IoU >= 0.5")})


def speed() -> None:
    clips = find_items([DATA / "eval" / "videos"])[:12:3]
    spent, engines = (
        np.zeros(3),
        (peers.YuNet("s", YUNET_SCORE), peers.YuNetOnOnnxRuntime("s", YUNET_SCORE)),
    )
    count = 0
    for item in clips:
        frames = [
            Frame(t_us, letterbox(image, (346, 260))[0])
            for t_us, image in read_video(item.path, "rgb24")
        ]
        count += len(frames)
        by_eventface(frames[:4])  # loads the kernels
        runs = (
            track_frames(frames, Settings()),
            *(map(engine, [frame.image for frame in frames]) for engine in engines),
        )
        for index, steps in enumerate(runs):
            began = time.process_time()
            list(steps)
            spent[index] += time.process_time() - began
    print_table(
        "CPU ms per 346x260 frame",
        (OURS, "YuNet s, OpenCV", "YuNet s, onnxruntime"),
        [spent / count * 1e3],
    )
    verdict("twice as fast as YuNet s", spent[1:].min() / spent[0], spent[1:].min() >= 2 * spent[0])
    movie = Movie((folder() / "720p.mp4").open("wb"))
    images = itertools.cycle(
        image for _, image in read_video(DATA / "eval" / "videos" / "mead_W040.mp4", "rgb24")
    )
    for index, image in zip(range(600), images, strict=False):
        movie.advance(index * 33_333)
        movie.add(cv2.resize(image, (1280, 720)))
    movie.close()
    pace = 20 / cost_of("crop", folder() / "720p.mp4").wall_s
    verdict("720p at 30 frames/s, times real time", pace, pace > 1)


def main() -> None:
    parts = {"quality": quality, "vgg16": vgg16, "speed": speed}
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()


if __name__ == "__main__":
    run(main)
