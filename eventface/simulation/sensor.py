"""DAVIS pixels: log brightness in, events out."""

import math

import numpy as np

from eventface.compute.jit import kernel
from eventface.core.events import Events, join
from eventface.core.settings import SensorSettings

# Dark current, relative to white: the response turns linear below it.
DARK = 0.01
DISPLAY_GAMMA = 2.2
LOG_BRIGHTNESS = np.log((np.arange(256) / 255) ** DISPLAY_GAMMA + DARK).astype(np.float32)
"""What a pixel sees for each 8-bit grey level."""
# A dark pixel has this share of a bright one's bandwidth.
DARK_BANDWIDTH = 0.1
HOT_PIXEL_HZ = (10.0, 500.0)
FLICKER_STEPS_PER_CYCLE = 4


class Sensor:
    def __init__(
        self, first: np.ndarray, t_us: int, settings: SensorSettings, rng: np.random.Generator
    ) -> None:
        self._settings, self._rng, self._t_us = settings, rng, t_us
        self._width = first.shape[1]
        self._seen = first.astype(np.float32).ravel()
        self._level = self._seen + np.float32(self._flicker(t_us))
        pixels = first.size
        spread = rng.standard_normal((2, pixels), np.float32) * settings.mismatch
        self._thresholds = settings.threshold * np.exp(spread)
        self._thresholds[0] *= settings.off_ratio
        # A recording starts on a running camera, with each pixel part of the way to an event.
        way = rng.random(pixels, np.float32)
        progress = way * self._thresholds[1] - (1 - way) * self._thresholds[0]
        self._reference = self._level - progress
        self._ready_us = np.full(pixels, t_us, np.int64)
        hot_count = rng.binomial(pixels, settings.hot_pixel_share)
        self._hot_pixels = rng.integers(pixels, size=hot_count)
        self._hot_on = rng.random(hot_count) < 0.8
        self._hot_hz = HOT_PIXEL_HZ[0] * (HOT_PIXEL_HZ[1] / HOT_PIXEL_HZ[0]) ** rng.random(
            hot_count
        )

    def expose(self, log_brightness: np.ndarray, t_us: int) -> Events:
        """The events, in time order, while the scene changes linearly into `log_brightness`."""
        start_us, before, after = self._t_us, self._seen, log_brightness.astype(np.float32).ravel()
        self._seen = after
        if not self._settings.flicker:
            return self._step(after, t_us)
        cycles = (t_us - start_us) * self._settings.flicker_hz / 1e6
        steps = math.ceil(cycles * FLICKER_STEPS_PER_CYCLE)
        parts = []
        for step in range(1, steps + 1):
            end_us = start_us + (t_us - start_us) * step // steps
            scene = before + (after - before) * (step / steps) + self._flicker(end_us)
            parts.append(self._step(scene, end_us))
        return join(parts)

    def _flicker(self, t_us: int) -> float:
        phase = t_us * self._settings.flicker_hz / 1e6 % 1
        return math.log1p(self._settings.flicker * math.sin(2 * math.pi * phase))

    def _step(self, scene: np.ndarray, end_us: int) -> Events:
        settings, start_us = self._settings, self._t_us
        duration_us, self._t_us = end_us - start_us, end_us
        before = self._level
        self._level = _low_pass(before, scene, settings.bandwidth_hz * duration_us / 1e6)
        # Junction leakage pulls every reference down, which shows as slow ON events.
        self._reference -= np.float32(settings.leak_hz * settings.threshold * duration_us / 1e6)
        signal = _cross_thresholds(
            before,
            self._level,
            self._reference,
            self._thresholds,
            self._ready_us,
            start_us,
            duration_us,
            settings.refractory_us,
        )
        rows = np.concatenate([signal, self._noise(duration_us)])
        return Events(*_in_time_order(rows, start_us, duration_us, self._width))

    def _noise(self, duration_us: int) -> np.ndarray:
        rng, seconds, pixels = self._rng, duration_us / 1e6, self._level.size
        shots = rng.poisson(self._settings.shot_noise_hz * seconds * pixels)
        repeats = rng.poisson(self._hot_hz * seconds)
        rows = (rng.random((shots + repeats.sum(), 3)) * (duration_us, pixels, 2)).astype(np.int32)
        rows[shots:, 1] = self._hot_pixels.repeat(repeats)
        rows[shots:, 2] = self._hot_on.repeat(repeats)
        return rows


@kernel
def _low_pass(level: np.ndarray, scene: np.ndarray, cycles: float) -> np.ndarray:
    """One backward-Euler step of the photoreceptor, which is slower in the dark."""
    out = np.empty_like(level)
    one, radians = np.float32(1), np.float32(2 * np.pi * cycles)
    for i in range(level.size):
        light = one - scene[i] * np.float32(1 / math.log(DARK))
        rate = radians * min(max(light, np.float32(DARK_BANDWIDTH)), one)
        out[i] = level[i] + (scene[i] - level[i]) * rate / (one + rate)
    return out


@kernel
def _cross_thresholds(
    before: np.ndarray,
    after: np.ndarray,
    reference: np.ndarray,
    thresholds: np.ndarray,
    ready_us: np.ndarray,
    start_us: int,
    duration_us: int,
    refractory_us: int,
) -> np.ndarray:
    """Rows of (microseconds into the step, pixel, polarity), in no order."""
    most = 0
    for i in range(after.size):
        change = after[i] - reference[i]
        most += int(max(change / thresholds[1, i], -change / thresholds[0, i]))
    rows, count = np.empty((most + after.size, 3), np.int32), 0
    for i in range(after.size):
        change = after[i] - reference[i]
        if (change < thresholds[1, i]) & (-change < thresholds[0, i]):
            continue
        on = int(change > 0)
        sign, slope = 2 * on - 1, (after[i] - before[i]) / duration_us
        while sign * (after[i] - reference[i]) >= thresholds[on, i] and count < len(rows):
            crossing = reference[i] + sign * thresholds[on, i]
            if sign * (before[i] - crossing) < 0 < sign * slope:
                at = (crossing - before[i]) / slope
            else:  # It leaked across, at a time that has nothing to do with the scene.
                at = abs(before[i] - crossing) * 1e6 % 1 * duration_us
            offset = max(int(min(at, duration_us - 1)), ready_us[i] - start_us, 0)
            if offset >= duration_us:
                break
            rows[count, 0], rows[count, 1], rows[count, 2] = offset, i, on
            count += 1
            # The pixel is blind while it resets, and what changes meanwhile is lost.
            ready_us[i] = start_us + offset + refractory_us
            lost = max(sign * slope, 0) * min(refractory_us, duration_us - offset)
            reference[i] = crossing + sign * lost
    return rows[:count]


@kernel
def _in_time_order(
    rows: np.ndarray, start_us: int, duration_us: int, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort by microsecond."""
    slots = np.zeros(duration_us + 1, np.int32)
    for i in range(len(rows)):
        slots[rows[i, 0] + 1] += 1
    running = 0
    for offset in range(duration_us + 1):
        running += slots[offset]
        slots[offset] = running
    t_us, on = np.empty(len(rows), np.int64), np.empty(len(rows), np.bool_)
    x, y = np.empty(len(rows), np.int32), np.empty(len(rows), np.int32)
    for i in range(len(rows)):
        at = slots[rows[i, 0]]
        slots[rows[i, 0]] += 1
        t_us[at], on[at] = start_us + rows[i, 0], rows[i, 2]
        y[at], x[at] = divmod(rows[i, 1], width)
    return t_us, x, y, on
