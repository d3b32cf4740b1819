"""The scenes that training stages, and the shards that keep them."""

import cv2
import numpy as np
import pytest
from helpers import ASTRONAUT_FACE, astronaut, draw_heads, write_labelled_photos

from eventface import EventfaceError, Settings
from eventface.compute.boxes import iou_matrix
from eventface.core.progress import silent
from eventface.core.results import Frame
from eventface.datasets.items import find_items
from eventface.formats.labels import is_ignored
from eventface.pipeline.frame_branch import track_frames
from eventface.training.pictures import photographed_scene
from eventface.training.shards import open_shards
from eventface.training.staging.grafts import graft
from eventface.training.staging.heads import ALPHA, DEPTH, GREY, SPRITE_LAYERS, silhouette
from eventface.training.staging.library import PORTRAIT_CENTRE, Portrait, load_library
from eventface.training.staging.lighting import cast_shadows
from eventface.training.staging.scene import Pace, Scene
from eventface.training.staging.sprites import Sprite
from eventface.training.workers import start_workers


def library_of(items):
    with start_workers(silent) as workers:
        return load_library(items, workers)


@pytest.fixture
def items(tmp_path):
    """The astronaut's photo, and a dark close-up of her face that cuts off the forehead."""
    photos = write_labelled_photos(tmp_path / "photos")
    cv2.imwrite(str(photos / "close.png"), astronaut()[72:184, 168:280] // 3)
    box = ",".join(map(str, ASTRONAUT_FACE - (168, 72, 0, 0)))
    (photos / "close.csv").write_text(f"x,y,w,h\n{box}\n")
    return find_items(photos)


def test_a_close_up_gets_a_head_in_its_own_tones(items, rng):
    library = library_of(items)
    (host,), (close_up,) = library.portraits.things, library.close_ups.things
    grafted, (x, y) = graft(close_up, host, rng), PORTRAIT_CENTRE
    face, hair = np.s_[y - 15 : y + 15, x - 15 : x + 15], np.s_[y - 55 : y - 42, x - 15 : x + 15]
    for part in (face, hair):
        assert grafted.image[part].mean() == pytest.approx(host.image[part].mean() / 3, rel=0.3)
    np.testing.assert_allclose(grafted.face[:4], host.face[:4], atol=1)


def test_a_nose_casts_its_shadow_to_one_side(rng):
    sprite = np.zeros((81, 81, SPRITE_LAYERS), np.float32)
    sprite[..., GREY], sprite[37:44, 37:44, DEPTH] = 200, 12
    cast_shadows(sprite, rng)
    shadow = np.argwhere(sprite[..., GREY] < 190) - 40
    assert 30 < len(shadow) < 500
    assert (shadow @ shadow.mean(0) > 0).mean() > 0.95


def test_only_a_plain_backdrop_gives_a_silhouette(rng):
    image, faces = draw_heads([(*PORTRAIT_CENTRE, 72)], (192, 208))
    outline = silhouette(Portrait(image, faces[0], alone=True))
    assert np.mean(outline == (image != 110)) > 0.98
    cluttered = np.where(image == 110, rng.integers(256, size=image.shape, dtype=np.uint8), image)
    assert silhouette(Portrait(cluttered, faces[0], alone=True)) is None


@pytest.mark.parametrize(("covered", "ignored"), [(0.4, [False]), (0.7, [True]), (1.0, [])])
def test_a_face_is_ignored_and_then_gone_as_more_of_it_is_hidden(covered, ignored):
    image, faces = draw_heads([(64, 64, 50)], (128, 128))
    board = np.zeros((128, 128, SPRITE_LAYERS), np.float32)
    board[: round(faces[0, 1] + covered * faces[0, 3]), :, ALPHA] = 1
    front = Sprite(board, np.eye(2, 3)[None])
    scene = Scene(128, Pace(1, 20_000), lambda _: image, lambda _: faces, [front])
    assert is_ignored(scene.faces(0)).tolist() == ignored


def test_the_labels_of_staged_pictures_lie_on_their_faces(items, rng):
    library, overlaps = library_of(items), []
    for image, faces, _ in (one for _ in range(60) for one in photographed_scene(library, rng)):
        (result,) = track_frames([Frame(0, image[..., 0])], Settings())
        found = np.reshape([face.box for face in result.faces], (-1, 4))
        overlaps += iou_matrix(faces, found).max(1, initial=0).tolist()
    assert np.mean(np.array(overlaps) > 0.5) > 0.4


def test_scenes_are_kept_until_the_labels_change(items, tmp_path):
    def staged():
        with open_shards(photographed_scene, library_of(items), items, tmp_path / "s", 0) as shards:
            return np.array([example.image for example in shards.examples(5)])

    first, (kept,) = staged(), (tmp_path / "s").glob("*/*")
    written_ns = kept.stat().st_mtime_ns
    np.testing.assert_array_equal(staged(), first)
    assert kept.stat().st_mtime_ns == written_ns
    kept.write_bytes(kept.read_bytes()[:1000])
    with pytest.raises(EventfaceError, match=f"{kept.name}: it is damaged"):
        staged()
    items[0].labels.faces[None][0, 0] += 9
    assert not np.array_equal(staged(), first)
