"""A constant-velocity Kalman filter of a box."""

import math

from eventface.core.detections import Box
from eventface.core.settings import TrackerSettings


class BoxFilter:
    """The centre has a velocity, and the size takes a random walk.

    The axes are independent and alike, so they share one 2x2 covariance, for which plain floats are
    faster than matrices. Variances are in squared face heights, to suit faces of any size.
    """

    def __init__(self, box: Box, variance: float, settings: TrackerSettings) -> None:
        self._settings = settings
        left, top, self.w, self.h = box
        self.x, self.y = left + self.w / 2, top + self.h / 2
        self.vx = self.vy = 0.0
        self._position_variance = self._size_variance = variance
        self._covariance = 0.0
        self._velocity_variance = settings.acceleration_noise**2 * settings.recent_us / 1e6
        # Of an error in the position that a KCF cannot see, as its template has it too.
        self._drift_variance = 0.0

    @property
    def box(self) -> Box:
        return self.x - self.w / 2, self.y - self.h / 2, self.w, self.h

    def predict(self, moving_s: float, uncertain_s: float, kept: float) -> None:
        """Move on for `moving_s`, take on the noise of `uncertain_s`, and keep a share of speed."""
        self.x += self.vx * moving_s
        self.y += self.vy * moving_s
        self.vx *= kept
        self.vy *= kept
        dt, variance = uncertain_s, self._velocity_variance
        noise = self._settings.acceleration_noise**2 * dt
        self._position_variance += dt * (2 * self._covariance + dt * (variance + noise / 3))
        self._covariance += dt * (variance + noise / 2)
        self._velocity_variance += noise
        self._size_variance += self._settings.size_noise**2 * dt
        # However long a face is unseen, it is sought within about its own height.
        if (excess := self._position_variance) > 1:
            self._position_variance = 1.0
            self._covariance /= excess
            self._velocity_variance /= excess

    def update_shift(self, dx: float, dy: float, variance: float, drift: float) -> None:
        """Take in a centre that was measured against a template, so many pixels from this one."""
        self._update_centre(dx, dy, variance, 0.0)
        self._drift_variance += drift

    def update_box(
        self, dx: float, dy: float, w: float, h: float, variance: float, trust: float = 1.0
    ) -> None:
        """Take in a detection, whose centre lies so many pixels from this one.

        Poor ones get the size wrong in the same way each time, so it is trusted less still.
        """
        centre_gain = self._update_centre(dx, dy, variance / trust, self._drift_variance)
        self._drift_variance *= 1 - centre_gain
        # A size that is further off than noise explains has changed: the face is coming or going.
        surprise = math.log(h / self.h) ** 2 - self._settings.association_radius**2
        self._size_variance = max(self._size_variance, surprise * trust**2)
        weighted = self._size_variance * trust**2
        gain = weighted / (weighted + variance)
        self.w += gain * (w - self.w)
        self.h += gain * (h - self.h)
        self._size_variance *= 1 - gain

    def loosen(self) -> None:
        """Let the next detection count for more than all before it."""
        spread = self._settings.association_radius**2
        self._drift_variance, self._size_variance = spread, spread

    def distance(self, dx: float, dy: float, h: float, *, may_have_stayed: bool) -> float:
        """The negative log-likelihood of a detection, from 0 for one just where a sure track is."""
        spread = self._settings.association_radius**2
        position, size = self._position_variance + spread, self._size_variance + spread
        squared = (dx * dx + dy * dy) / self.h**2
        moved = squared / position / 2 + math.log(position / spread)
        if may_have_stayed:  # The likelier of two hypotheses.
            moved = min(moved, squared / spread / 2)
        return moved + math.log(h / self.h) ** 2 / size / 2

    def _update_centre(self, dx: float, dy: float, variance: float, drift: float) -> float:
        total = self._position_variance + drift + variance
        gain, velocity_gain = (self._position_variance + drift) / total, self._covariance / total
        self.x += gain * dx
        self.y += gain * dy
        self.vx += velocity_gain * dx
        self.vy += velocity_gain * dy
        self._velocity_variance -= velocity_gain * self._covariance
        self._covariance *= 1 - gain
        self._position_variance *= 1 - gain
        return gain
