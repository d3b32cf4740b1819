"""Fine-tuning as a user would: on five labelled recordings from an unusual sensor."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2

from benchmarks.common import DATA, chosen_parts, in_parallel, print_table, run, verdict
from benchmarks.contenders import EVERYTHING, run_eventface
from benchmarks.scenes import excerpt
from benchmarks.wild import filmed, recall_and_precision, settled
from eventface import SensorSettings, TrainingSettings, train
from eventface.datasets.items import Item, find_items
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    in_memory,
    sequence_of_footage,
)
from eventface.simulation.footage import Shot
from eventface.simulation.save import save_recording

# Each lies beyond what the shipped model has learnt from: a sensor, and its blur in pixels.
SHIFTS = {
    "threshold": (SensorSettings(threshold=0.7), 0),
    "noise": (SensorSettings(shot_noise_hz=20), 0),
    "blur": (SensorSettings(), 3),
}
USUAL = (SensorSettings(), 0)
RECORDINGS, SECONDS = 5, 3
Film = Callable[[Item], LabelledSequence]


def shots(item: Item, blur: float) -> Iterator[Shot]:
    for shot in excerpt(item, SensorSettings().size, SECONDS):
        yield shot._replace(image=cv2.GaussianBlur(shot.image, (0, 0), blur)) if blur else shot


def through(sensor: SensorSettings, blur: float, item: Item) -> LabelledSequence:
    return in_memory(sequence_of_footage("", partial(shots, item, blur), sensor, face_free=False))


def tuned(sensor: SensorSettings, blur: float, folder: Path) -> Path:
    clips = [i for i in find_items(DATA / "train" / "videos") if i.path.stem.startswith("sdfvd")]
    folder.mkdir()
    for seed, clip in enumerate(clips[:: len(clips) // RECORDINGS][:RECORDINGS]):
        camera = sensor.model_copy(update={"seed": seed})
        save_recording(shots(clip, blur), folder / f"{seed}.aedat4", camera)
    train(folder, model := folder.with_suffix(".npz"), TrainingSettings(start_from="default"))
    return model


def with_each(models: list[Path | None], film: Film, item: Item) -> list[SequenceResult]:
    sequence = film(item)
    choices = (EVERYTHING.model_copy(update={"model": model}) for model in models)
    return [settled(run_eventface(sequence, settings)) for settings in choices]


def scored(models: list[Path | None], film: Film, items: list[Item]) -> list[list[float]]:
    outcomes = in_parallel(partial(with_each, models, film), items)
    return [recall_and_precision(results) for results in zip(*outcomes, strict=True)]


def main() -> None:
    names, clips = chosen_parts(__doc__, list(SHIFTS)), find_items(DATA / "eval" / "videos")
    wild = [item for item in find_items(DATA / "eval" / "wild") if not item.face_free]
    with tempfile.TemporaryDirectory() as folder:
        models = [tuned(*SHIFTS[name], Path(folder, name)) for name in names]
        elsewhere = {
            "the usual sensor": scored([None, *models], partial(through, *USUAL), clips),
            "wild clips": scored([None, *models], filmed, wild),
        }
        for number, (name, model) in enumerate(zip(names, models, strict=True), 1):
            before, after = scored([None, model], partial(through, *SHIFTS[name]), clips)
            others = [(place, *rows[0], *rows[number]) for place, rows in elsewhere.items()]
            header = ("", "recall before", "precision before", "recall after", "precision after")
            print_table(f"Simulated: {name}", header, [("that sensor", *before, *after), *others])
            removed = (after[0] - before[0]) / (1 - before[0])
            verdict(f"{name}: a third of the misses removed", removed, removed >= 1 / 3)
            cost = max(max(row[1] - row[3], row[2] - row[4]) for row in others)
            verdict(f"{name}: at most 0.01 lost elsewhere", cost, cost <= 0.01)


if __name__ == "__main__":
    run(main)
