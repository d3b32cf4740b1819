"""Where a track's centre has been."""

from collections import deque

import numpy as np

PATH_US = 1_000_000
"""How much of it is kept, and so how late a measurement may come."""


class Path:
    def __init__(self) -> None:
        # Time, x and y; and the sums of the late corrections that had been made by then.
        self._points: deque[tuple[int, float, float, float, float]] = deque()
        self._dx = self._dy = 0.0

    def add(self, t_us: int, x: float, y: float) -> None:
        points = self._points
        while points and not t_us - PATH_US <= points[0][0] <= points[-1][0] < t_us:
            points.popleft()
        points.append((t_us, x, y, self._dx, self._dy))

    def shift(self, dx: float, dy: float) -> None:
        """A correction that comes late holds for all that followed its time too."""
        self._dx += dx
        self._dy += dy

    def at(
        self, t_us: int, now: tuple[int, float, float], *, corrected: bool
    ) -> tuple[float, float]:
        """Interpolated: as it was reported then, or with the corrections since."""
        times, *columns = zip(*self._points, (*now, self._dx, self._dy), strict=True)
        x, y, dx, dy = (float(np.interp(t_us, times, column)) for column in columns)
        return (x + self._dx - dx, y + self._dy - dy) if corrected else (x, y)
