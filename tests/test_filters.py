"""Correlation by FFT, the paper's equations, the cascade and the layers, against direct sums."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

from eventface.detection import boxes, kcf, layers, scan
from eventface.detection.cascade import Cascade, find_peaks, in_groups, score_places
from eventface.detection.correlate import BlockCorrelator
from eventface.detection.fft import Transform
from eventface.detection.model import load_model

SHAPE = (3, 8, 10)


def shifts_of(patch):
    """One row for each cyclic shift: the patch as a filter at that shift sees it."""
    return np.array([np.roll(patch, (-y, -x), (1, 2)).ravel() for y, x in np.ndindex(*SHAPE[1:])])


@pytest.fixture
def patches(rng):
    return rng.normal(size=(2, *SHAPE)).astype(np.float32)


@pytest.mark.parametrize("shape", [(10, 10), (32, 32), (33, 56), (75, 41)])
def test_fft_correlation_equals_direct_correlation(rng, shape):
    features = rng.normal(size=(12, *shape)).astype(np.float32)
    weights = rng.normal(size=(12, 10, 10)).astype(np.float32)
    expected = signal.correlate(features, weights, "valid", "direct")[0]
    actual = BlockCorrelator(weights).correlate(features, np.ones(expected.shape, bool))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_blocks_with_nothing_wanted_are_skipped(rng):
    wanted = np.zeros((69, 69), bool)
    wanted[30, 30] = True
    features = rng.normal(size=(1, 78, 78)).astype(np.float32)
    response = BlockCorrelator(np.ones((1, 10, 10), np.float32)).correlate(features, wanted)
    assert np.isfinite(response[30, 30])
    assert np.isfinite(response).mean() == pytest.approx(1 / 9)


@pytest.mark.parametrize(
    "make", [kcf.LinearFilter, lambda *arguments: kcf.KernelFilter(*arguments, "linear")]
)
def test_closed_form_minimises_equation_1(patches, make):
    learnt = make(Transform(*SHAPE), 1.0, 5.0)
    learnt.learn(patches[0], 1.0)
    rows, desired = shifts_of(patches[0]), kcf.desired_response(*SHAPE[1:], 1.0).ravel()
    weights = np.linalg.solve(rows.T @ rows + 5.0 * np.eye(rows.shape[1]), rows.T @ desired)
    expected = shifts_of(patches[1]) @ weights
    np.testing.assert_allclose(learnt.respond(patches[1]).ravel(), expected, atol=1e-5)


def test_running_update_is_equation_3(patches):
    learnt = kcf.LinearFilter(Transform(*SHAPE), 1.0, 0.5)
    learnt.learn(patches[0], 1.0)
    learnt.learn(patches[1], 0.25)
    first, second = np.fft.rfft2(patches)
    desired = np.fft.rfft2(kcf.desired_response(*SHAPE[1:], 1.0))
    numerator = desired.conj() * (0.75 * first + 0.25 * second)
    denominator = (0.75 * abs(first) ** 2 + 0.25 * abs(second) ** 2).sum(0)
    np.testing.assert_allclose(learnt.spectrum(), numerator / (denominator + 0.5), atol=1e-5)


def test_gaussian_response_is_kernel_ridge_regression(patches):
    def gram(first, second):
        return np.exp(-((first[:, None] - second) ** 2).mean(2) / 0.9**2)

    learnt = kcf.KernelFilter(Transform(*SHAPE), 1.0, 0.1, "gaussian", 0.9)
    learnt.learn(patches[0], 1.0)
    rows, desired = shifts_of(patches[0]), kcf.desired_response(*SHAPE[1:], 1.0).ravel()
    alpha = np.linalg.solve(gram(rows, rows) + 0.1 * np.eye(len(rows)), desired)
    expected = gram(shifts_of(patches[1]), rows) @ alpha
    np.testing.assert_allclose(learnt.respond(patches[1]).ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("make", [kcf.LinearFilter, kcf.KernelFilter])
@pytest.mark.parametrize("shift", [(0, 0), (3, -2), (-4, 1)])
def test_a_shift_is_recovered(patches, make, shift):
    learnt = make(Transform(*SHAPE), 1.0, 1e-3)
    learnt.learn(patches[0], 1.0)
    x, y, peak = kcf.peak_shift(learnt.respond(np.roll(patches[0], shift, (2, 1))))
    assert (x, y, peak) == pytest.approx((*shift, 1), abs=0.01)


def test_soft_cascade_matches_plain_version(rng):
    features = rng.normal(size=(12, 40, 45)).astype(np.float32)
    filters = rng.normal(0, 0.015, (20, 12, 10, 10))
    parts = (filters, rng.normal(0, 0.1, 20), 1 / np.arange(1, 21), np.linspace(0.1, 0.5, 20))
    cascade = Cascade(*(np.asarray(values, np.float32) for values in parts))
    windows = sliding_window_view(features, (10, 10), (1, 2))
    responses = np.einsum("cyxij,fcij->yxf", windows, cascade.filters)
    running = np.cumsum(np.clip(responses + cascade.biases, -1, 1) * cascade.votes, axis=2)
    first, wanted = responses[..., 0].copy(), rng.random(responses.shape[:2]) < 0.8
    cross = ndimage.generate_binary_structure(2, 1)
    peaks = first == ndimage.maximum_filter(first, footprint=cross)
    rows, columns = np.nonzero(wanted & peaks & (running >= cascade.floors).all(2))
    assert 20 < len(rows) < (wanted & peaks).sum()
    found = find_peaks(first, wanted, -9.0, 45)
    corners, scores = score_places(features, found, in_groups(cascade.filters), *cascade[1:])
    np.testing.assert_array_equal(corners, rows * 45 + columns)
    np.testing.assert_allclose(scores, running[rows, columns, -1], atol=1e-4)


@pytest.mark.parametrize(("side", "stride", "extent"), [(4, 2, 12), (3, 1, 7), (5, 1, 5)])
def test_a_layer_matches_plain_version(rng, side, stride, extent):
    maps = rng.normal(size=(2, extent, extent, 4)).astype(np.float32)
    weights = rng.normal(size=(side, side, 4, 32)).astype(np.float32)
    bias = rng.normal(size=32).astype(np.float32)
    windows = sliding_window_view(maps, (side, side), (1, 2))[:, ::stride, ::stride]
    expected = np.maximum(np.einsum("nyxcij,ijcf->nyxf", windows, weights) + bias, 0)
    actual = layers.correlate_layer(maps, weights, bias, stride, True)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_boxes_survive_encoding(rng):
    wanted = rng.uniform(40, 60, (5, 4))
    places = boxes.places_of(wanted) + rng.uniform(-5, 5, (5, 3))
    outputs = np.column_stack([np.zeros(5), layers.encode_boxes(wanted, places)])
    np.testing.assert_allclose(layers.decode_boxes(outputs, places), wanted)


def test_overlaps_and_suppression():
    found = np.array([[0, 0, 10, 10], [5, 0, 10, 10], [2, 2, 4, 4], [50, 50, 9, 9]], float)
    assert boxes.iou_matrix(found[:1], found)[0] == pytest.approx([1, 1 / 3, 0.16, 0])
    assert boxes.covered(found[0], found[2]) == 1
    assert boxes.suppress(found, np.array([1, 0, 3, 2]), 0.3, 9).tolist() == [1, 3, 2]
    assert boxes.suppress(found, np.array([1, 0, 3, 2]), 0.3, 2).tolist() == [1, 3]


def test_scales_reach_from_the_smallest_face_to_the_whole_sensor():
    sizes = scan.face_sizes((346, 260), 30)
    assert sizes[0] == 30
    assert sizes[-1] == pytest.approx(260, rel=0.13)


def test_only_active_regions_are_scanned(rng):
    cascade = load_model().cascade
    scanner = scan.Scanner(cascade._replace(floors=np.full_like(cascade.floors, -99)))
    planes, active = rng.random((264, 352, 4), np.float32), np.zeros((33, 44), bool)
    assert not len(scanner.propose(planes, active, [30.0], 99))
    active[20, 30] = True
    places = scanner.propose(planes, active, [30.0], 99)
    assert len(places)
    assert (abs(places[:, :2] - (244, 164)) <= 16).all()
