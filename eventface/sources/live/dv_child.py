"""The process that talks to dv-processing, and passes what it reads down its standard output.

The library holds the GIL, hangs on a silent server and aborts on a surprising packet. In a process
of its own it can do none of that to the detector.
"""

import json
import operator
import os
import queue
import socket
import struct
import sys
import threading
import time
from datetime import timedelta
from typing import Any, BinaryIO

from eventface.core.errors import EventfaceError
from eventface.sources.live.dv_library import cause_of, import_dv

HEAD = struct.Struct("<cI")
"""The kind of message, and the length of what follows."""
OPENED, EVENTS, FRAME, IMU, TRIGGERS = b"O", b"E", b"F", b"I", b"T"
OVERFLOWED, MISSING, FAILED = b"L", b"M", b"X"
FRAME_HEAD = struct.Struct("<qqhhbHHB")
"""Time, exposure, left, top, source, height, width and bytes per value."""
BUFFER_BYTES = 2**29
"""How far a reader, and then a recorder's disk, may each fall behind: about 30 million events."""
# Reads never block, so the inputs are polled: quickly round the end of a window, which is when a
# result is waiting for them, and at leisure in between.
SHORTEST_SLEEP_S, LONGEST_SLEEP_S = 0.0004, 0.01
CAMERA_PACKET = timedelta(milliseconds=1)

_AXES = [
    f"{sensor}{axis}" for sensor in ("accelerometer", "gyroscope", "magnetometer") for axis in "XYZ"
]
_imu_values = operator.attrgetter("timestamp", "temperature", *_AXES)
_IMU_ROW, _TRIGGER_ROW = struct.Struct("<q10f"), struct.Struct("<qb7x")


class MissingSourceError(EventfaceError):
    """It is not there, so waiting for it may help."""


class Outbox:
    """Messages wait here while the parent is busy or paused, and not in the library's queue."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        # Each thread adds to a total of its own, so they need no lock.
        self._taken_bytes = self._sent_bytes = 0
        self._has_overflowed = False
        self._thread = threading.Thread(target=self._send_all, daemon=True)
        self._thread.start()

    def send(self, kind: bytes, *parts: Any) -> None:
        if self._taken_bytes - self._sent_bytes > BUFFER_BYTES and kind not in (MISSING, FAILED):
            if self._has_overflowed:
                return
            self._has_overflowed, kind, parts = True, OVERFLOWED, ()
        message = b"".join([HEAD.pack(kind, sum(map(len, parts))), *parts])
        self._taken_bytes += len(message)
        self._waiting.put(message)

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _send_all(self) -> None:
        while (message := self._waiting.get()) is not None:
            self._pipe.write(message)
            self._pipe.flush()
            self._sent_bytes += len(message)


def open_camera(dv: Any, serial: str | None) -> Any:
    found = [descriptor.serialNumber for descriptor in dv.io.camera.discover()]
    if not found:
        hint = (
            "; check the cable, and install iniVation's udev rules"
            if sys.platform == "linux"
            else ""
        )
        raise MissingSourceError(f"no camera was found{hint}")
    if serial is None and len(found) == 1:
        serial = found[0]
    if serial not in found:
        kind = EventfaceError if serial is None else MissingSourceError
        raise kind(f"name a camera, one of: {', '.join(f'camera:{s}' for s in found)}")
    camera = dv.io.camera.open(serial)
    camera.setTimeInterval(CAMERA_PACKET)
    return camera


def open_inputs(dv: Any, request: dict) -> list[Any]:
    """Cameras and network readers share one interface, so all that follows serves both."""
    if "host" not in request:
        return [open_camera(dv, request["serial"])]
    return [_connect(dv, request["host"], port) for port in request["ports"].values()]


def _connect(dv: Any, host: str, port: int) -> Any:
    try:  # The library takes only numeric addresses.
        addresses = [
            found[4][0] for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        ]
    except OSError as error:
        raise MissingSourceError(f"{host}: {error.strerror}") from error
    for address in addresses:
        try:
            return dv.io.NetworkReader(address, port)
        except RuntimeError as error:
            if not cause_of(error).startswith("connect:"):
                raise
    raise MissingSourceError(f"no DV server answers on port {port}")


def relay(inputs: list[Any], window_us: int, outbox: Outbox) -> None:
    events = inputs[0]
    if not events.isEventStreamAvailable():
        raise EventfaceError("the stream holds no events")
    frames = next((source for source in inputs if source.isFrameStreamAvailable()), None)
    imu = next((source for source in inputs if source.isImuStreamAvailable()), None)
    triggers = next((source for source in inputs if source.isTriggerStreamAvailable()), None)
    streams = {"events": events, "frames": frames, "imu": imu, "triggers": triggers}
    facts = {
        "size": events.getEventResolution(),
        "camera": events.getCameraName(),
        "streams": [name for name, source in streams.items() if source is not None],
    }
    outbox.send(OPENED, json.dumps(facts).encode())
    parent, window_due = os.getppid(), 0.0
    while os.getppid() == parent:
        running = events.isRunning()
        # The library silently drops packets once its queue is full, so it is emptied every turn.
        batches = [batch.numpy() for batch in iter(events.getNextEventBatch, None) if len(batch)]
        if batches:
            outbox.send(EVENTS, *(batch.view("u1") for batch in batches))
            left_us = window_us - int(batches[-1]["timestamp"][-1]) % window_us
            window_due = time.monotonic() + left_us / 1e6
        while frames is not None and (frame := frames.getNextFrame()) is not None:
            outbox.send(FRAME, *_pack_frame(frame))
        while imu is not None and (batch := imu.getNextImuBatch()) is not None:
            outbox.send(IMU, *(_IMU_ROW.pack(*_imu_values(sample)) for sample in batch))
        while triggers is not None and (batch := triggers.getNextTriggerBatch()) is not None:
            outbox.send(TRIGGERS, *(_TRIGGER_ROW.pack(t.timestamp, t.type.value) for t in batch))
        if not running:
            return
        # Once a window is overdue, the scene is silent, and the polls spread out again.
        wait_s = window_due - time.monotonic()
        time.sleep(min(max(wait_s, -wait_s / 4, SHORTEST_SLEEP_S), LONGEST_SLEEP_S))


def _pack_frame(frame: Any) -> tuple[bytes, bytes]:
    image, exposure_us = frame.image, frame.exposure // timedelta(microseconds=1)
    place = (frame.positionX, frame.positionY)
    head = FRAME_HEAD.pack(
        frame.timestamp, exposure_us, *place, frame.source.value, *image.shape[:2], image.itemsize
    )
    return head, image.tobytes()


def main() -> None:
    # The library logs to standard output, so the messages get a copy of it to themselves.
    outbox = Outbox(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    try:
        inputs = open_inputs(import_dv(), json.loads(sys.argv[1]))
        relay(inputs, int(sys.argv[2]), outbox)
    except Exception as error:
        kind = MISSING if isinstance(error, MissingSourceError) else FAILED
        outbox.send(kind, cause_of(error).encode(errors="replace"))
    finally:
        outbox.close()
        os._exit(0)  # The library's destructors can hang.


if __name__ == "__main__":
    main()
