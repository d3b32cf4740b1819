"""An evaluation as JSON, a precision-recall plot and a sheet of the worst mistakes."""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from matplotlib.figure import Figure

from eventface.core.orient import orient, orient_picture, oriented_size
from eventface.core.settings import Settings
from eventface.datasets.label_times import nearest_window_end
from eventface.evaluation.evaluate import Evaluation
from eventface.evaluation.matching import match
from eventface.evaluation.sequences import BOX, SCORE, SequenceResult, Timestep, overlaps
from eventface.events.surface import Surface, steps_per_window
from eventface.formats.outputs import whole_file
from eventface.formats.tones import eight_bit
from eventface.sinks.drawing import COLOURS, tag

FILES = ("figures.json", "precision-recall.png", "mistakes.png")
TILE_SIDE, TILES_ACROSS, TILES_OF_A_KIND = 200, 6, 12
# Tiles from one recording are at least this far apart, or one mistake would fill the sheet.
APART_US = 1_000_000
LABEL_COLOUR, DETECTION_COLOUR = COLOURS[1], COLOURS[2]


class Mistake(NamedTuple):
    badness: float
    caption: str
    run: SequenceResult
    timestep: Timestep
    box: np.ndarray


def write_report(evaluation: Evaluation, folder: Path) -> None:
    record = {
        "data": evaluation.data,
        "damage": evaluation.damage,
        "settings": evaluation.settings.model_dump(mode="json"),
    }
    with whole_file(folder / FILES[0]) as path:
        path.write_text(json.dumps(record | dataclasses.asdict(evaluation.figures), indent=1))
    with whole_file(folder / FILES[1]) as path:
        _plot(evaluation).savefig(path)
    with whole_file(folder / FILES[2]) as path:
        path.write_bytes(cv2.imencode(".png", _sheet(evaluation)[..., ::-1])[1])


def _plot(evaluation: Evaluation) -> Figure:
    figures, figure = evaluation.figures, Figure((5.5, 4.5), 120, layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(0, 1.01), ylim=(0, 1.01), xlabel="Recall", ylabel="Precision")
    axes.set_title(f"IoU 0.5, {figures.faces:,} faces, data: {evaluation.data}")
    axes.grid(alpha=0.3)
    if figures.ap50 is not None:
        curve = figures.precision_by_recall
        axes.plot(np.linspace(0, 1, len(curve)), curve, label=f"AP50 {figures.ap50:.3f}")
        if figures.recall is not None and figures.precision is not None:
            label = f"score {evaluation.settings.min_score} and up"
            axes.plot(figures.recall, figures.precision, "o", label=label)
        axes.legend(loc="lower left")
    return figure


def _mistakes(
    runs: Iterable[SequenceResult], min_score: float
) -> tuple[list[Mistake], list[Mistake]]:
    """Misses, the worse the longer they have lasted, and false alarms, the worse the surer."""
    misses, alarms = [], []
    for run in runs:
        last_right_us = run.timesteps[0].t_us if run.timesteps else 0
        for timestep in run.timesteps:
            found, false = match(timestep, min_score)
            if len(found) == len(timestep.truth):
                last_right_us = timestep.t_us
            for index in sorted(set(range(len(timestep.truth))) - set(found)):
                lasted = (timestep.t_us - last_right_us) / 1e6
                misses.append(
                    Mistake(
                        lasted,
                        f"missed for {lasted:.2f} s",
                        run,
                        timestep,
                        timestep.truth[index, :4],
                    )
                )
            for row in false:
                near = overlaps(row[None, BOX], timestep.truth[:, :4]).max(initial=0)
                alarms.append(
                    Mistake(
                        row[SCORE],
                        f"false {row[SCORE]:.2f}, IoU {near:.2f}",
                        run,
                        timestep,
                        row[BOX],
                    )
                )
    return misses, alarms


def _worst(mistakes: list[Mistake]) -> list[Mistake]:
    chosen: list[Mistake] = []
    for mistake in sorted(mistakes, key=lambda mistake: -mistake.badness):
        same_run = [other.timestep.t_us for other in chosen if other.run is mistake.run]
        if len(chosen) < TILES_OF_A_KIND and all(
            abs(t - mistake.timestep.t_us) >= APART_US for t in same_run
        ):
            chosen.append(mistake)
    return chosen


def _sheet(evaluation: Evaluation) -> np.ndarray:
    settings = evaluation.settings
    shown = [m for kind in _mistakes(evaluation.runs, settings.min_score) for m in _worst(kind)]
    rows = -(-len(shown) // TILES_ACROSS)
    sheet = np.full((rows * TILE_SIDE + 24, TILES_ACROSS * TILE_SIDE, 3), 235, np.uint8)
    legend = (
        f"Data: {evaluation.data}. Blue: labels. Orange: detections." if shown else "No mistakes."
    )
    tag(sheet, legend, (0, 22), (235, 235, 235))
    by_run = defaultdict(list)
    for position, mistake in enumerate(shown):
        by_run[id(mistake.run)].append((position, mistake))
    for group in by_run.values():
        grid_us = 1 if settings.branch == "frames" else settings.window_us
        ends = [nearest_window_end(mistake.timestep.t_us, grid_us) for _, mistake in group]
        pictures = _pictures(group[0][1].run, set(ends), settings)
        for (position, mistake), end_us in zip(group, ends, strict=True):
            top, left = np.array(divmod(position, TILES_ACROSS)) * TILE_SIDE + (24, 0)
            sheet[top : top + TILE_SIDE, left : left + TILE_SIDE] = _tile(
                mistake, pictures[end_us], settings
            )
    return sheet


def _pictures(run: SequenceResult, ends_us: set[int], settings: Settings) -> dict[int, np.ndarray]:
    """Plays the sequence again, which costs less than keeping every picture of the first time."""
    if settings.branch == "frames":
        frames = (frame for frame in run.sequence.play() if frame.t_us in ends_us)
        return {f.t_us: orient_picture(eight_bit(f.image), settings) for f in frames}
    surface = Surface(
        oriented_size(run.sequence.size, settings),
        settings.window_us,
        steps=steps_per_window(settings.window_us),
    )
    pictures = dict.fromkeys(ends_us, surface.picture())
    for end_us in surface.play(
        orient(events, run.sequence.size, settings) for events in run.sequence.play()
    ):
        if end_us in ends_us:
            pictures[end_us] = surface.picture()
        if end_us >= max(ends_us):
            break
    return pictures


def _tile(mistake: Mistake, picture: np.ndarray, settings: Settings) -> np.ndarray:
    zoom = TILE_SIDE / 2.2 / max(mistake.box[2:])
    shift = TILE_SIDE / 2 - (mistake.box[:2] + mistake.box[2:] / 2) * zoom
    tile = cv2.warpAffine(picture, np.column_stack([np.eye(2) * zoom, shift]), (TILE_SIDE,) * 2)
    tile = tile if tile.ndim == 3 else cv2.cvtColor(tile, cv2.COLOR_GRAY2RGB)
    timestep = mistake.timestep
    detections = timestep.detections[timestep.detections[:, SCORE] >= settings.min_score, BOX]
    for boxes, colour in ((timestep.truth[:, :4], LABEL_COLOUR), (detections, DETECTION_COLOUR)):
        for box in boxes:
            corner = box[:2] * zoom + shift
            cv2.rectangle(
                tile, corner.astype(int), (corner + box[2:] * zoom).astype(int), colour, 2
            )
    seconds = (timestep.t_us - mistake.run.timesteps[0].t_us) / 1e6
    tag(
        tile,
        f"{Path(mistake.run.sequence.name).stem[-16:]} {seconds:.1f} s",
        (0, 20),
        (235, 235, 235),
    )
    tag(tile, mistake.caption, (0, TILE_SIDE), (235, 235, 235))
    return tile
