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
# Reads never block, so the inputs are polled: quickly while packets are large, else at leisure.
BUSY_POLL_S, IDLE_POLL_S = 0.0003, 0.004
BUSY_EVENTS_PER_SECOND = 40_000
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


def relay(inputs: list[Any], pipe: BinaryIO) -> None:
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
    parent, recent, poll_s = os.getppid(), 0.0, BUSY_POLL_S
    while os.getppid() == parent:
        running = events.isRunning()
        # The library silently drops packets once its queue is full, so it is emptied every turn.
        while (batch := events.getNextEventBatch()) is not None:
            recent += len(batch)
            send(pipe, EVENTS, batch.numpy().view("u1"))
        while frames is not None and (frame := frames.getNextFrame()) is not None:
            image = frame.image
            shape = FRAME_SHAPE.pack(*image.shape[:2], image.itemsize)
            send(pipe, FRAME, shape, image.tobytes(), t_us=frame.timestamp)
        if not running:
            return
        recent *= 1 - 10 * poll_s  # events in about the last tenth of a second
        poll_s = BUSY_POLL_S if recent * 10 > BUSY_EVENTS_PER_SECOND else IDLE_POLL_S
        time.sleep(poll_s)


def main() -> None:
    # The library logs to standard output, so the messages get a copy of it to themselves.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        inputs = open_inputs(import_dv(), json.loads(sys.argv[1]))
        relay(inputs, pipe)
    except (EventfaceError, OSError, RuntimeError, IndexError) as error:
        send(pipe, FAILED, str(error).partition("\n")[0].encode())
    finally:
        os._exit(0)  # The library's destructors can hang.


if __name__ == "__main__":
    main()
