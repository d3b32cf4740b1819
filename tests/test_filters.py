"""Correlation, the paper's equations, the cascade and the layers, against direct sums."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

from eventface.compute import boxes, kcf, layers
from eventface.compute.fft import Transform
from eventface.compute.integer_layer import IntegerLayer
from eventface.compute.network import Network
from eventface.compute.product import LARGEST_INPUT, add_product, in_pairs
from eventface.detection import scan
from eventface.detection.cascade import Cascade, paired_filters, score_candidates
from eventface.detection.correlate import correlate, find_peaks
from eventface.detection.detector import _off_centre
from eventface.detection.model import load_model
from eventface.detection.verify import UNSURE, MirroredVerifier, Verifier
from eventface.events import features as cells
from eventface.events import patches as squares
from eventface.events.decay import still
from eventface.events.surface import Surface

SHAPE = (3, 8, 10)


def shifts_of(patch):
    """One row for each cyclic shift: the patch as a filter at that shift sees it."""
    return np.array([np.roll(patch, (-y, -x), (1, 2)).ravel() for y, x in np.ndindex(*SHAPE[1:])])


@pytest.fixture
def patches(rng):
    return rng.normal(size=(2, *SHAPE)).astype(np.float32)


def random_features(rng, rows, columns):
    planes = (
        abs(rng.normal(size=(160, 176, 4))).astype(np.float32)
        * rng.random((160, 176, 1), np.float32) ** 4
    )
    features = cells.cell_features(still(planes), 0.0, 0.0, 3.0, rows, columns)
    return features, cells.as_floats(features)[:, :rows]


@pytest.mark.parametrize("share", [1, 0.01])
@pytest.mark.parametrize("shape", [(10, 10), (25, 32), (33, 56), (50, 41)])
def test_the_first_filter_equals_direct_correlation_where_it_is_wanted(rng, shape, share):
    features, plain = random_features(rng, *shape)
    weights = rng.normal(size=(1, 12, 10, 10)).astype(np.float32)
    expected = signal.correlate(plain, weights[0], "valid", "direct")[0].T
    wanted = rng.random(expected.shape) < share
    wanted[0, -1] = True
    groups, units = paired_filters(weights)
    response = correlate(groups[0, :, 0].copy(), features, wanted)[1:-1, 1 : wanted.shape[1] + 1]
    computed = response > -1e20
    assert computed[wanted].all()
    assert share == 1 or shape[0] < 50 or not computed.all()
    np.testing.assert_allclose(response[computed] * units[0], expected[computed], atol=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_inputs_cannot_overflow_a_sum(rng, sign):
    weights = rng.random((1536, 16), np.float32) * np.logspace(-4, 4, 16, dtype=np.float32)
    (paired, units), sums = in_pairs(weights), np.zeros(16, np.int32)
    inputs = np.full(1536, sign * LARGEST_INPUT, np.int16).view(np.int32)
    add_product(
        inputs, np.zeros(1, np.uint64), np.arange(768, dtype=np.uint64), paired.ravel(), sums
    )
    np.testing.assert_allclose(sums * units, sign * LARGEST_INPUT * weights.sum(0), rtol=1e-3)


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
    features, plain = random_features(rng, 40, 45)
    filters = rng.normal(0, 0.1, (20, 12, 10, 10))
    windows = sliding_window_view(plain, (10, 10), (1, 2))
    responses = np.einsum("cyxij,fcij->xyf", windows, filters)
    parts = (filters, -responses.mean((0, 1)), 1 / np.arange(1, 21), np.linspace(0.1, 0.5, 20))
    cascade = Cascade(*(np.asarray(values, np.float32) for values in parts))
    running = np.cumsum(np.clip(responses + cascade.biases, -1, 1) * cascade.votes, axis=2)
    first, wanted = responses[..., 0].astype(np.float32), rng.random(responses.shape[:2]) < 0.8
    peaks = first == ndimage.maximum_filter(
        first, footprint=ndimage.generate_binary_structure(2, 1)
    )
    margins, pitch = (running - cascade.floors).min(2), features[0].size
    found = find_peaks(np.pad(first, 1, constant_values=-99), wanted, -90.0, pitch)
    np.testing.assert_array_equal(np.divmod(found, pitch), np.nonzero(wanted & peaks))
    corners, scores = score_candidates(
        features, found, *paired_filters(cascade.filters), *cascade[1:]
    )
    passed = np.zeros_like(wanted)
    passed[np.divmod(corners, pitch)] = True
    clear = wanted & peaks & (abs(margins) > 0.02)
    assert 20 < passed.sum() < clear.sum() - 20
    np.testing.assert_array_equal(passed[clear], margins[clear] > 0)
    np.testing.assert_allclose(scores, running[passed][:, -1], atol=0.02)


@pytest.mark.parametrize("filters", [16, 32, 48])
@pytest.mark.parametrize(("side", "stride", "extent"), [(4, 2, 12), (3, 1, 8), (6, 1, 6)])
@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_layer_matches_plain_version_in_floats_and_in_integers(
    rng, count, side, stride, extent, filters
):
    maps = rng.normal(size=(count, extent, extent, 4)).astype(np.float32)
    maps[maps > 0.3] = 0
    weights = rng.normal(size=(side, side, 4, filters)).astype(np.float32)
    bias = rng.normal(size=filters).astype(np.float32)
    windows = sliding_window_view(maps, (side, side), (1, 2))[:, ::stride, ::stride]
    expected = np.maximum(np.einsum("nyxcij,ijcf->nyxf", windows, weights) + bias, 0)
    actual = layers.correlate_layer(maps, weights, bias, stride, True)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    rounded = IntegerLayer(layers.Layer(weights, bias, stride))(maps, True)
    np.testing.assert_allclose(rounded, expected, atol=0.02)


def test_the_shipped_layers_give_in_integers_what_they_learnt_in_floats(rng, demo_events):
    surface, model = Surface((346, 260), 20_000), load_model()
    list(surface.feed(demo_events))
    candidates = rng.uniform((100, 60, 30), (250, 200, 130), (200, 3))
    for stage, side in ((model.stage2, squares.STAGE2_PATCH), (model.stage3, squares.PATCH)):
        logits = Verifier(stage, side)(surface, candidates).logits
        cut = squares.patches(surface.fading, candidates, side, squares.FACE_SHARE)
        expected = Network(stage)(cut)[:, 0, 0, 0]
        assert expected.min() < 0 < expected.max()
        np.testing.assert_allclose(logits, expected, atol=0.1)


def test_only_a_promising_face_that_lay_off_its_box_is_verified_again():
    before = np.tile([100.0, 100, 45, 60], (3, 1))
    after = before + np.outer([2, 10, 10], [1, 0, 0, 0])
    assert _off_centre(before, after, np.array([5.0, 5, -1]), 0.0).tolist() == [1]


def test_where_stage_3_is_unsure_it_takes_the_mean_with_the_mirror_image(rng, demo_events):
    surface, model = Surface((346, 260), 20_000), load_model()
    list(surface.feed(demo_events))
    candidates = rng.uniform((100, 60, 30), (250, 200, 130), (300, 3))
    cut = squares.patches(surface.fading, candidates, squares.PATCH, squares.FACE_SHARE)
    network = Network(model.stage3, quantised=True)
    straight, mirrored = (network(image)[:, 0, 0, :5] for image in (cut, cut[:, :, ::-1].copy()))
    log_odds = model.calibration(straight[:, :1])
    unsure = (log_odds > UNSURE[0]) & (log_odds < UNSURE[1])
    assert 3 < unsure.sum() < 100
    expected = np.where(unsure, (straight + mirrored * (1, -1, 1, 1, 1)) / 2, straight)
    verified = MirroredVerifier(model.stage3, model.calibration)(surface, candidates)
    np.testing.assert_allclose(verified.logits, expected[:, 0], atol=1e-4)
    np.testing.assert_allclose(verified.boxes, layers.decode_boxes(expected, candidates), atol=0.01)


def test_overlaps_and_suppression():
    found = np.array([[0, 0, 10, 10], [5, 0, 10, 10], [2, 2, 4, 4], [50, 50, 9, 9]], float)
    assert boxes.iou_matrix(found[:1], found)[0] == pytest.approx([1, 1 / 3, 0.16, 0])
    scores = np.array([3.0, 4, 1, 2])
    assert boxes.non_max_suppression(found, scores, 0.0, 9, found[:0], 0.3).tolist() == [1, 3, 2]
    assert boxes.non_max_suppression(found, scores, 0.0, 2, found[:0], 0.3).tolist() == [1, 3]


def test_a_known_face_and_repeats_are_not_new_but_a_small_face_in_front_of_one_is():
    known = np.array([[0.0, 0, 30, 40]])
    found = np.array(
        [
            [5, 5, 9, 12],
            [1, 1, 33, 44],
            [90, 0, 9, 9],
            [91, 0, 9, 9],
            [25, 0, 30, 40],
            [50, 90, 9, 9],
        ],
        float,
    )
    scores = np.array([9.0, 8, 6, 7, 1, -3])
    assert boxes.non_max_suppression(found, scores, 0.0, 9, known, 0.4).tolist() == [0, 3, 4]
    assert boxes.non_max_suppression(found, scores, -9.0, 3, known[:0], 0.4).tolist() == [0, 1, 3]


def test_scales_reach_from_the_smallest_face_to_the_whole_sensor():
    sizes = scan.face_sizes((346, 260), 30)
    assert sizes[0] == 30
    assert sizes[-1] == pytest.approx(260, rel=0.13)


def test_only_active_regions_are_scanned(rng):
    cascade = load_model().cascade
    scanner = scan.Scanner(cascade._replace(floors=np.full_like(cascade.floors, -99)))
    planes, active = rng.random((264, 352, 4), np.float32), np.zeros((33, 44), bool)
    assert scanner.scan(still(planes), active, [30.0]) == ([], 0)
    active[20, 30] = True
    candidates = scan.best_candidates(scanner.scan(still(planes), active, [30.0])[0], 99)
    assert len(candidates)
    assert (abs(candidates[:, :2] - (244, 164)) <= 16).all()
