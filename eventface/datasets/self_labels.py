"""A recording's frames label its events."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from eventface.compute.boxes import NMS_IOU, iou_matrix
from eventface.core.errors import EventfaceError, UsageError
from eventface.core.orient import on_sensor
from eventface.core.progress import Progress, silent
from eventface.core.results import CONFIRMED_SCORE, Frame, Result
from eventface.core.settings import Settings
from eventface.formats.labels import FACE_VALUES, IGNORE, is_ignored, labels_path_for, write_labels
from eventface.formats.outputs import check_outputs, whole_file
from eventface.formats.pictures import letterbox
from eventface.frames.detector import FrameDetector
from eventface.pipeline.frame_branch import frame_windows
from eventface.pipeline.stages import Pipeline
from eventface.sinks.drawing import annotate, tag
from eventface.sources import open_source

TILE, TILES_ACROSS, MOST_TILES = (346, 260), 4, 24


def label(
    recording: str | Path,
    settings: Settings | None = None,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> int:
    """Write NAME.labels.csv from the faces in a recording's frames, and NAME.labels.png to review.

    A frame in which no face is found stays unlabelled, as it may just be dark.

    Args:
        recording: A file with events and frames.
        settings: How to read it and find faces.
        overwrite: Whether those two files may exist already.
        progress: Called with a stage's name, the frames done and 0.

    Returns:
        How many frames were labelled.

    Example:
        label("recording.aedat4")
    """
    recording, settings = Path(recording), settings or Settings()
    if settings.flip or settings.rotate or settings.start_us or settings.end_us:
        raise UsageError("labels are for a whole recording as it is: no flip, turn, start or end")
    table = labels_path_for(recording)
    sheet, source = table.with_suffix(".png"), open_source(recording, settings)
    if not source.has_frames:
        raise EventfaceError(f"{recording}: it holds no frames")
    check_outputs([table, sheet], [recording], overwrite=overwrite)
    frames = (on_sensor(frame, source.size) for frame in source.frames())
    labels: dict[int, np.ndarray] = {}
    tiles, stride = [], 1
    for done, (result, faces) in enumerate(_labelled(frames, settings), 1):
        progress("Labelling frames", done, 0)
        if not is_ignored(faces).all():
            if len(labels) % stride == 0:
                tiles.append(_tile(result))
            if len(tiles) > MOST_TILES:  # They stay evenly spread, however long it is.
                tiles, stride = tiles[::2], 2 * stride
            labels[result.t_us] = faces
    if source.damage:
        raise EventfaceError(f"{source.damage}; it cannot be trained on, and was not labelled")
    if not labels:
        raise EventfaceError(f"{recording}: no face was found in its frames")
    with whole_file(table) as unfinished, whole_file(sheet) as picture:
        write_labels(unfinished, labels)
        picture.write_bytes(cv2.imencode(".png", _sheet(tiles)[..., ::-1])[1])
    return len(labels)


def _labelled(frames: Iterable[Frame], settings: Settings) -> Iterator[tuple[Result, np.ndarray]]:
    """A track outlasts its face a little, so it is a label only where its own frame is clear."""
    everything = settings.model_copy(update={"min_score": 0.0})
    windows, tracked = itertools.tee(frame_windows(FrameDetector(settings), frames))
    results = Pipeline((1, 1), everything, None, pictures=True).run(tracked)
    for window, result in zip(windows, results, strict=True):
        assert window.detections is not None
        found, lowest = window.detections.found, settings.tracker.birth_threshold
        clear = np.reshape([one.box for one in found if one.log_odds > lowest], (-1, 4))
        boxes = np.reshape([face.box for face in result.faces], (-1, 4))
        faces = np.full((len(boxes), FACE_VALUES), np.nan)
        faces[:, :4], faces[:, IGNORE] = boxes, iou_matrix(boxes, clear).max(1, initial=0) < NMS_IOU
        faces[[face.score < CONFIRMED_SCORE for face in result.faces], IGNORE] = 1
        yield result, faces


def _tile(result: Result) -> np.ndarray:
    assert result.picture is not None
    tile = letterbox(annotate(result.picture, result.faces, 1, ""), TILE)[0]
    tag(tile, f"t_us {result.t_us}", (0, len(tile)), (235, 235, 235))
    return tile


def _sheet(tiles: list[np.ndarray]) -> np.ndarray:
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % TILES_ACROSS)
    return np.vstack(
        [np.hstack(row) for row in itertools.batched(tiles, TILES_ACROSS, strict=True)]
    )
