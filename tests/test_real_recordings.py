"""Real cameras. These need the shared data folder."""

import eventface


def test_the_real_face_is_followed_with_one_id(shared):
    path = shared / "data/real/face/dvxplorer_headphones.aedat4"
    figures = eventface.evaluate([path]).figures
    assert figures.recall >= 0.9
    assert figures.precision >= 0.9
    assert {face.track_id for result in eventface.detect(path) for face in result.faces} == {1}


def test_face_free_recordings_give_no_track(shared):
    paths = sorted(shared.glob("data/real/no_face/*.aedat4"))
    assert len(paths) == 4
    for path in paths:
        assert not any(result.faces for result in eventface.detect(path)), path.name
