"""A stand-in camera: a recording sent over DV's network protocol, on loopback."""

import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from eventface.core.errors import EventfaceError
from eventface.core.events import Events
from eventface.core.results import Frame, Samples
from eventface.formats.aedat4.dv_format import IMU
from eventface.formats.aedat4.reader import SIMULATED_CAMERA
from eventface.sources.live.dv_library import cause_of, import_dv
from eventface.sources.live.paced import PacedFeed

HOST = "127.0.0.1"
# A client loses what it has not yet taken when the connection closes, so it is given this long.
PARTING_S = 0.15
# Its reader needs a moment after it connects.
GREETING_S = 0.1


def address_of(ports: dict[str, int]) -> str:
    others = urlencode({name: port for name, port in ports.items() if name != "events"})
    return f"tcp://{HOST}:{ports['events']}" + f"?{others}" * bool(others)


class Server:
    """End the process with os._exit: destroying a NetworkWriter hangs while a client is there."""

    def __init__(self, feed: PacedFeed, ports: dict[str, int]) -> None:
        """`ports` are by the name of their stream: events, and any of frames, imu and triggers."""
        self._dv, self._feed = import_dv(), feed
        stream = self._dv.io.Stream
        camera = SIMULATED_CAMERA if feed.simulated else feed.camera or "eventface_replay"
        streams = {
            "events": stream.EventStream(0, "events", camera, feed.size),
            "frames": stream.FrameStream(0, "frames", camera, feed.size),
            "imu": stream.IMUStream(0, "imu", camera),
            "triggers": stream.TriggerStream(0, "triggers", camera),
        }
        self._writers: dict[str, Any] = {}
        for name, port in ports.items():
            self._writers[name] = self._listen(port, streams[name])
        self._events = self._writers["events"]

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
                elif isinstance(part, Frame):
                    self._send_frame(part)
                elif isinstance(part, Samples):
                    self._send_samples(part)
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
            raise EventfaceError(f"port {port}: {cause_of(error)}") from error

    def _send_frame(self, frame: Frame) -> None:
        image = frame.image if frame.image.ndim == 2 else frame.image[..., ::-1]
        place, source = frame.corner or (0, 0), self._dv.FrameSource(frame.made_by)
        self._writers["frames"].writeFrame(
            self._dv.Frame(frame.t_us, frame.exposure_us, *place, image.copy(), source)
        )

    def _send_samples(self, samples: Samples) -> None:
        dv, rows = self._dv, samples.rows.tolist()
        if samples.kind == IMU:
            self._writers["imu"].writeImu(dv.IMUPacket.ImuVector([dv.IMU(*row) for row in rows]))
        else:
            triggers = [dv.Trigger(t_us, dv.TriggerType(kind)) for t_us, kind in rows]
            self._writers["triggers"].writeTriggers(dv.TriggerPacket.TriggersVector(triggers))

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
