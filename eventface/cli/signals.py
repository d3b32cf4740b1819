"""Ctrl-C and SIGTERM as a request to stop, so that no output is cut in mid-write."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stopping_by(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Yields the signals received so far. A second one interrupts at once."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        if len(received) > 1:
            raise KeyboardInterrupt
        # The code that was interrupted may hold a lock that `stop` needs.
        threading.Thread(target=stop).start()

    previous = [signal.signal(number, handle) for number in _SIGNALS]
    try:
        yield received
    finally:
        for number, handler in zip(_SIGNALS, previous, strict=True):
            signal.signal(number, handler)
