"""Working out which column of a table is which, and the unit of its times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eventface.core.clock import DISORDER_US
from eventface.core.errors import NotEventsError
from eventface.core.events import Events, as_events
from eventface.core.pace import FEWEST_JUDGED
from eventface.core.settings import Settings

ROLES = "txyp"
MICROSECONDS_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_NAMES = {
    "t": {"t", "ts", "time", "times", "timestamp", "timestamps"},
    "x": {"x", "xs"},
    "y": {"y", "ys"},
    "p": {"p", "ps", "on", "pol", "pols", "polarity", "polarities"},
}
_UNIT_WORDS = {"sec": "s", "seconds": "s", "µs": "us", "μs": "us", "microseconds": "us"}
# Unix time lies within this range of seconds, which gives its unit away.
_EPOCH_SECONDS = (9e8, 5e9)
# Read in a unit a thousand times too long, no recording reaches this rate.
_BELIEVABLE_EVENTS_PER_SECOND = 5_000
# What -1 becomes in an unsigned column.
_WRAPPED_MINUS_ONE = {2**bits - 1 for bits in (8, 16, 32, 64)}
_MOST_EVENT_COLUMNS = 8


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def role_of(name: str) -> str | None:
    """t, x, y or p, for names such as `Timestamp (us)`, `events_x` and `polarity`."""
    words = [word for word in _words(name) if word not in ("event", "events")]
    if words and words[0] in _NAMES["t"] and len(words) > 1 and _unit_in(name) is None:
        return None  # such as t_offset
    return next((role for role, names in _NAMES.items() if words and words[0] in names), None)


def _unit_in(name: str) -> str | None:
    units = (_UNIT_WORDS.get(word, word) for word in _words(name))
    return next((unit for unit in units if unit in MICROSECONDS_PER_UNIT), None)


@dataclass(frozen=True)
class Layout:
    order: tuple[int, ...]
    """The positions of t, x, y and p."""
    width: int
    unit: str
    unit_is_guessed: bool
    on_value: float

    def with_axes_swapped(self) -> str:
        """As --columns takes it."""
        roles = dict(zip(self.order, "tyxp", strict=True))
        return ",".join(roles.get(index, "_") for index in range(self.width))

    def events(self, columns: Sequence[np.ndarray]) -> Events:
        t, x, y, polarity = (columns[index] for index in self.order)
        scale = MICROSECONDS_PER_UNIT[self.unit]
        if t.dtype.kind == "f":
            t = np.rint(
                np.nan_to_num(t).astype(np.float64).clip(-1e18 / scale, 1e18 / scale) * scale
            )
        elif scale < 1:
            t = (t + 500) // 1000
        else:
            t = t.astype(np.int64) * int(scale)
        if x.dtype.kind == "f" or y.dtype.kind == "f":
            x, y = (np.rint(np.nan_to_num(values, nan=-1).clip(-1, 2**15)) for values in (x, y))
        return as_events((t.astype(np.int64), x, y, polarity == self.on_value))


def find_layout(
    names: Sequence[str] | None, sample: Sequence[np.ndarray], settings: Settings
) -> Layout:
    """`sample` holds the first rows of each column."""
    if {"w", "h"} <= {name.lower() for name in names or ()}:
        raise NotEventsError("it holds boxes, not events")
    names_events = set(ROLES) <= set(map(role_of, names or ()))
    try:
        if settings.columns is not None:
            names = settings.columns.split(",")
            if len(names) != len(sample):
                raise ValueError(f"it has {len(sample)} columns, and --columns names {len(names)}")
        order = _order_by_values(sample) if names is None else _order_by_names(names)
        if (on_value := _on_value(sample[order[3]])) is None:
            raise ValueError(
                f"its polarity has {np.unique(sample[order[3]]).size} different values, not two; "
                "if another column holds it, give --columns"
            )
    except ValueError as error:
        if names_events or _resembles_events(sample):
            raise
        raise NotEventsError(str(error)) from error
    times = sample[order[0]][np.isfinite(sample[order[0]])]
    stated_unit = settings.time_unit or (_unit_in(names[order[0]]) if names else None)
    unit = stated_unit or _unit_by_values(times)
    _check_precision(times, unit)
    return Layout(order, len(sample), unit, not stated_unit, on_value)


def _on_value(column: np.ndarray) -> float | None:
    """The value that means ON, or None if the column is no polarity. A few may be damaged."""
    if np.count_nonzero(np.isin(column, (-1, 0, 1))) >= 0.99 * column.size:
        return 1
    values, counts = np.unique(column, return_counts=True)
    commonest = np.argsort(counts)[-2:]
    if counts[commonest].sum() < 0.99 * column.size:
        return None
    low, high = values[commonest].min().item(), values[commonest].max().item()
    return low if low == 1 and high in _WRAPPED_MINUS_ONE else high


def _rises(column: np.ndarray) -> bool:
    return bool(np.count_nonzero(column[1:] < column[:-1]) <= len(column) / 20)


def _resembles_events(sample: Sequence[np.ndarray]) -> bool:
    """Whether a table that could not be laid out is worth an error, or holds something else."""
    if len(sample) > _MOST_EVENT_COLUMNS or len(sample[0]) < FEWEST_JUDGED:
        return False
    unordered = [column for column in sample if not _rises(column)]
    whole = [column for column in unordered if (column == np.rint(column, dtype=float)).all()]
    signs = sum(_on_value(column) is not None for column in whole)
    return len(unordered) < len(sample) and signs >= 1 and len(whole) - signs >= 2


def _check_precision(times: np.ndarray, unit: str) -> None:
    if times.dtype.kind == "f" and times.size:
        step_us = float(np.spacing(np.median(np.abs(times)))) * MICROSECONDS_PER_UNIT[unit]
        if step_us > DISORDER_US:
            raise ValueError(
                f"{times.dtype} has rounded its times to steps of {step_us / 1e6:.3g} s; "
                "save them as int64 or float64"
            )


def _order_by_names(names: Sequence[str]) -> tuple[int, ...]:
    roles = [role_of(name) for name in names]
    if any(roles.count(role) != 1 for role in ROLES):
        raise ValueError(
            f"its columns ({', '.join(names)}) do not name t, x, y and p once each; give --columns"
        )
    return tuple(roles.index(role) for role in ROLES)


def _order_by_values(sample: Sequence[np.ndarray]) -> tuple[int, ...]:
    """Time rises, polarity has two values, and x comes before y in every layout in use."""
    if len(sample) == len(ROLES):
        signs = [i for i, column in enumerate(sample) if _on_value(column) is not None]
        if len(signs) > 1:  # In a short table, any column may have just two values.
            signs = [i for i in signs if np.isin(sample[i], (-1, 0, 1)).all()]
        rising = [i for i, column in enumerate(sample) if _rises(column) and i not in signs]
        if len(signs) == len(rising) == 1:
            x, y = sorted(set(range(4)) - {*signs, *rising})
            return rising[0], x, y, signs[0]
    raise ValueError("the order of its columns is unclear; give --columns, such as t,x,y,p")


def _unit_by_values(times: np.ndarray) -> str:
    if not times.size:
        return "us"
    for unit, scale in MICROSECONDS_PER_UNIT.items():
        if (
            _EPOCH_SECONDS[0] < float(np.median(times)) * scale / 1e6 < _EPOCH_SECONDS[1]
            and unit != "s"
        ):
            return unit
    if (times == np.rint(times)).all():
        # Nanoseconds from a camera that counts microseconds all end alike.
        if times.size < 20 or not np.ptp(times) or np.ptp(times % 1000):
            return "us"
    else:
        # Milliseconds and microseconds never have more than three decimals.
        finer = np.abs(times * 1e3 - np.rint(times * 1e3)) > 4e3 * np.spacing(np.abs(times)) + 1e-6
        brisk = times.size >= _BELIEVABLE_EVENTS_PER_SECOND * np.ptp(times)
        if finer.any() or brisk or np.median(times) > _EPOCH_SECONDS[0]:
            return "s"
    raise ValueError("the unit of its times is unclear; give --time-unit s, ms, us or ns")
