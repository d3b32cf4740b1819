"""A camera or a DV network stream."""

import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from urllib.parse import parse_qs, urlsplit

import numpy as np

from eventface.errors import DamagedInputError, EventfaceError, UsageError
from eventface.events.arrays import as_events, check_size
from eventface.live import dv_child
from eventface.live.feed import Arrival, Signal
from eventface.results import Frame
from eventface.sources.aedat4 import SIMULATED_CAMERA
from eventface.sources.dv_format import DV_EVENT, as_rgb

SILENT_SERVER_S, SILENT_CAMERA_S = 5.0, 20.0
RETRY_S = 0.5


def parse_address(source: str) -> dict:
    if not source.startswith("tcp://"):
        return {"serial": source.partition(":")[2] or None}
    try:
        url = urlsplit(source)
        extra = parse_qs(url.query, strict_parsing=True)
        ports = [url.port or 0, *map(int, extra.pop("frames", []))]
        if url.hostname and not extra and all(0 < port < 2**16 for port in ports):
            return {"host": url.hostname, "ports": ports}
    except ValueError:
        pass
    raise UsageError(f"{source}: expected tcp://HOST:PORT or tcp://HOST:PORT?frames=PORT")


class DvFeed:
    has_events = True

    def __init__(
        self, source: str, stop: threading.Event, window_us: int, *, reconnect: bool = False
    ) -> None:
        self._window_us = window_us
        self.name, self._request, self._reconnect = source, parse_address(source), reconnect
        self._child: subprocess.Popen[bytes] | None = None
        facts = self._connect(stop)
        if facts is None:
            raise EventfaceError(f"{source}: stopped before it answered")
        self.size, self.has_frames = (facts["size"][0], facts["size"][1]), facts["frames"]
        self.simulated = facts["camera"] == SIMULATED_CAMERA
        self.streams = [
            f"{name} ({facts['camera']})" for name in ("events", "frames")[: 1 + self.has_frames]
        ]
        try:
            check_size(self.size)
        except EventfaceError:
            self.close()
            raise

    def fraction_read(self) -> None:
        return None

    def close(self) -> None:
        """Safe from any thread. It also wakes a read that is waiting."""
        if child := self._child:
            child.kill()
            # With a timeout it only polls, so a signal handler cannot deadlock on another wait.
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(0.3)

    def arrivals(self, stop: threading.Event) -> Iterator[Arrival]:
        while True:
            kind, t_us, data = self._receive()
            if kind == dv_child.EVENTS:
                yield Arrival(time.monotonic(), as_events(np.frombuffer(data, DV_EVENT)))
            elif kind == dv_child.FRAME:
                height, width, depth = dv_child.FRAME_SHAPE.unpack_from(data)
                pixels = np.frombuffer(data[dv_child.FRAME_SHAPE.size :], f"<u{depth}")
                yield Arrival(
                    time.monotonic(), Frame(t_us, as_rgb(pixels.reshape(height, width, -1)))
                )
            elif stop.is_set():
                return
            elif self._reconnect:
                yield Arrival(time.monotonic(), Signal.INTERRUPTED)
                if (facts := self._connect(stop)) is None:
                    return
                if tuple(facts["size"]) != self.size:
                    raise EventfaceError(f"{self.name}: it came back with another sensor size")
            else:
                self._explain_end(data.decode() if kind == dv_child.FAILED else "")
                return

    def _explain_end(self, failure: str) -> None:
        """The protocol has no goodbye, so a server that closes is taken to have finished."""
        assert self._child is not None
        if failure or self._child.wait():
            raise DamagedInputError(
                f"{self.name}: the stream broke off: {failure or 'the reader crashed'}"
            )
        if "host" not in self._request:
            raise DamagedInputError(f"{self.name}: the camera was unplugged or stopped")

    def _connect(self, stop: threading.Event) -> dict | None:
        """What the source says of itself, or None if stopped meanwhile."""
        patience_s = SILENT_SERVER_S if "host" in self._request else SILENT_CAMERA_S
        command = [sys.executable, "-P", "-m", dv_child.__name__, json.dumps(self._request)]
        command.append(str(self._window_us))
        while not stop.is_set():
            self.close()
            # In a session of its own, it does not get the Ctrl-C that is meant for this process.
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            answered = threading.Event()
            threading.Thread(
                target=self._give_up, args=(patience_s, answered, stop), daemon=True
            ).start()
            kind = b""
            try:
                kind, _, data = self._receive()
            finally:
                answered.set()
                if kind != dv_child.OPENED:
                    self.close()
            if kind == dv_child.OPENED:
                return json.loads(data)
            if not (self._reconnect or stop.is_set()):
                cause = data.decode() or f"it sent no DV stream within {patience_s:.0f} s"
                raise EventfaceError(f"{self.name}: {cause}")
            stop.wait(RETRY_S)
        return None

    def _give_up(self, patience_s: float, answered: threading.Event, stop: threading.Event) -> None:
        deadline = time.monotonic() + patience_s
        while not answered.wait(0.05):
            if stop.is_set() or time.monotonic() > deadline:
                return self.close()

    def _receive(self) -> tuple[bytes, int, bytes]:
        """The next message. Its kind is empty once the child has gone."""
        assert self._child is not None and self._child.stdout is not None
        pipe = self._child.stdout
        if len(head := pipe.read(dv_child.HEAD.size)) == dv_child.HEAD.size:
            kind, t_us, length = dv_child.HEAD.unpack(head)
            if len(data := pipe.read(length)) == length:
                return kind, t_us, data
        pipe.close()
        return b"", 0, b""
