"""What training does in PyTorch, against its twins in detection."""

import numpy as np
import pytest
import skimage.data

from eventface.compute.boxes import boxes_of, iou_matrix
from eventface.compute.layers import decode_boxes
from eventface.compute.network import Network
from eventface.core.images import Pyramid
from eventface.detection.model import load_model
from eventface.events.patches import FACE_SHARE, PATCH, patches
from eventface.frames import inputs
from eventface.training.examples import Example, Examples
from eventface.training.mining import BACKGROUND_IOU, BACKGROUNDS
from eventface.training.snapshots import surface_of
from eventface.training.staging.scene import SIDE

torch = pytest.importorskip("torch", reason="training needs PyTorch: pip install torch")

from eventface.training import event_networks, frame_networks, views  # noqa: E402
from eventface.training.fit import FACE_RAISE, Anchor, Fit, Learner, Plan  # noqa: E402
from eventface.training.networks import Student, Teacher  # noqa: E402
from eventface.training.pool import Pool, candidates_of, overlap  # noqa: E402

NO_BOXES = np.empty((0, 4))
CPU = torch.device("cpu")


def batch_of(image, candidates, stretch=1.0):
    count = len(candidates)
    candidates = torch.tensor(candidates, dtype=torch.float)
    return views.Batch(image.expand(count, -1, -1, -1), candidates, torch.full((count, 1), stretch))


def channels_last(maps):
    return maps.permute(0, 2, 3, 1).contiguous().numpy(force=True)


@pytest.mark.parametrize(
    ("channels", "side", "shapes"),
    [(4, PATCH, event_networks.STAGE3_SHAPES), (1, 64, frame_networks.BACKBONE_SHAPES)],
    ids=["stage 3", "backbone"],
)
def test_folded_layers_give_what_the_student_gave(channels, side, shapes):
    torch.manual_seed(0)
    student, shown = Student.untrained(channels, shapes), torch.randn(8, channels, side, side)
    for values in student.parameters():
        values.data += 0.1 * torch.randn_like(values)
    for _ in range(30):
        student(shown)
    expected = channels_last(student.eval()(shown))
    actual = Network(student.export())(channels_last(shown))[..., :5]
    assert expected.std() > 0.1
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_models_layers_survive_becoming_a_student():
    layers = load_model().stage3
    for before, after in zip(layers, Student.of(layers).export(), strict=True):
        np.testing.assert_equal(tuple(after), tuple(before))


@pytest.mark.parametrize("stretch", [1.0, -1.0])
def test_patches_of_the_surface_are_those_of_detection(rng, stretch):
    image = rng.integers(256, size=(SIDE, SIDE, 4), dtype=np.uint8)
    candidates = rng.uniform((0, 0, 20), (SIDE, SIDE, 120), (20, 3))
    expected = patches(
        surface_of(Example(image, NO_BOXES, NO_BOXES)), candidates, PATCH, FACE_SHARE
    )
    batch = batch_of(views.surfaces(torch.from_numpy(image), vary=False), candidates, stretch)
    actual = channels_last(event_networks.STAGE3_VIEW(batch))
    np.testing.assert_allclose(actual[:, :, :: int(stretch)], expected, atol=0.01)


def test_squares_of_a_picture_are_those_of_detection():
    image = skimage.data.camera()[100:228, 150:278].copy()
    square = Pyramid(image).around(20.25, 70.5, 1.0, 64)
    batch = batch_of(torch.tensor(image[..., None]).float(), [(20.25, 70.5, 32)])
    cut = views.grey_patches(batch, 64, 0.5, vary=False)
    np.testing.assert_allclose(cut[0, 0], square, atol=1)
    actual = channels_last(views.with_shading(torch.tensor(square).float()[None, None]))[0]
    expected = inputs.with_shading(square, inputs.local_contrast(square))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_boxes_are_encoded_as_detection_decodes_them(rng):
    wanted = torch.tensor(rng.uniform(40, 60, (5, 4)), dtype=torch.float)
    candidates = candidates_of(wanted).numpy() + rng.uniform(-5, 5, (5, 3))
    plain, mirrored = (batch_of(torch.zeros(1, 1, 1), candidates, s) for s in (1.0, -1.1))
    outputs = np.column_stack([np.zeros(5), plain.encode(wanted)])
    np.testing.assert_allclose(decode_boxes(outputs, candidates), wanted, atol=1e-3)
    np.testing.assert_allclose(mirrored.decode(mirrored.encode(wanted)), wanted, atol=1e-3)
    assert (mirrored.encode(wanted)[:, 0] * plain.encode(wanted)[:, 0] < 0).all()


def test_the_overlap_of_candidates_is_that_of_their_boxes(rng):
    candidates = rng.uniform(20, 90, (30, 3))
    expected = iou_matrix(boxes_of(candidates), boxes_of(candidates))
    actual = overlap(torch.tensor(candidates)[:, None], torch.tensor(candidates))
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def bright_squares(pool, rng, count, level=255):
    face, unclear = np.array([[20.0, 20, 30, 40]]), np.array([[80.0, 80, 30, 40]])
    image = np.zeros((SIDE, SIDE, 1), np.uint8)
    image[20:60, 20:50] = level
    slots = pool.add(Examples.of([Example(image, face, unclear)] * count))
    candidates = torch.tensor(rng.uniform((0, 0, 30), (SIDE, SIDE, 50), (count, BACKGROUNDS, 3)))
    pool.set_backgrounds(slots, candidates.float(), torch.ones(count, BACKGROUNDS))


def test_a_full_pool_forgets_its_oldest_and_draws_no_labelled_box_as_background(rng):
    pool = Pool(40, (SIDE, SIDE, 1), torch.Tensor.float, CPU)
    for level in (1, 2, 3):
        bright_squares(pool, rng, 20, level)
    pool.refresh()
    batch = pool.draw(50, 400).batch
    assert set(batch.images.amax((1, 2, 3)).tolist()) == {2, 3}
    labelled = torch.tensor([[35.0, 40, 40], [95, 100, 40]])
    assert overlap(batch.candidates[50:, None], labelled).max() < BACKGROUND_IOU + 0.1


def test_faces_that_were_missed_are_drawn_more_often(rng):
    pool = Pool(2, (SIDE, SIDE, 1), torch.Tensor.float, CPU)
    bright_squares(pool, rng, 2)
    pool.refresh()
    drawn = pool.draw(50, 1)
    found_the_first = torch.cat([drawn.faces == 0, torch.zeros(1)])
    pool.rescore(drawn, found_the_first, drawn.boxes[:1].expand(51, 4))
    pool.refresh()
    assert (pool.draw(4000, 1).faces > 0).float().mean() == pytest.approx(0.75, abs=0.03)


def test_an_anchored_network_raises_its_faces_and_keeps_the_rest(rng):
    def view(batch):
        return (views.grey_patches(batch, 4, 4.0) > 128).float()

    torch.manual_seed(0)
    shape = (4, 16, frame_networks.VERIFIER_SHAPES[-1][2])
    layers = Student.untrained(1, [shape]).export()
    network, anchor = Student.of(layers), Anchor(Student.of(layers), false_alarm=2)
    pool = Pool(20, (SIDE, SIDE, 1), torch.Tensor.float, CPU)
    fit = Fit([Learner(network, view, 1, anchor=anchor)], pool, Plan(1, 200, 32, rate=3))
    list(fit.run([20], lambda _, count: bright_squares(pool, rng, count)))
    logits = network(torch.stack([torch.ones(1, 4, 4), torch.zeros(1, 4, 4)]))[:, 0].flatten()
    assert logits.tolist() == pytest.approx([FACE_RAISE, 0], abs=0.3)


def test_a_student_takes_after_its_teacher(rng):
    """This teacher is sure of the opposite of the labels."""

    class Contrary(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.unused = torch.nn.Parameter(torch.zeros(1, 5, 1, 1))

        def forward(self, shown):
            return 10 - 20 * shown[:, :, 8:9, 8:9] + 0 * self.unused

    def view(batch):
        return views.grey_patches(batch, 16, 0.5) / 255

    torch.manual_seed(0)
    plain = frame_networks.VERIFIER_SHAPES[-1][2]
    teacher, (alone, taught) = Contrary(), (Student.untrained(1, [(16, 16, plain)]) for _ in "ab")
    learners = [Learner(teacher, view), Learner(alone, view), Learner(taught, view, 1, teacher)]
    pool = Pool(20, (SIDE, SIDE, 1), torch.Tensor.float, CPU)
    fit = Fit(learners, pool, Plan(scenes=1, steps=80, batch=32))
    assert len(list(fit.run([20], lambda _, count: bright_squares(pool, rng, count)))) == 1
    shown = view(pool.draw(20, 1).batch)[:20]
    assert alone.eval()(shown)[:, 0].mean() > 0.5 > -0.5 > taught.eval()(shown)[:, 0].mean()


def test_the_teacher_gives_a_logit_and_a_box():
    assert Teacher(4, PATCH)(torch.zeros(2, 4, PATCH, PATCH)).shape == (2, 5, 1, 1)
