"""eventface, surface + YuNet and Viola-Jones, on the same events in one run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import scenes
from benchmarks.common import DATA, chosen_parts, in_parallel, print_table, run, verdict
from benchmarks.contenders import EVERYTHING, run_alone, run_eventface, run_tracked
from benchmarks.floors import hold
from benchmarks.peers import viola_jones_peer, yunet_peer
from eventface import SensorSettings, Settings
from eventface.datasets.items import Item, find_items
from eventface.evaluation.metrics import Metrics, measure
from eventface.evaluation.sequences import (
    LabelledSequence,
    SequenceResult,
    in_memory,
    sequence_of_footage,
    sequence_of_item,
)

OURS = "eventface"
MIN_SCORE = Settings().min_score
WINDOWS_MS = (5, 10, 50)
# Scenes are made from the first seconds of every few clips.
EXCERPT_SECONDS, CLIP_STEP = 3.0, 4
SENSORS = {
    "default sensor": {},
    "100 Hz flicker": {"flicker": 0.2},
    "threshold 0.12": {"threshold": 0.12},
    "threshold 0.4": {"threshold": 0.4},
    "noise 1 Hz": {"shot_noise_hz": 1},
    "noise 5 Hz": {"shot_noise_hz": 5},
    "240x180": {"size": "240x180"},
    "640x480": {"size": "640x480"},
    "1280x720": {"size": "1280x720"},
}
Maker = Callable[[], LabelledSequence]


def _contest(make: Maker, *, whole: bool) -> dict[str, SequenceResult]:
    sequence = in_memory(make())
    runs = {OURS: run_eventface(sequence)}
    for variant in "ns":
        peer = yunet_peer(variant)
        runs[f"YuNet {variant} + tracker"] = run_tracked(sequence, peer)
        if not sequence.face_free:
            runs[f"YuNet {variant}"] = run_alone(sequence, peer)
    if whole and not sequence.face_free:
        runs["Viola-Jones"] = run_alone(sequence, viola_jones_peer())
        for ms in WINDOWS_MS:
            settings = EVERYTHING.model_copy(update={"window_us": ms * 1000})
            runs[f"{OURS}, {ms} ms windows"] = run_eventface(sequence, settings)
    return runs


def _compare(makers: list[Maker], *, whole: bool = False) -> dict[str, Metrics]:
    outcomes = in_parallel(partial(_contest, whole=whole), makers)
    names = dict.fromkeys(name for outcome in sorted(outcomes, key=len)[::-1] for name in outcome)
    figures = {name: measure([o[name] for o in outcomes if name in o], MIN_SCORE) for name in names}
    # Without a tracker there are no ids, and so no tracks to count.
    return {
        n: f if OURS in n or "tracker" in n else replace(f, id_switches=None)
        for n, f in figures.items()
    }


def _report(title: str, figures: dict[str, Metrics]) -> None:
    header = (
        "",
        "AP50",
        "AP50:95",
        "precision",
        "recall",
        "recall, turned",
        "id switches",
        "first detection, ms",
        "false tracks",
    )
    rows = [
        (
            name,
            f.ap50,
            f.ap50_95,
            f.precision,
            f.recall,
            f.splits["yaw"]["turned"].recall,
            f.id_switches,
            None if f.median_first_detection_ms is None else round(f.median_first_detection_ms),
            f.false_tracks if f.face_free_seconds else None,
        )
        for name, f in figures.items()
    ]
    ours = figures[OURS]
    print_table(
        f"{title}: {ours.faces} faces, {ours.face_free_seconds:.0f} s without", header, rows
    )


def _hold_ours(data: str, figures: dict[str, Metrics]) -> None:
    for name, f in figures.items():
        if OURS in name:
            held = {
                "AP50": f.ap50,
                "AP50:95": f.ap50_95,
                "precision": f.precision,
                "recall": f.recall,
            }
            hold(name.replace(OURS, data), held)


def _best_peer(figures: dict[str, Metrics]) -> float:
    return max(f.ap50 or 0 for name, f in figures.items() if OURS not in name)


def evaluation_set() -> Metrics:
    makers = [
        partial(sequence_of_item, item, SensorSettings())
        for item in find_items([DATA / "eval" / "videos", DATA / "eval" / "no_face"])
    ]
    figures = _compare(makers, whole=True)
    _report("Simulated at 346x260", figures)
    _hold_ours("simulated", figures)
    ours = figures[OURS]
    verdict("AP50 of 0.95", ours.ap50, ours.ap50 >= 0.95)
    ratio = (1 - ours.ap50) / (1 - _best_peer(figures))
    verdict("1 - AP50 at most half of the best peer's", ratio, ratio <= 0.5)
    turned = ours.splits["yaw"]["turned"].recall
    verdict("recall of 0.85 on turned heads", turned, turned >= 0.85)
    gap = max(abs(f.ap50 - ours.ap50) for name, f in figures.items() if OURS in name)
    verdict("AP50 within 0.03 for windows of 5 to 50 ms", gap, gap <= 0.03)
    return ours


def real_recordings() -> Metrics:
    makers = [
        partial(sequence_of_item, item, SensorSettings()) for item in find_items([DATA / "real"])
    ]
    figures = _compare(makers, whole=True)
    _report(f"Real, {len(makers)} recordings", figures)
    _hold_ours("real", figures)
    ours = figures[OURS]
    worst = min(ours.recall, ours.precision)
    verdict("recall and precision of 0.9", worst, worst >= 0.9)
    return ours


def _scene(kind: str, item: Item, sensor: SensorSettings) -> LabelledSequence:
    change = {"moving camera": scenes.with_moving_camera, "stops for 10 s": scenes.with_stop}
    shots = list(change.get(kind, iter)(scenes.excerpt(item, sensor.size, EXCERPT_SECONDS)))
    return sequence_of_footage(item.path.name, lambda: shots, sensor, face_free=False)


def _crowd(people: list[Item], backdrop: Item, seed: int) -> LabelledSequence:
    shots = partial(scenes.crowd, people, backdrop, SensorSettings().size, 6.0, seed)
    return sequence_of_footage(f"crowd {seed}", shots, SensorSettings(), face_free=False)


def harder_scenes() -> None:
    clips, backdrops = (
        find_items([DATA / "eval" / "videos"]),
        find_items([DATA / "eval" / "no_face"]),
    )
    sets = {
        kind: [
            partial(_scene, kind, item, SensorSettings(**SENSORS.get(kind, {})))
            for item in clips[::CLIP_STEP]
        ]
        for kind in (*SENSORS, "moving camera", "stops for 10 s")
    }
    sets["2 to 4 faces cross"] = [
        partial(_crowd, clips[seed::9][: 2 + seed % 3], backdrops[seed % len(backdrops)], seed)
        for seed in range(6)
    ]
    table = {kind: _compare(makers) for kind, makers in sets.items()}
    rows = [
        (kind, *(f.ap50 for f in figures.values()), figures[OURS].id_switches)
        for kind, figures in table.items()
    ]
    print_table("Simulated scenes, AP50", ("", *table["moving camera"], "our id switches"), rows)
    for kind, figures in table.items():
        hold(f"simulated scenes, {kind}", {"AP50": figures[OURS].ap50})
    lead = max(_best_peer(figures) - figures[OURS].ap50 for figures in table.values())
    verdict("no peer ahead by more than 0.02", lead, lead <= 0.02)


def main() -> None:
    parts = {"simulated": evaluation_set, "real": real_recordings, "scenes": harder_scenes}
    figures = [f for name in chosen_parts(__doc__, list(parts)) if (f := parts[name]())]
    if len(figures) == 2:
        rate = 60 * sum(f.false_tracks for f in figures) / sum(f.face_free_seconds for f in figures)
        verdict("at most 1 false track a minute, real and simulated together", rate, rate <= 1)


if __name__ == "__main__":
    run(main)
