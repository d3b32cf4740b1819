"""Events, scenes and files for the tests, made from NASA's public-domain astronaut."""

import contextlib
import functools
import importlib.util
import subprocess
import sys

import av
import cv2
import dv_processing as dv
import numpy as np
import pytest
import skimage.data

from eventface import DamagedInputError, Detector, SensorSettings
from eventface.core.events import as_events, select
from eventface.formats.labels import FACE_VALUES
from eventface.simulation.footage import Shot
from eventface.simulation.record import film

SIZE = (346, 260)
ASTRONAUT_FACE = np.array([178.0, 65, 91, 111])
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="training needs PyTorch: pip install torch"
)


@functools.cache
def astronaut():
    return cv2.cvtColor(skimage.data.astronaut(), cv2.COLOR_RGB2GRAY)


def random_events(rng, count, size, duration_us, start_us=0):
    t_us = np.sort(rng.integers(duration_us, size=count)) + start_us
    x, y = (rng.integers(side, size=count) for side in size)
    return as_events((t_us, x, y, rng.integers(2, size=count)))


def between(events, start_us, end_us):
    return select(events, (events.t_us >= start_us) & (events.t_us < end_us))


def draw_heads(heads, size=SIZE):
    """A picture of heads at (centre x, centre y, face height), and their labels."""
    y, x = np.indices(astronaut().shape)
    mask = np.clip((1 - np.hypot((x - 224) / 78, (y - 112) / 105)) * 20, 0, 1).astype(np.float32)
    canvas = np.full(size[::-1], 110, np.float32)
    faces = np.full((len(heads), FACE_VALUES), np.nan)
    for face, (*centre, height) in zip(faces, heads, strict=True):
        scale = height / ASTRONAUT_FACE[3]
        shift = centre - (ASTRONAUT_FACE[:2] + ASTRONAUT_FACE[2:] / 2) * scale
        matrix = np.column_stack([np.eye(2) * scale, shift])
        sharp = cv2.GaussianBlur(astronaut()[:240, :320], (0, 0), max(0.5 / scale, 0.5))
        alpha = cv2.warpAffine(mask, matrix, size)
        canvas += (cv2.warpAffine(sharp, matrix, size) - canvas) * alpha
        face[:4] = ASTRONAUT_FACE * scale + (*shift, 0, 0)
    return canvas.astype(np.uint8), faces


def sway(seconds, x=170, y=130, height=90):
    return (
        x + 0.15 * height * np.sin(4 * seconds),
        y + 0.06 * height * np.sin(5.5 * seconds),
        height,
    )


def scene(heads_at, seconds, size=SIZE, frame_us=20_000):
    for t_us in range(0, round(seconds * 1e6) + 1, frame_us):
        yield Shot(t_us, *draw_heads(heads_at(t_us / 1e6), size))


def track_scene(heads_at, seconds, size=SIZE, settings=None, **sensor):
    """Each window's result, with the labels at its end."""
    detector, results, labels = Detector(size, settings), [], {}
    for piece in film(scene(heads_at, seconds, size), SensorSettings(size=size, **sensor)):
        if isinstance(piece, Shot):
            labels[piece.t_us] = piece.faces
        else:
            results += detector.update(piece)
    return [(result, labels[result.t_us]) for result in results if result.t_us in labels]


def event_store(events):
    store = dv.EventStore()
    for event in zip(*(column.tolist() for column in events), strict=True):
        store.push_back(event)
    return store


def write_aedat4(path, events, size=SIZE, compression="LZ4", per_packet=5000):
    writer_class = dv.io.MonoCameraWriter
    config = writer_class.EventOnlyConfig("TEST", size, getattr(dv.CompressionType, compression))
    writer = writer_class(str(path), config)
    for first in range(0, len(events.t_us), per_packet):
        writer.writeEventPacket(
            event_store(select(events, slice(first, first + per_packet))).toPacket()
        )
    del writer
    return path


def write_video(path, images, rate=25):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, {"crf": "12", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(stream.encode())
    return path


def write_labelled_photos(folder):
    folder.mkdir()
    cv2.imwrite(str(folder / "astronaut.png"), astronaut())
    folder.with_suffix(".csv").write_text(
        f"image,x,y,w,h\nastronaut.png,{','.join(map(str, ASTRONAUT_FACE))}\n"
    )
    return folder


def write_labelled_video(path, shots):
    shots = list(shots)
    rows = [
        f"{frame},{x},{y},{w},{h}\n"
        for frame, shot in enumerate(shots)
        for x, y, w, h in shot.faces[:, :4]
    ]
    path.with_suffix(".csv").write_text("frame,x,y,w,h\n" + "".join(rows))
    return write_video(path, [shot.image for shot in shots], round(1e6 / shots[1].t_us))


def detect_all(run):
    """Every result, and the message of any damage."""
    results = []
    try:
        results.extend(run)
    except DamagedInputError as error:
        return results, str(error)
    return results, ""


def assert_same_events(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@contextlib.contextmanager
def start(*arguments):
    """The command in the background, killed at the end."""
    command = [sys.executable, "-m", "eventface", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
