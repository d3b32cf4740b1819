"""Working out which column of a table is which, and the unit of its times."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eventface.events.arrays import Events, as_events
from eventface.settings import Settings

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
    unit: str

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
        return as_events((t.astype(np.int64), x, y, polarity))


def find_layout(
    names: Sequence[str] | None, sample: Sequence[np.ndarray], settings: Settings
) -> Layout:
    """`sample` holds the first rows of each column."""
    if settings.columns is not None:
        names = settings.columns.split(",")
        if len(names) != len(sample):
            raise ValueError(f"it has {len(sample)} columns, and --columns names {len(names)}")
    order = _order_by_values(sample) if names is None else _order_by_names(names)
    named_unit = None if names is None else _unit_in(names[order[0]])
    return Layout(order, settings.time_unit or named_unit or _unit_by_values(sample[order[0]]))


def _order_by_names(names: Sequence[str]) -> tuple[int, ...]:
    roles = [role_of(name) for name in names]
    if any(roles.count(role) != 1 for role in ROLES):
        raise ValueError(
            f"its columns ({', '.join(names)}) do not name t, x, y and p once each; give --columns"
        )
    return tuple(roles.index(role) for role in ROLES)


def _order_by_values(sample: Sequence[np.ndarray]) -> tuple[int, ...]:
    """Time rises, polarity is 0, 1 or -1, and x comes before y in every layout in use."""
    if len(sample) == len(ROLES):
        signs = [i for i, column in enumerate(sample) if np.isin(column, (-1, 0, 1)).mean() > 0.99]
        falls = [np.count_nonzero(column[1:] < column[:-1]) for column in sample]
        rising = [i for i in range(4) if falls[i] <= len(sample[i]) / 20 and i not in signs]
        if len(signs) == len(rising) == 1:
            x, y = sorted(set(range(4)) - {*signs, *rising})
            return rising[0], x, y, signs[0]
    raise ValueError("the order of its columns is unclear; give --columns, such as t,x,y,p")


def _unit_by_values(times: np.ndarray) -> str:
    times = times[np.isfinite(times)]
    if not times.size:
        return "us"
    for unit, scale in MICROSECONDS_PER_UNIT.items():
        if (
            _EPOCH_SECONDS[0] < float(np.median(times)) * scale / 1e6 < _EPOCH_SECONDS[1]
            and unit != "s"
        ):
            return unit
    if (times == np.rint(times)).all():
        if times.size < 20 or np.any(times % 1000):
            return "us"
    else:
        # Milliseconds and microseconds never have more than three decimals.
        finer = np.abs(times * 1e3 - np.rint(times * 1e3)) > 4e3 * np.spacing(np.abs(times)) + 1e-6
        brisk = times.size >= _BELIEVABLE_EVENTS_PER_SECOND * np.ptp(times)
        if finer.any() or brisk or np.median(times) > _EPOCH_SECONDS[0]:
            return "s"
    raise ValueError("the unit of its times is unclear; give --time-unit s, ms, us or ns")
