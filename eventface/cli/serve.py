"""`eventface serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import report_failure, say
from eventface.cli.signals import stopping_by
from eventface.core.errors import EventfaceError


def serve(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording.")],
    port: Annotated[int, Option(min=1, max=65535, help="For the events.")] = 7777,
    frames_port: Annotated[int | None, Option(min=1, max=65535, help="Send frames here.")] = None,
    imu_port: Annotated[int | None, Option(min=1, max=65535, help="Send the IMU here.")] = None,
    triggers_port: Annotated[
        int | None, Option(min=1, max=65535, help="Send triggers here.")
    ] = None,
    speed: Annotated[float, Option(min=0.001, help="Times the recorded speed.")] = 1.0,
    loop: Annotated[bool, Option("--loop", help="Play for ever, with time running on.")] = False,
    size: options.Size = None,
    camera: options.Camera = None,
    config: options.Config = None,
) -> None:
    """Be a stand-in camera on loopback: wait for a client, then play in real time."""
    import threading

    from eventface.formats.aedat4.dv_format import STREAM_NAMES
    from eventface.sources import open_source
    from eventface.sources.live.paced import PacedFeed
    from eventface.sources.live.serve import Server, address_of

    source = open_source(
        file, options.build_settings(eventface.Settings, config, size=size, camera=camera)
    )
    asked = {"events": port, "frames": frames_port, "imu": imu_port, "triggers": triggers_port}
    ports = {name: number for name, number in asked.items() if number}
    sample_kinds = [kind for kind in source.sample_kinds if STREAM_NAMES[kind] in ports]
    held = {"events", *["frames"] * source.has_frames, *map(STREAM_NAMES.get, sample_kinds)}
    if missing := [name for name in ports if name not in held]:
        raise EventfaceError(f"{file}: it holds no {' and no '.join(missing)} to send")
    next(source.packets(), None)  # Loads the kernels, which would otherwise delay the first packet.
    feed = PacedFeed(source, speed, loop=loop, frames="frames" in ports, sample_kinds=sample_kinds)
    stop, code = threading.Event(), 0
    try:
        server = Server(feed, ports)
        with stopping_by(stop.set):
            say(f"Waiting for a client at {address_of(ports)}")
            server.play(stop)
        source.damage.raise_if_any()
    except EventfaceError as error:
        code = report_failure(error)
    os._exit(code)
