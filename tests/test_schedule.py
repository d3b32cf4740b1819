"""What is scanned and when, by the work that is handed out."""

import numpy as np
import pytest
from helpers import SIZE, random_events

from eventface.core.detections import NO_BOXES
from eventface.core.events import join, select
from eventface.detection import schedule
from eventface.detection.scan import cells_to_scan, face_sizes
from eventface.events.surface import Surface

FACE = np.array([[40.0, 40, 48, 64]])
SIZES = face_sizes(SIZE, 30)
WHOLE_SCAN = sum(cells_to_scan(SIZE, size) for size in SIZES)


def stir(rng, box, start_s, seconds):
    x, y, w, h = map(int, box)
    count = int(w * h * seconds * 30)
    events = random_events(rng, count, (w, h), int(seconds * 1e6), int(start_s * 1e6))
    return events._replace(x=events.x + x, y=events.y + y, on=np.ones(count, bool))


def jobs_of(rng, seconds, known, *stirred):
    """(seconds, sizes, tiles) of each job, over a sensor's usual noise."""
    noise = random_events(rng, int(0.2 * SIZE[0] * SIZE[1] * seconds), SIZE, int(seconds * 1e6))
    events, surface, plan = (
        join([noise, *stirred]),
        Surface(SIZE, 20_000),
        schedule.Schedule(SIZE, 30),
    )
    jobs = []
    for t_us in surface.play([select(events, np.argsort(events.t_us, kind="stable"))]):
        for sizes, tiles in plan.jobs(surface, known):
            plan.charge(sum(cells_to_scan(SIZE, size) for size in sizes))
            jobs.append((t_us / 1e6, sizes, tiles))
    return jobs


def sizes_scanned(jobs, tile, start_s, end_s):
    return {s for t, sizes, tiles in jobs if start_s < t <= end_s and tiles[tile] for s in sizes}


def test_noise_is_hardly_ever_scanned(rng):
    assert len({t for t, _, _ in jobs_of(rng, 10, NO_BOXES) if t > 1}) < 20


def test_a_tracked_face_is_not_scanned_and_its_neck_is_only_swept(rng):
    jobs = jobs_of(rng, 5, FACE, stir(rng, (40, 40, 48, 96), 0, 5))
    assert not sizes_scanned(jobs, (8, 7), 0, 5)
    assert sizes_scanned(jobs, (15, 7), 2, 2.6) == set(SIZES)
    assert len(jobs) <= 5e6 / schedule.SWEEP_US + 1


@pytest.mark.parametrize(("known", "within_s"), [(NO_BOXES, 0.02), (FACE, 0.1)])
def test_a_newcomer_in_a_quiet_place_is_scanned_at_once(rng, known, within_s):
    jobs = jobs_of(rng, 4, known, stir(rng, (200, 96, 80, 96), 3, 1))
    assert sizes_scanned(jobs, (18, 30), 3, 3.001 + within_s) == set(SIZES)


@pytest.mark.parametrize(("known", "most_per_second"), [(NO_BOXES, 6.5), (FACE, 3.5)])
def test_a_scene_that_stays_busy_gets_bounded_work_and_every_size_in_time(
    rng, known, most_per_second
):
    # Stripes that wake in turns, for ever new, with quiet ground between them.
    stripes = [stir(rng, (104 + 80 * (n % 3), 0, 72, 256), n * 0.6, 0.6) for n in range(20)]
    jobs = jobs_of(rng, 12, known, stir(rng, (0, 200, 48, 48), 0, 12), *stripes)
    late = sum(cells_to_scan(SIZE, size) for t, sizes, _ in jobs if t > 8 for size in sizes)
    assert late / WHOLE_SCAN / 4 <= most_per_second
    assert sizes_scanned(jobs, (27, 3), 10, 10.5) == set(SIZES)
