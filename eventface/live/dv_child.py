"""The process that talks to dv-processing, and passes what it reads down its standard output.

The library holds the GIL, hangs on a silent server and aborts on a surprising packet. In a process
of its own it can do none of that to the detector.
"""

import json
import os
import socket
import struct
import sys
import time
from datetime import timedelta
from typing import Any, BinaryIO

from eventface.errors import EventfaceError
from eventface.live.dv_library import import_dv

HEAD = struct.Struct("<cqI")
"""The kind of message, a time, and the length of what follows."""
OPENED, EVENTS, FRAME, FAILED = b"O", b"E", b"F", b"X"
FRAME_SHAPE = struct.Struct("<HHB")
# Reads never block, so the inputs are polled: quickly round the end of a window, which is when a
# result is waiting for them, and at leisure in between.
SHORTEST_SLEEP_S, LONGEST_SLEEP_S = 0.0004, 0.01
CAMERA_PACKET = timedelta(milliseconds=1)


def open_camera(dv: Any, serial: str | None) -> Any:
    found = [descriptor.serialNumber for descriptor in dv.io.camera.discover()]
    if not found:
        hint = (
            "; check the cable, and install iniVation's udev rules"
            if sys.platform == "linux"
            else ""
        )
        raise EventfaceError(f"no camera was found{hint}")
    if serial is None and len(found) == 1:
        serial = found[0]
    if serial not in found:
        raise EventfaceError(f"name a camera, one of: {', '.join(f'camera:{s}' for s in found)}")
    camera = dv.io.camera.open(serial)
    camera.setTimeInterval(CAMERA_PACKET)
    return camera


def open_inputs(dv: Any, request: dict) -> list[Any]:
    """Cameras and network readers share one interface, so all that follows serves both."""
    if "host" not in request:
        return [open_camera(dv, request["serial"])]
    inputs = []
    for port in request["ports"]:
        # The library takes only numeric addresses.
        addresses = [
            found[4][0]
            for found in socket.getaddrinfo(request["host"], port, type=socket.SOCK_STREAM)
        ]
        for address in addresses:
            try:
                inputs.append(dv.io.NetworkReader(address, port))
                break
            except RuntimeError:
                continue
        else:
            raise EventfaceError(f"no DV server answers on port {port}")
    return inputs


def send(pipe: BinaryIO, kind: bytes, *parts: Any, t_us: int = 0) -> None:
    pipe.write(HEAD.pack(kind, t_us, sum(map(len, parts))))
    pipe.writelines(parts)
    pipe.flush()


def relay(inputs: list[Any], window_us: int, pipe: BinaryIO) -> None:
    events = inputs[0]
    frames = next((source for source in inputs if source.isFrameStreamAvailable()), None)
    if not events.isEventStreamAvailable():
        raise EventfaceError("the stream holds no events")
    facts = {
        "size": events.getEventResolution(),
        "camera": events.getCameraName(),
        "frames": bool(frames),
    }
    send(pipe, OPENED, json.dumps(facts).encode())
    parent, window_due = os.getppid(), 0.0
    while os.getppid() == parent:
        running = events.isRunning()
        # The library silently drops packets once its queue is full, so it is emptied every turn.
        batches = [batch.numpy() for batch in iter(events.getNextEventBatch, None) if len(batch)]
        if batches:
            send(pipe, EVENTS, *(batch.view("u1") for batch in batches))
            left_us = window_us - int(batches[-1]["timestamp"][-1]) % window_us
            window_due = time.monotonic() + left_us / 1e6
        while frames is not None and (frame := frames.getNextFrame()) is not None:
            image = frame.image
            shape = FRAME_SHAPE.pack(*image.shape[:2], image.itemsize)
            send(pipe, FRAME, shape, image.tobytes(), t_us=frame.timestamp)
        if not running:
            return
        # Once a window is overdue, the scene is silent, and the polls spread out again.
        wait_s = window_due - time.monotonic()
        time.sleep(min(max(wait_s, -wait_s / 4, SHORTEST_SLEEP_S), LONGEST_SLEEP_S))


def main() -> None:
    # The library logs to standard output, so the messages get a copy of it to themselves.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        inputs = open_inputs(import_dv(), json.loads(sys.argv[1]))
        relay(inputs, int(sys.argv[2]), pipe)
    except (EventfaceError, OSError, RuntimeError, IndexError) as error:
        send(pipe, FAILED, str(error).partition("\n")[0].encode())
    finally:
        os._exit(0)  # The library's destructors can hang.


if __name__ == "__main__":
    main()
