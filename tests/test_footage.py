"""Videos and photos as phones, recorders and scientific cameras save them."""

import struct
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
import skimage.data
from helpers import detect_all, draw_heads, scene, sway

import eventface
from eventface import DamagedInputError, EventfaceError, Settings
from eventface.compute.boxes import iou
from eventface.datasets.items import footage_item, labelled_frames
from eventface.formats.pictures import read_photo
from eventface.formats.tones import HLG, PQ
from eventface.formats.video import read_video

CODECS = {".webm": "libvpx-vp9", ".avi": "mpeg4"}


@pytest.fixture(scope="module")
def shots():
    return list(scene(lambda s: [sway(s, 120)], 1.16, (320, 240), frame_us=40_000))


def encode(path, images, prepare=lambda stream: None, codec=None, source="gray", **options):
    with av.open(str(path), "w", options=options) as container:
        container.metadata["title"] = "caf?"
        stream = container.add_stream(codec or CODECS.get(path.suffix, "libx264"), 25)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.bit_rate = 2_000_000
        prepare(stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), source)
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"caf?", "café".encode("latin-1")))
    return path


def assert_followed(results, shots):
    assert [[face.track_id for face in result.faces] for result in results] == [[1]] * len(shots)
    for result, shot in zip(results, shots, strict=True):
        assert iou(result.faces[0].box, shot.faces[0, :4]) > 0.65


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_the_display_matrix_turns_and_then_mirrors(tmp_path, shots, degrees, mirrored):
    upright = shots[0].image
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90)
    path = encode(
        tmp_path / "a.mp4", [stored], lambda s: s.set_display_rotation(degrees, hflip=mirrored)
    )
    ((_, shown),) = read_video(path)
    assert np.abs(shown.astype(int) - upright).mean() < 2


@pytest.mark.parametrize(("size", "aspect"), [((160, 240), 2), ((320, 160), Fraction(2, 3))])
def test_pixels_are_made_square_and_labels_go_along(tmp_path, shots, size, aspect):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)

    path = encode(tmp_path / "a.mp4", [cv2.resize(shot.image, size) for shot in shots], prepare)
    assert_followed(list(eventface.crop(path)), shots)
    stored = shots[0].faces[0, :4] * np.tile(np.divide(size, (320, 240)), 2)
    (tmp_path / "a.csv").write_text("frame,x,y,w,h\n0," + ",".join(map(str, stored)))
    _, _, faces = next(labelled_frames(footage_item(path)))
    np.testing.assert_allclose(faces[0, :4], shots[0].faces[0, :4])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {}),
        ("live.mkv", {"live": "1"}),
        ("a.webm", {}),
        ("a.avi", {}),
        ("a.ts", {}),
        ("a.m2ts", {}),
        ("a.mp4", {"movflags": "faststart"}),
        ("fragments.mp4", {"movflags": "frag_every_frame+empty_moov"}),
    ],
)
def test_a_whole_video_is_clean_and_a_cut_one_is_reported(tmp_path, shots, name, options):
    path = encode(tmp_path / name, [shot.image for shot in shots], **options)
    assert_followed(list(eventface.crop(path)), shots)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5 | 1])
    results, damage = detect_all(eventface.crop(path))
    assert 10 < len(results) < len(shots)
    assert "cut short" in damage


def test_reading_goes_on_past_a_ruined_packet(tmp_path, shots):
    path = encode(tmp_path / "a.mp4", [shot.image for shot in shots])
    with av.open(str(path)) as container:
        at = list(container.demux(video=0))[10].pos
    data = bytearray(path.read_bytes())
    data[at : at + 16] = b"\xff" * 16
    path.write_bytes(data)
    results, damage = detect_all(eventface.crop(path))
    assert len(results) == len(shots) - 1
    assert "packet 10 does not decode" in damage
    with pytest.raises(DamagedInputError, match="packet 10"):
        eventface.simulate(path, tmp_path / "a.aedat4")
    assert list(eventface.detect(tmp_path / "a.aedat4"))[-1].t_us >= shots[-1].t_us
    results, damage = detect_all(eventface.detect(tmp_path / "a.aedat4", Settings(video=path)))
    assert "a.mp4: packet 10" in damage


def test_a_size_that_changes_midway_keeps_the_track_and_its_pixels(tmp_path, shots):
    images = [shot.image for shot in shots]
    halves = (images[:15], [cv2.resize(image, None, fx=2, fy=2) for image in images[15:]])
    parts = [encode(tmp_path / f"{n}.ts", half).read_bytes() for n, half in enumerate(halves)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    results, _ = detect_all(eventface.crop(tmp_path / "a.ts"))
    assert_followed(results, shots)
    assert [result.t_us for result in results] == [shot.t_us for shot in shots]


def to_hdr(rgb, transfer):
    """By ITU-R BT.2100, BT.2087 and BT.2408."""
    light = np.where(rgb > 10, ((rgb / 255 + 0.055) / 1.055) ** 2.4, rgb / 255 / 12.92)
    wide = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * light @ np.transpose(wide)
    if transfer == PQ:
        power = (nits / 10_000) ** (2610 / 16384)
        signal = ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)
    else:
        scene_light = (nits / 1000) ** (1 / 1.2)
        bright = 0.17883277 * np.log(np.maximum(12 * scene_light, 1) - 0.28466892) + 0.55991073
        signal = np.where(scene_light <= 1 / 12, np.sqrt(3 * scene_light), bright)
    return np.rint(signal * 65535).astype("u2")


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_video_comes_out_in_its_true_colours(tmp_path, transfer):
    def prepare(stream):
        stream.codec_context.pix_fmt, stream.codec_context.color_trc = "gbrp10le", transfer

    photo = skimage.data.astronaut()
    path = encode(tmp_path / "a.mkv", [to_hdr(photo, transfer)], prepare, "ffv1", "rgb48le")
    (result,) = eventface.crop(path, pictures=True)
    assert np.abs(result.picture.astype(int) - photo).mean() < 2
    assert len(result.faces) == 1


@pytest.mark.parametrize("stored", ["gray16le", "yuv420p10le"])
def test_deep_video(tmp_path, shots, stored):
    def prepare(stream):
        stream.codec_context.pix_fmt = stored

    images = [shot.image.astype("u2") * (4 if stored == "gray16le" else 257) for shot in shots]
    path = encode(tmp_path / "a.mkv", images, prepare, "ffv1", "gray16le")
    assert_followed(list(eventface.crop(path)), shots)
    assert np.abs(next(read_video(path))[1].astype(int) - shots[0].image).mean() < 2


@pytest.mark.parametrize(
    ("name", "convert"),
    [
        ("10.png", lambda image: image.astype("u2") * 4),
        ("12.tif", lambda image: np.dstack([image] * 3).astype("u2") * 16),
        ("16.png", lambda image: image.astype("u2") * 257),
        ("float.tif", lambda image: image.astype("f4") / 255),
    ],
)
def test_deep_photos(tmp_path, shots, name, convert):
    cv2.imwrite(str(tmp_path / name), convert(shots[0].image))
    assert_followed(list(eventface.crop(tmp_path / name)), shots[:1])
    assert np.abs(read_photo(tmp_path / name).astype(int) - shots[0].image).mean() < 15


def test_a_photo_from_a_phone_gives_small_and_large_faces_in_its_own_pixels(tmp_path):
    image = np.full((4000, 6000), 110, "u1")
    expected = []
    for left, top, side, height in (
        (500, 500, 1500, 700),
        (5000, 1500, 260, 45),
        (4500, 3600, 260, 45),
    ):
        part, faces = draw_heads([(side / 2, side / 2, height)], (side, side))
        image[top : top + side, left : left + side] = part
        expected.append(faces[0, :4] + (left, top, 0, 0))
    cv2.imwrite(str(tmp_path / "a.jpg"), image)
    (result,) = eventface.crop(tmp_path / "a.jpg")
    assert [max(iou(f.box, box) for f in result.faces) > 0.6 for box in expected] == [True] * 3


@pytest.mark.parametrize("size", [(17_000, 100), (13_000, 13_000), (30_000, 30_000)])
def test_a_photo_past_the_limit_is_refused_by_its_header(tmp_path, size):
    data = bytearray(cv2.imencode(".png", np.zeros((1, 1), "u1"))[1])
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(EventfaceError, match=r"a\.png: .*past the limit of 16384 px"):
        list(eventface.crop(tmp_path / "a.png"))


@pytest.mark.parametrize(
    ("name", "frames", "cause"),
    [
        ("mirrored.mp4", 60, ""),
        ("wide_pixels.mp4", 60, ""),
        ("latin1_title.avi", 60, ""),
        ("bad_packet.mp4", 59, "packet 15"),
        ("cut.mkv", 30, "cut short"),
    ],
)
def test_the_shared_cases(shared, name, frames, cause):
    results, damage = detect_all(eventface.crop(shared / "cases" / "video" / name))
    assert [len(result.faces) for result in results] == [1] * frames
    assert results[0].faces[0].box[2:] == pytest.approx((72, 98), abs=5)
    assert (bool(damage), cause in damage) == (bool(cause), True)
