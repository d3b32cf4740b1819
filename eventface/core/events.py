"""Events as four columns, the one form that the kernels are compiled for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from eventface.core.errors import EventfaceError

Size = tuple[int, int]
"""Width and height in pixels."""

# The largest event sensors are about 1280 px wide; this keeps the per-pixel state under 1 GB.
MAX_SIDE = 4096

_FIELD_NAMES = (("t", "timestamp"), ("x",), ("y",), ("p", "on", "polarity"))


class Events(NamedTuple):
    t_us: np.ndarray  # int64
    x: np.ndarray  # int32
    y: np.ndarray  # int32
    on: np.ndarray  # bool


def select(events: Events, index: slice | np.ndarray) -> Events:
    return Events(*(column[index] for column in events))


def join(packets: Iterable[Events]) -> Events:
    return Events(*map(np.concatenate, zip(as_events(((),) * 4), *packets, strict=True)))


def as_events(events: Any) -> Events:
    """Take (t, x, y, polarity) columns, a structured array, or an EventStore of dv-processing."""
    if hasattr(events, "numpy"):
        events = events.numpy()
    t_us, x, y, polarity = map(np.asarray, events if isinstance(events, tuple) else _fields(events))
    if t_us.ndim != 1 or not t_us.shape == x.shape == y.shape == polarity.shape:
        raise EventfaceError("events need four one-dimensional columns of the same length")
    if t_us.size and t_us.dtype.kind not in "iu":
        raise EventfaceError(f"event times must be integer microseconds, not {t_us.dtype}")
    on = _plain(polarity, np.bool_) if polarity.dtype == np.bool_ else _is_on(polarity)
    return Events(_plain(t_us, np.int64), _plain(x, np.int32), _plain(y, np.int32), on)


def _is_on(polarity: np.ndarray) -> np.ndarray:
    on, highest = polarity > 0, polarity.max(initial=0)
    if highest > 1 and (lowest := polarity[on].min()) < highest:
        raise EventfaceError(
            f"a polarity must be 1 for ON, and 0 or -1 for OFF, not {lowest} and {highest}"
        )
    return on


def _plain(column: np.ndarray, dtype: type) -> np.ndarray:
    """Any other layout would have the kernels compiled again."""
    return column if column.dtype == dtype and column.flags.carray else np.array(column, dtype)


def _fields(events: np.ndarray) -> list[np.ndarray]:
    present = getattr(getattr(events, "dtype", None), "fields", None) or {}
    columns = []
    for names in _FIELD_NAMES:
        name = next((name for name in names if name in present), None)
        if name is None:
            raise EventfaceError(
                f"events must be a structured array with a field named {' or '.join(names)}"
            )
        columns.append(events[name])
    return columns


def check_size(size: Size) -> None:
    if not all(1 <= side <= MAX_SIDE for side in size):
        raise EventfaceError(
            f"a sensor of {size[0]}x{size[1]} is outside the limit of 1 to {MAX_SIDE} px a side"
        )
