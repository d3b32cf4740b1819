"""A camera or a DV network stream."""

import contextlib
import json
import logging
import math
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from eventface.core.damage import DamageLog
from eventface.core.errors import EventfaceError, UsageError
from eventface.core.events import as_events, check_size
from eventface.core.results import Frame, Samples
from eventface.formats.aedat4.dv_format import DV_EVENT, IMU, STREAM_NAMES, TRIGGERS, as_rgb
from eventface.formats.aedat4.reader import SIMULATED_CAMERA
from eventface.formats.aedat4.samples import ROWS
from eventface.sources.live import dv_child
from eventface.sources.live.feed import Arrival, Gap, Signal
from eventface.sources.live.gaps import GapWatch

SILENT_SERVER_S, SILENT_CAMERA_S = 5.0, 20.0
RETRY_S = 0.5
# A source that is there but fails this often in a row will not mend by waiting. One that has just
# been plugged in may fail at first.
MOST_FAILURES = 4
_SAMPLE_KINDS = {dv_child.IMU: IMU, dv_child.TRIGGERS: TRIGGERS}
_log = logging.getLogger("eventface")


def parse_address(source: str) -> dict:
    if not source.startswith("tcp://"):
        return {"serial": source.partition(":")[2] or None}
    try:
        url = urlsplit(source)
        extra = parse_qsl(url.query, strict_parsing=True)
        ports = {"events": url.port or 0} | {name: int(port) for name, port in extra}
        are_known = len(ports) == 1 + len(extra) and set(ports) <= set(STREAM_NAMES.values())
        if url.hostname and are_known and all(0 < port < 2**16 for port in ports.values()):
            return {"host": url.hostname, "ports": ports}
    except ValueError:
        pass
    raise UsageError(
        f"{source}: expected tcp://HOST:PORT, then any of ?frames=PORT&imu=PORT&triggers=PORT"
    )


class DvFeed:
    has_events, metavision_zero_us = True, 0

    def __init__(
        self,
        source: str,
        stop: threading.Event,
        window_us: int,
        *,
        reconnect: bool = False,
        patience_s: float = math.inf,
    ) -> None:
        """With `reconnect`, it waits up to `patience_s` for a source that is not there yet."""
        self._window_us, self.damage = window_us, DamageLog(source)
        self.name, self._request, self._reconnect = source, parse_address(source), reconnect
        self._child: subprocess.Popen[bytes] | None = None
        facts = self._connect(stop, time.monotonic() + patience_s)
        if facts is None:
            raise EventfaceError(f"{source}: stopped before it answered")
        self.size, self.camera = (facts["size"][0], facts["size"][1]), facts["camera"]
        self.simulated = self.camera == SIMULATED_CAMERA
        self.streams = [f"{name} ({self.camera})" for name in facts["streams"]]
        self._stream_names, self.has_frames = facts["streams"], "frames" in facts["streams"]
        self.sample_kinds = tuple(kind for kind in ROWS if STREAM_NAMES[kind] in facts["streams"])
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
            failure = yield from self._stream()
            if stop.is_set():
                return
            if not self._reconnect:
                return self._explain_end(failure)
            yield Arrival(time.monotonic(), Signal.INTERRUPTED)
            _log.warning("%s: the stream broke off%s", self.name, failure and f": {failure}")
            if (facts := self._connect(stop)) is None:
                return
            if (tuple(facts["size"]), facts["streams"]) != (self.size, self._stream_names):
                raise EventfaceError(f"{self.name}: it came back with another size or streams")

    def _stream(self) -> Generator[Arrival, None, str]:
        """What one connection delivers. Returns the cause of its end, if it gave one."""
        gaps = GapWatch()
        while True:
            kind, data = self._receive()
            if kind == dv_child.EVENTS:
                events = as_events(np.frombuffer(data, DV_EVENT))
                for start_us, end_us in gaps.watch(events.t_us):
                    self.damage.add(f"events seem lost: none came from {start_us} to {end_us} us")
                    yield Arrival(time.monotonic(), Gap(start_us, end_us))
                yield Arrival(time.monotonic(), events)
            elif kind == dv_child.FRAME:
                yield Arrival(time.monotonic(), _unpack_frame(data))
            elif sample_kind := _SAMPLE_KINDS.get(kind):
                rows = np.frombuffer(data, ROWS[sample_kind])
                yield Arrival(time.monotonic(), Samples(sample_kind, rows))
            elif kind == dv_child.OVERFLOWED:
                megabytes = dv_child.BUFFER_BYTES >> 20
                self.damage.add(f"packets were lost: reading fell behind by over {megabytes} MiB")
            else:
                return data.decode()

    def _explain_end(self, failure: str) -> None:
        """The protocol has no goodbye, so a server that closes is taken to have finished."""
        assert self._child is not None
        if failure or self._child.wait():
            self.damage.add(f"the stream broke off: {failure or 'the reader crashed'}")
        elif "host" not in self._request:
            self.damage.add("the camera was unplugged or stopped")

    def _connect(self, stop: threading.Event, deadline: float = math.inf) -> dict | None:
        """What the source says of itself, or None if stopped meanwhile."""
        failures, said = 0, ""
        while not stop.is_set():
            kind, answer = self._try_once(stop)
            if kind == dv_child.OPENED:
                if said:
                    _log.warning("%s: connected", self.name)
                return json.loads(answer)
            failures = failures + 1 if kind == dv_child.FAILED else 0
            if stop.is_set():
                break
            if not self._reconnect or failures >= MOST_FAILURES or time.monotonic() > deadline:
                raise EventfaceError(f"{self.name}: {answer}")
            if answer != said:
                _log.warning("%s: %s; waiting", self.name, said := answer)
            stop.wait(RETRY_S)
        return None

    def _try_once(self, stop: threading.Event) -> tuple[bytes, str]:
        patience_s = SILENT_SERVER_S if "host" in self._request else SILENT_CAMERA_S
        command = [sys.executable, "-P", "-m", dv_child.__name__, json.dumps(self._request)]
        command.append(str(self._window_us))
        self.close()
        # In a session of its own, it does not get the Ctrl-C that is meant for this process.
        self._child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        answered, began = threading.Event(), time.monotonic()
        threading.Thread(
            target=self._give_up, args=(patience_s, answered, stop), daemon=True
        ).start()
        kind = b""
        try:
            kind, data = self._receive()
        finally:
            answered.set()
            if kind != dv_child.OPENED:
                self.close()
        if kind:
            return kind, data.decode()
        if time.monotonic() - began < patience_s:
            return dv_child.FAILED, "dv-processing crashed while opening it"
        return dv_child.MISSING, f"it sent no DV stream within {patience_s:.0f} s"

    def _give_up(self, patience_s: float, answered: threading.Event, stop: threading.Event) -> None:
        deadline = time.monotonic() + patience_s
        while not answered.wait(0.05):
            if stop.is_set() or time.monotonic() > deadline:
                return self.close()

    def _receive(self) -> tuple[bytes, bytes]:
        """The next message. Its kind is empty once the child has gone."""
        assert self._child is not None and self._child.stdout is not None
        pipe = self._child.stdout
        if len(head := pipe.read(dv_child.HEAD.size)) == dv_child.HEAD.size:
            kind, length = dv_child.HEAD.unpack(head)
            if len(data := pipe.read(length)) == length:
                return kind, data
        pipe.close()
        return b"", b""


def _unpack_frame(data: bytes) -> Frame:
    t_us, exposure_us, left, top, made_by, *shape, depth = dv_child.FRAME_HEAD.unpack_from(data)
    pixels = np.frombuffer(data[dv_child.FRAME_HEAD.size :], f"<u{depth}").reshape(*shape, -1)
    return Frame(t_us, as_rgb(pixels), (left, top), exposure_us, made_by)
