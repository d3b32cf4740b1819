"""One id for one face, across the two branches."""

import itertools
from dataclasses import replace

from eventface.compute.boxes import iou
from eventface.core.results import Face, Result

SAME_FACE_IOU = 0.3
# A face of the other branch says who is in a place for this long: more than the longest window.
RECENT_US = 1_200_000


class Identities:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._shared: dict[tuple[str, int], int] = {}
        self._latest: dict[str, Result] = {}

    def forget(self) -> None:
        """The stream has broken off, and whoever stands in the same place next is someone else."""
        self._latest.clear()

    def rename(self, result: Result) -> Result:
        """A new track takes the id of the other branch's track on the same face, if any."""
        if result.t_us < self._latest.get(result.branch, result).t_us:
            self.forget()
        latest = self._latest.get("frames" if result.branch == "events" else "events")
        others = latest.faces if latest and abs(latest.t_us - result.t_us) <= RECENT_US else ()
        faces: list[Face] = []
        for face in sorted(
            result.faces, key=lambda f: (result.branch, f.track_id) not in self._shared
        ):
            key, taken = (result.branch, face.track_id), {done.track_id for done in faces}
            if key not in self._shared or self._shared[key] in taken:
                free = [other for other in others if other.track_id not in taken]
                twin = max(free, key=lambda other: iou(other.box, face.box), default=None)
                is_same = twin is not None and iou(twin.box, face.box) >= SAME_FACE_IOU
                self._shared[key] = twin.track_id if twin and is_same else next(self._ids)
            faces.append(replace(face, track_id=self._shared[key]))
        self._latest[result.branch] = replace(result, faces=tuple(sorted(faces)))
        return self._latest[result.branch]
