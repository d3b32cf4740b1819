"""A stand-in camera: a recording sent over DV's network protocol, on loopback."""

import threading
import time
from collections.abc import Callable
from typing import Any

from eventface.errors import EventfaceError
from eventface.events.arrays import Events
from eventface.live.dv_library import import_dv
from eventface.live.paced import PacedFeed
from eventface.results import Frame
from eventface.sources.aedat4 import SIMULATED_CAMERA

HOST = "127.0.0.1"
# A client loses what it has not yet taken when the connection closes, so it is given this long.
PARTING_S = 0.15
# Its reader needs a moment after it connects.
GREETING_S = 0.1


class Server:
    """End the process with os._exit: destroying a NetworkWriter hangs while a client is there."""

    def __init__(self, feed: PacedFeed, port: int, frames_port: int | None = None) -> None:
        self._dv, self._feed = import_dv(), feed
        streams = self._dv.io.Stream
        camera = SIMULATED_CAMERA if feed.simulated else "eventface_replay"
        self._events = self._listen(port, streams.EventStream(0, "events", camera, feed.size))
        self._frames = None
        if frames_port is not None:
            self._frames = self._listen(
                frames_port, streams.FrameStream(0, "frames", camera, feed.size)
            )

    def play(self, stop: threading.Event, started: Callable[[], None] = lambda: None) -> None:
        """Wait for a client, then send. `started` is called once the feed's clock is running."""
        while not self._events.getClientCount():
            if stop.wait(0.01):
                return
        stop.wait(GREETING_S)
        try:
            for index, (_, part) in enumerate(self._feed.arrivals(stop)):
                if isinstance(part, Events):
                    self._send_events(part)
                elif isinstance(part, Frame) and self._frames:
                    image = part.image if part.image.ndim == 2 else part.image[..., ::-1]
                    self._frames.writeFrame(self._dv.Frame(part.t_us, image.copy()))
                if not index:
                    started()
        finally:
            while self._events.getQueuedPacketCount() and not stop.wait(0.01):
                pass
            time.sleep(PARTING_S)

    def _listen(self, port: int, stream: Any) -> Any:
        try:
            return self._dv.io.NetworkWriter(HOST, port, stream, 10, lambda *_: None)
        except RuntimeError as error:
            raise EventfaceError(f"port {port}: {str(error).splitlines()[0]}") from error

    def _send_events(self, events: Events) -> None:
        """The library has no call that takes arrays, and tuples are the fastest way in."""
        store = self._dv.EventStore()
        for event in zip(*(column.tolist() for column in events), strict=True):
            try:
                store.push_back(event)
            except IndexError:  # Time went back, which only a new packet allows.
                self._events.writeEvents(store)
                store = self._dv.EventStore()
                store.push_back(event)
            except TypeError:  # A coordinate beyond 16 bits is on no sensor.
                continue
        self._events.writeEvents(store)
