"""The deconvnet, neuron selection and correlation of Hsu et al."""

import numpy as np
import pytest
from helpers import draw_heads, sway
from safetensors.numpy import save_file
from scipy import signal

from eventface import EventfaceError, Settings
from eventface.compute.fft import Transform
from eventface.compute.model_file import Architecture, Geometry
from eventface.core.results import Frame
from eventface.frames import method
from eventface.frames.backbone import assemble, load_backbone
from eventface.pipeline.frame_branch import track_frames

GEOMETRY = (
    Geometry(stride=2, padding=2, pool=3, pool_stride=2),
    Geometry(padding=1, pool=2, pool_stride=2),
    Geometry(padding=1),
)
SHAPES = ((5, 5, 3, 7), (3, 3, 7, 20), (3, 3, 20, 9))


def plain_deconvnet(arrays, image, neuron):
    maps, history = image, []
    for geometry, (weights, bias) in zip(GEOMETRY, arrays, strict=True):
        padded = np.pad(maps, ((geometry.padding,) * 2, (geometry.padding,) * 2, (0, 0)))
        full = np.dstack(
            [signal.correlate(padded, w, "valid") for w in weights.transpose(3, 0, 1, 2)]
        )
        active = np.maximum(full[:: geometry.stride, :: geometry.stride] + bias, 0)
        pool, stride, switches = geometry.pool, geometry.pool_stride, {}
        maps = np.zeros((*((np.array(active.shape[:2]) - pool) // stride + 1), active.shape[2]))
        for y, x, channel in np.ndindex(maps.shape):
            window = active[y * stride :, x * stride :, channel][:pool, :pool]
            dy, dx = np.unravel_index(window.argmax(), window.shape)
            maps[y, x, channel], switches[y, x, channel] = (
                window.max(),
                (y * stride + dy, x * stride + dx, channel),
            )
        history.append((geometry, weights, padded.shape, active.shape, switches))
    last, back = maps, maps * (np.arange(maps.shape[2]) == neuron)
    for geometry, weights, padded_shape, active_shape, switches in reversed(history):
        unpooled, below = np.zeros(active_shape), np.zeros(padded_shape)
        for pooled, origin in switches.items():
            unpooled[origin] += back[pooled]
        for y, x in np.ndindex(active_shape[:2]):
            patch = below[y * geometry.stride :, x * geometry.stride :][
                : len(weights), : len(weights)
            ]
            patch += weights @ np.maximum(unpooled[y, x], 0)
        back = below[geometry.padding : -geometry.padding, geometry.padding : -geometry.padding]
    return last, back


def test_the_deconvnet_matches_a_plain_version(rng):
    arrays = [(rng.normal(0, 0.2, shape), rng.normal(0, 0.2, shape[3])) for shape in SHAPES]
    backbone = assemble(Architecture(input="imagenet", patch=40, layers=GEOMETRY), arrays)
    image = rng.standard_normal((40, 46, 3), np.float32)
    traces = backbone.network.trace(image[None])
    neuron = int(traces[-1].activations.sum((0, 1, 2)).argmax())
    activations, response = plain_deconvnet(arrays, image, neuron)
    np.testing.assert_allclose(traces[-1].activations[0, ..., :9], activations, atol=1e-4)
    actual = backbone.network.deconvolve(traces, neuron)[0]
    assert np.abs(response).max() > 1
    np.testing.assert_allclose(actual, response, atol=1e-3)


def test_a_planted_neuron_is_selected(rng):
    y, x = np.indices((13, 13))
    blob = np.exp(-((y - 4) ** 2 + (x - 8) ** 2) / 8)
    activations = rng.random((4, 13, 13, 6)) * 0.1
    activations[..., 0] = 0  # no variance, but silent
    activations[..., 1] = blob * np.array([0, 0, 0, 80])[:, None, None]  # stronger, but fitful
    activations[..., 2] = 3 * ((x % 12 == 0) | (y % 12 == 0))  # more in all, but scattered
    activations[..., 4] = 10 * blob
    assert activations[..., 2].sum() > activations[..., 4].sum() * 0.5
    assert method.importance(activations).argmax() == 4


def test_importance_is_equation_5():
    activations = np.zeros((2, 1, 2, 1))
    activations[:, 0, :, 0] = [[4, 1], [2, 1]]
    magnitude, variance = (3 + np.exp(-1 / 18)) / 2, 0.5
    assert method.importance(activations) == pytest.approx([magnitude - 0.1 * variance])


@pytest.mark.parametrize("kind", ["original", "max", "avg"])
def test_known_shifts_are_recovered_exactly(rng, kind):
    response = rng.standard_normal((32, 32, 3), np.float32)
    shifts, errors = (
        np.array([(0, 0), (3, -2), (7, 1), (-4, 5)]),
        np.array([(1, 0), (-1, 2), (2, -2), (-2, 0)]),
    )
    transform, views = Transform(3 if kind == "original" else 1, 32, 32), []
    for shift, error in zip(shifts, errors, strict=True):
        spectrum = transform.forward(method.regularise(np.roll(response, shift, (1, 0)), kind))
        views.append(
            method.View(spectrum, np.zeros(2), 2.0, np.array([*(50 + 2 * shift + error), 30, 40.0]))
        )
    np.testing.assert_allclose(method.steady(transform, views)[:, :2], 50 + 2 * shifts, atol=1e-4)


def test_the_three_sigma_region_is_where_the_response_is(rng):
    y, x = np.indices((200, 200)) + 0.5
    response = rng.normal(0, 0.1, (1, 200, 200)) + 5 * (np.hypot((x - 120) / 15, (y - 70) / 20) < 1)
    np.testing.assert_allclose(method.three_sigma_region(response), [120, 70, 30, 40], atol=0.5)


def test_alexnet_style_weights_serve_as_a_backbone(tmp_path, rng):
    shapes = {0: (16, 3, 11, 11), 3: (24, 16, 5, 5), 6: (8, 24, 3, 3), 8: (8, 8, 3, 3)}
    tensors = {
        f"features.{n}.weight": rng.normal(0, 0.05, shape).astype("f4")
        for n, shape in shapes.items()
    }
    tensors |= {f"features.{n}.bias": np.zeros(shape[0], "f4") for n, shape in shapes.items()}
    save_file(tensors, tmp_path / "alexnet.safetensors")
    stages = load_backbone(tmp_path / "alexnet.safetensors").architecture.layers
    assert [(s.stride, s.padding, s.pool) for s in stages] == [
        (4, 2, 3),
        (1, 2, 3),
        (1, 1, 1),
        (1, 1, 1),
    ]
    settings = Settings(backbone=tmp_path / "alexnet.safetensors", response_map="max")
    image, faces = draw_heads([sway(0)])
    results = list(track_frames([Frame(n * 40_000, image) for n in range(4)], settings))
    (face,) = results[-1].faces
    assert faces[0, 0] < face.x + face.w / 2 < faces[0, 0] + faces[0, 2]

    save_file({"fc.weight": np.zeros(3, "f4")}, tmp_path / "other.safetensors")
    with pytest.raises(EventfaceError, match="not a plain conv"):
        load_backbone(tmp_path / "other.safetensors")
