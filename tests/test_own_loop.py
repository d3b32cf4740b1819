"""Mistakes in a program that calls the Python API lose nothing without a word."""

import asyncio

import numpy as np
import pytest
from helpers import SIZE, between, random_events

import eventface
from eventface import DEMO_RECORDING, Detector, EventfaceError
from eventface.compute.boxes import iou
from eventface.core.events import select


def packets(events, count=5000):
    return [select(events, slice(i, i + count)) for i in range(0, events.t_us.size, count)]


def test_a_second_loop_is_an_error():
    async def collect(run):
        return [result async for result in run]

    run = eventface.detect(DEMO_RECORDING)
    for _ in run:
        break
    with pytest.raises(EventfaceError, match="gives its results once"):
        list(run)
    with pytest.raises(EventfaceError, match="gives its results once"):
        asyncio.run(collect(run))


@pytest.mark.parametrize("taken", [0, 1])
def test_results_that_are_not_taken_from_feed_come_later(demo_events, demo_results, taken):
    detector, results = Detector(SIZE), []
    for packet in packets(demo_events, 50_000):
        fed = detector.feed(packet)
        results += [next(fed) for _ in range(taken)]
    assert results + detector.flush() == demo_results


def test_the_wrong_sensor_size_is_an_error_and_a_stray_a_warning(demo_events, demo_results):
    with pytest.raises(EventfaceError, match=r"outside the sensor of 260x346.*\(width, height\)"):
        Detector(SIZE[::-1]).update(demo_events)
    stray = [np.insert(column, 9, column[9]) for column in demo_events]
    stray[1][9] = -1
    with pytest.warns(RuntimeWarning, match=r"1 of \d+ events lie outside"):
        assert Detector(SIZE).update(tuple(stray)) == demo_results[:-1]


@pytest.mark.parametrize("count", [100, 10**6])
@pytest.mark.parametrize("length", [3000, None])
@pytest.mark.parametrize(
    ("convert", "unit"), [(lambda t: t * 1000, "nano"), (lambda t: t // 1000, "milli")]
)
def test_times_in_another_unit_are_an_error(demo_events, convert, unit, length, count):
    events, detector = select(demo_events, slice(100_000, None)), Detector(SIZE)
    with pytest.raises(EventfaceError, match=f"are they {unit}seconds"):
        for packet in packets(select(events, slice(length)), count):
            detector.update(packet._replace(t_us=convert(packet.t_us)))
        detector.flush()


@pytest.mark.parametrize("per_second", [300, 30_000_000])
def test_sparse_noise_and_a_flood_are_no_error(rng, per_second):
    duration_us = 30_000 * 10**6 // per_second
    detector = Detector(SIZE)
    results = detector.update(random_events(rng, 30_000, SIZE, duration_us)) + detector.flush()
    assert len(results) == pytest.approx(duration_us / 20_000, abs=2)


@pytest.mark.parametrize("values", [(1, 2), (255, 1)])
def test_two_positive_polarities_are_an_error(thin_events, values):
    with pytest.raises(EventfaceError, match="a polarity must be 1 for ON"):
        Detector(SIZE).update((*thin_events[:3], np.take(values, thin_events.on)))


def test_advancing_to_another_clock_is_refused_and_changes_nothing(demo_events, demo_results):
    detector = Detector(SIZE)
    results = detector.update(between(demo_events, 0, 500_000))
    with pytest.raises(EventfaceError, match="the limit is 4000 s"):
        detector.advance(1_700_000_000_000_000)
    results += detector.update(between(demo_events, 500_000, 10**7)) + detector.flush()
    assert results == demo_results


@pytest.mark.parametrize("ahead_us", [60_000, 500_000, 1_100_000])
def test_events_behind_closed_windows_keep_time_rising_and_the_id(
    demo_events, demo_results, ahead_us
):
    def run(count):
        detector = Detector(SIZE)
        results = detector.update(between(demo_events, 0, 300_000))
        results += detector.advance(300_000 + ahead_us)
        for packet in packets(between(demo_events, 300_000, 10**7), count):
            results += detector.update(packet)
        return results + detector.flush()

    results = run(777)
    assert results == run(10**6)
    assert [result.t_us for result in results] == [result.t_us for result in demo_results]
    assert {face.track_id for result in results for face in result.faces} == {1}
    first = (300_000 + ahead_us) // 20_000
    assert iou(results[first].faces[0].box, demo_results[first].faces[0].box) > 0.75


def test_evaluate_takes_one_path_as_well_as_many():
    for data in (str(DEMO_RECORDING.parent), DEMO_RECORDING):
        assert eventface.evaluate(data).figures.recordings == 1
