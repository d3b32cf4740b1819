"""What tables share, as text or as arrays: their layout is a guess, which has to be checked."""

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.events import Events, join, select
from eventface.core.pace import FEWEST_JUDGED, measure_pace
from eventface.formats.columns import MICROSECONDS_PER_UNIT, Layout
from eventface.formats.file import EVENTS_SURVEYED, EventFile

EVENTS_TIMED = 65_536
# A sensor's noise alone is busier than this.
FEWEST_EVENTS_PER_SECOND = 100


class TableFile(EventFile):
    layout: Layout

    def advise_on_swapped_axes(self) -> str:
        return f"if y comes before x, give --columns {self.layout.with_axes_swapped()}"

    def check_guesses(self) -> None:
        events, (width, height) = self._first_events(), self.size
        if events.t_us.size < FEWEST_JUDGED:
            return
        fits, fits_swapped = (
            np.mean((x < width) & (y < height)) > 0.99
            for x, y in ((events.x, events.y), (events.y, events.x))
        )
        if fits_swapped and not fits:
            raise ValueError(
                f"its events fit {width}x{height} only on its side; {self.advise_on_swapped_axes()}"
            )
        if not np.ptp(events.t_us):
            raise ValueError(
                f"{events.t_us.size} events all have the same time; save the times unrounded"
            )
        # A few damaged times must not decide it.
        early_us, late_us = np.quantile(events.t_us, (0.005, 0.995), method="nearest")
        events = select(events, (events.t_us >= early_us) & (events.t_us <= late_us))
        pace = measure_pace(events, self.size) if self.layout.unit_is_guessed else None
        if pace and (
            pace.too_fast or pace.too_slow or pace.events_per_second < FEWEST_EVENTS_PER_SECOND
        ):
            raise ValueError(
                f"times in {self.layout.unit} would mean {pace}; give --time-unit, "
                f"probably {self._likelier_unit(events)}"
            )

    def _first_events(self) -> Events:
        """A simulator may give a great many events the same time, so it reads on past those."""
        packets, count = [], 0
        for events in self._decode_all(self.decode, DamageLog()):
            if events.t_us.size:
                packets.append(events)
                count += events.t_us.size
                has_moved = events.t_us[-1] != packets[0].t_us[0]
                if count >= (EVENTS_TIMED if has_moved else EVENTS_SURVEYED):
                    break
        return join(packets)

    def _likelier_unit(self, events: Events) -> str:
        """The one that gives the rate nearest to an event per pixel and second."""
        scale = MICROSECONDS_PER_UNIT[self.layout.unit]
        expected_us = 1e6 * events.t_us.size / (self.size[0] * self.size[1])
        wanted = scale * expected_us / np.ptp(events.t_us.astype(float))
        units = [unit for unit in MICROSECONDS_PER_UNIT if unit != self.layout.unit]
        return min(units, key=lambda unit: abs(np.log(MICROSECONDS_PER_UNIT[unit] / wanted)))
