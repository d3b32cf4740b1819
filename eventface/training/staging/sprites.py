"""Sprites that move: their paths through a scene, and how they are drawn."""

from dataclasses import dataclass

import cv2
import numpy as np

from eventface.compute.jit import kernel
from eventface.simulation.sensor import LOG_BRIGHTNESS
from eventface.training.staging.heads import ALPHA, BODY, DEPTH, GREY, HEAD, JAW, LID

# The columns of a gesture, in sprite pixels and radians.
YAW, PITCH, HEAD_X, HEAD_Y, HEAD_ROLL, SWAY_X, SWAY_Y, MOUTH, BLINK = range(9)
GESTURES = 9
DIM_SHARE, BLURRED_SHARE = 0.1, 0.25


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_blur(rng: np.random.Generator, size: float) -> np.ndarray:
    """Sigmas along x and y for a thing of this size: none, defocus, or the smear of a motion."""
    if rng.random() > BLURRED_SHARE:
        return np.zeros(2)
    sigma = size * log_uniform(rng, 0.012, 0.06)
    return sigma * (np.ones(2) if rng.random() < 0.6 else rng.permutation([1.3, 0.3]))


def blurred(image: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigmas[0], sigmaY=sigmas[1])


def trajectories(rng: np.random.Generator, steps: int, count: int) -> np.ndarray:
    """[step, count] smooth curves, with turns and pauses, that travel about 1 and end at 0."""
    time = np.linspace(0, 1, steps)[:, None, None]
    radians = rng.uniform(0.5, (4, 12), (count, 2))
    speeds = rng.normal(0, (1.3, 0.9), (count, 2))
    curves = (speeds / radians * np.sin(radians * time + rng.uniform(0, 7, (count, 2)))).sum(2)
    return curves - curves[-1]


def placements(
    anchor: np.ndarray, position: np.ndarray, scale: np.ndarray, roll: np.ndarray, stretch: float
) -> np.ndarray:
    """[step, 2, 3] maps that put a sprite's `anchor` at `position`. A negative stretch mirrors."""
    cos, sin = scale * np.cos(roll), scale * np.sin(roll)
    linear = np.stack([cos * stretch, -sin, sin * stretch, cos], axis=1).reshape(-1, 2, 2)
    return np.concatenate([linear, (position - linear @ anchor)[..., None]], axis=2)


def tone_curve(rng: np.random.Generator) -> np.ndarray:
    """Log brightness for each grey level, under some exposure and contrast."""
    grey = 255 * (np.arange(256) / 255) ** log_uniform(rng, 0.65, 1.5)
    exposure = rng.uniform(0.2, 0.45) if rng.random() < DIM_SHARE else log_uniform(rng, 0.45, 2)
    grey = grey * min(exposure, 1) + max(rng.uniform(-40, 30), 0)
    tones = np.interp(grey, np.arange(256), LOG_BRIGHTNESS)
    return (tones[128] + (tones - tones[128]) * rng.uniform(0.55, 1.1)).astype(np.float32)


@dataclass
class Sprite:
    sprite: np.ndarray
    maps: np.ndarray
    gestures: np.ndarray | None = None
    opacity: np.ndarray | None = None
    boxes: np.ndarray | None = None
    """Of its face, if it shows one: for each step, in the sprite's own pixels."""

    def develop(self, tones: np.ndarray, blur: np.ndarray) -> None:
        """Turn grey into log brightness, blurred also as much as the sprite is to be shrunk."""
        shrinking = max(0.45 / np.sqrt(abs(np.linalg.det(self.maps[-1, :, :2]))), 0.4)
        sigmas = np.hypot(blur, shrinking)
        grey = blurred(self.sprite[..., GREY], sigmas)
        self.sprite[..., GREY] = cv2.LUT(cv2.convertScaleAbs(grey), tones)
        self.sprite[..., ALPHA] = blurred(self.sprite[..., ALPHA], sigmas)

    def opacity_at(self, step: int) -> float:
        return 1.0 if self.opacity is None else self.opacity[step]

    def covers(self, points: np.ndarray, step: int) -> np.ndarray:
        """Which of these [..., (x, y)] it hides, but for its gestures."""
        inverse = cv2.invertAffineTransform(self.maps[step])
        within = (points @ inverse[:, :2].T + inverse[:, 2]).astype(int)
        u, v = np.moveaxis(within.clip(0, np.subtract(self.sprite.shape[1::-1], 1)), -1, 0)
        return self.sprite[v, u, ALPHA] * self.opacity_at(step) > 0.5

    def draw(self, canvas: np.ndarray, step: int) -> None:
        gesture = np.zeros(GESTURES) if self.gestures is None else self.gestures[step]
        inverse = cv2.invertAffineTransform(self.maps[step])
        _draw(canvas, self.sprite, inverse, gesture, self.opacity_at(step))


@kernel
def _draw(
    canvas: np.ndarray, sprite: np.ndarray, inverse: np.ndarray, gesture: np.ndarray, opacity: float
) -> None:
    """Composite the sprite, whose edge pixels go on for ever."""
    last_v, last_u = sprite.shape[0] - 1.001, sprite.shape[1] - 1.001
    pivot_u, pivot_v = last_u / 2, last_v / 2  # about where a portrait's neck is
    moves, one = gesture.any(), np.uint64(1)
    skin = sprite[int(last_v * 0.38), int(last_u * 0.42) : int(last_u * 0.58) + 1, GREY].mean()
    for y in range(canvas.shape[0]):
        for x in range(canvas.shape[1]):
            u = min(max(inverse[0, 0] * x + inverse[0, 1] * y + inverse[0, 2], 0.0), last_u)
            v = min(max(inverse[1, 0] * x + inverse[1, 1] * y + inverse[1, 2], 0.0), last_v)
            j, i = np.uint64(v), np.uint64(u)
            if moves and sprite[j, i, HEAD] + sprite[j, i, BODY] > 0:
                depth, head, body = sprite[j, i, DEPTH], sprite[j, i, HEAD], sprite[j, i, BODY]
                du = head * (gesture[HEAD_X] - gesture[HEAD_ROLL] * (v - pivot_v))
                dv = head * (gesture[HEAD_Y] + gesture[HEAD_ROLL] * (u - pivot_u))
                du += depth * gesture[YAW] + body * gesture[SWAY_X]
                dv += depth * gesture[PITCH] + body * gesture[SWAY_Y]
                u, v = min(max(u - du, 0.0), last_u), min(max(v - dv, 0.0), last_v)
                v = min(
                    max(v - sprite[np.uint64(v), np.uint64(u), JAW] * gesture[MOUTH], 0), last_v
                )
            j, i = np.uint64(v), np.uint64(u)
            if sprite[j, i, ALPHA] + sprite[j + one, i + one, ALPHA] == 0:
                continue
            down, right = v - j, u - i
            w00, w01 = (1 - down) * (1 - right), (1 - down) * right
            w10, w11 = down * (1 - right), down * right
            grey = w00 * sprite[j, i, GREY] + w01 * sprite[j, i + one, GREY]
            grey += w10 * sprite[j + one, i, GREY] + w11 * sprite[j + one, i + one, GREY]
            alpha = w00 * sprite[j, i, ALPHA] + w01 * sprite[j, i + one, ALPHA]
            alpha += w10 * sprite[j + one, i, ALPHA] + w11 * sprite[j + one, i + one, ALPHA]
            grey += (skin - grey) * sprite[j, i, LID] * gesture[BLINK]
            canvas[y, x] += (grey - canvas[y, x]) * alpha * opacity
