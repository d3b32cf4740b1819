"""The faces of real scenes: crowds, profiles, children and every skin tone, in both branches."""

import csv
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import (
    DATA,
    chosen_parts,
    in_parallel,
    print_table,
    run,
    training_split,
    verdict,
)
from benchmarks.contenders import run_eventface, run_eventface_on_frames, run_tracked
from benchmarks.floors import hold
from benchmarks.peers import yunet_peer
from eventface import SensorSettings, Settings, detect
from eventface.datasets.items import Item, find_items
from eventface.evaluation.frame_sequences import frame_sequence
from eventface.evaluation.matching import match
from eventface.evaluation.metrics import measure
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    in_memory,
    sequence_of_footage,
    sequence_of_item,
)
from eventface.simulation.footage import open_item
from eventface.sources import open_source

MIN_SCORE = Settings().min_score
SETTLING_US, SWAY_US = 200_000, 600_000
SMALLEST_FACE = 30
BRANCHES = ("events", "frames")
PEERS = ("YuNet n", "YuNet s")


def filmed(item: Item) -> LabelledSequence:
    """A video at its own size. A photo sways before a DAVIS346."""
    size = frame_sequence(item, Settings()).size if item.kind == "video" else SensorSettings().size
    shots, sensor = partial(open_item, item, size, SWAY_US), SensorSettings(size=size)
    return in_memory(sequence_of_footage(item.path.stem, shots, sensor, face_free=item.face_free))


def settled(result: SequenceResult) -> SequenceResult:
    return replace(result, timesteps=[s for s in result.timesteps if s.t_us >= SETTLING_US])


def in_frames(item: Item) -> SequenceResult:
    result = run_eventface_on_frames(frame_sequence(item, Settings()))
    return result if item.kind == "photo" or item.face_free else settled(result)


def in_both_branches(item: Item) -> dict[str, SequenceResult]:
    return {"events": settled(run_eventface(filmed(item))), "frames": in_frames(item)}


def with_peers(item: Item) -> dict[str, SequenceResult]:
    sequence = filmed(item)
    peers = {name: settled(run_tracked(sequence, yunet_peer(name[-1]))) for name in PEERS}
    return {"events": settled(run_eventface(sequence)), **peers, "frames": in_frames(item)}


def recall_and_precision(results: Sequence[SequenceResult], smallest: float = 0) -> list[float]:
    faces = found = hits = false = 0
    for step in (step for result in results for step in result.timesteps):
        matched, unmatched = match(step, MIN_SCORE)
        wanted = np.flatnonzero(step.truth[:, 3] >= smallest)
        faces, found = faces + len(wanted), found + len(matched.keys() & set(wanted))
        hits, false = hits + len(matched), false + len(unmatched)
    return [found / faces, hits / max(hits + false, 1)]


def clips() -> None:
    items = [item for item in find_items(DATA / "eval" / "wild") if not item.face_free]
    outcomes = in_parallel(with_peers, items)
    groups = {item.path.stem: [outcome] for item, outcome in zip(items, outcomes, strict=True)}
    table = {
        clip: {name: recall_and_precision([o[name] for o in group]) for name in outcomes[0]}
        for clip, group in (groups | {"all": outcomes}).items()
    }
    rows = [(clip, *(f"{r:.3f} ({p:.3f})" for r, p in row.values())) for clip, row in table.items()]
    print_table("Recall (precision); simulated events, real frames", ("", *outcomes[0]), rows)
    for branch, wanted in zip(BRANCHES, (0.80, 0.93), strict=True):
        recall, precision = table["all"][branch]
        hold(f"wild, {branch}", {"recall": recall, "precision": precision})
        verdict(f"{branch}: recall of {wanted}", recall, recall >= wanted)
        verdict(f"{branch}: precision of 0.98", precision, precision >= 0.98)
    lead = max(row[peer][0] - row["events"][0] for row in table.values() for peer in PEERS)
    verdict("no clip on which a peer leads by more than 0.05", lead, lead <= 0.05)


def groups() -> None:
    items = find_items(DATA / "eval" / "fairface")
    with (DATA / "eval" / "fairface.csv").open(newline="") as file:
        people = {row["image"]: row for row in csv.DictReader(file)}
    outcomes = in_parallel(in_both_branches, items)
    for column in ("group", "age", "gender"):
        members = defaultdict(list)
        for item, outcome in zip(items, outcomes, strict=True):
            members[people[item.path.name][column]].append(outcome)
        rows = [
            (name, len(group), *(recall_and_precision([o[b] for o in group])[0] for b in BRANCHES))
            for name, group in sorted(members.items())
        ]
        print_table("Recall", (column, "faces", "simulated events", "real photos"), rows)
        for index, wanted in enumerate((0.85, 0.95) if column == "group" else ()):
            branch, recalls = BRANCHES[index], [row[2 + index] for row in rows]
            hold(f"FairFace, {branch}", {"lowest recall": min(recalls)})
            verdict(f"{branch}: {wanted} in every group", min(recalls), min(recalls) >= wanted)
            gap = round(max(recalls) - min(recalls), 6)
            verdict(f"{branch}: no group over 0.05 behind the best", gap, gap <= 0.05)


def profiles() -> None:
    items = [item for item in training_split()[1] if item.path.stem.endswith("_profile")]
    outcomes = in_parallel(in_both_branches, items)
    for branch in BRANCHES:
        recall, _ = recall_and_precision([outcome[branch] for outcome in outcomes])
        hold(f"profiles, {branch}", {"recall": recall})
        verdict(f"{branch}: 0.95 of {len(items)} full profiles", recall, recall >= 0.95)


def photos() -> None:
    results = in_parallel(in_frames, find_items(DATA / "eval" / "scenes"))
    recall, precision = recall_and_precision(results, SMALLEST_FACE)
    print_table("Real photos of scenes", ("recall", "precision"), [(recall, precision)])
    hold("photos of scenes", {"recall": recall, "precision": precision})
    verdict(f"0.92 of the faces of {SMALLEST_FACE} px or more", recall, recall >= 0.92)


def first_row(path: Path) -> tuple[float, int]:
    """The milliseconds from the first event to it, and the ids that there are in all."""
    first_us = int(next(iter(open_source(path).packets())).t_us[0])
    rows = [(result.t_us, face.track_id) for result in detect(path) for face in result.faces]
    return ((rows[0][0] - first_us) / 1e3 if rows else np.inf), len({row[1] for row in rows})


def heads() -> None:
    waits_ms, ids = zip(*in_parallel(first_row, sorted(DATA.glob("heads/*.aedat4"))), strict=True)
    wait_ms = float(np.median(waits_ms))
    verdict("real heads: the first row within 80 ms, at the median", wait_ms, wait_ms <= 80)
    verdict(f"real heads: one id in each of {len(ids)}", ids.count(1), set(ids) == {1})


def face_free(item: Item) -> dict[str, SequenceResult]:
    if item.kind == "recording":
        return {"real events": run_eventface(sequence_of_item(item, SensorSettings()))}
    return {"simulated events": run_eventface(filmed(item)), "real frames": in_frames(item)}


def false_tracks() -> None:
    folders = (
        DATA / "eval" / "no_face",
        DATA / "eval" / "wild" / "no_face",
        DATA / "real" / "no_face",
    )
    outcomes, rows = in_parallel(face_free, find_items(folders)), []
    for kind in dict.fromkeys(kind for outcome in outcomes for kind in outcome):
        figures = measure([o[kind] for o in outcomes if kind in o], MIN_SCORE)
        rows.append((kind, round(figures.face_free_seconds), figures.false_tracks))
    print_table("Without faces", ("", "seconds", "false tracks"), rows)
    rate = 300 * sum(row[2] for row in rows) / sum(row[1] for row in rows)
    verdict("at most 1 false track in 5 minutes", rate, rate <= 1)


def main() -> None:
    parts = {f.__name__: f for f in (clips, groups, profiles, photos, heads, false_tracks)}
    for name in chosen_parts(__doc__, list(parts)):
        parts[name]()


if __name__ == "__main__":
    run(main)
