"""`eventface serve`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import eventface
from eventface.cli import options
from eventface.cli.console import report_failure, say
from eventface.cli.signals import stopping_by
from eventface.errors import EventfaceError


def serve(
    file: Annotated[Path, Argument(metavar="FILE", help="A recording.")],
    port: Annotated[int, Option(min=1, max=65535, help="For the events.")] = 7777,
    frames_port: Annotated[int | None, Option(min=1, max=65535, help="Send frames here.")] = None,
    speed: Annotated[float, Option(min=0.001, help="Times the recorded speed.")] = 1.0,
    loop: Annotated[bool, Option("--loop", help="Play for ever, with time running on.")] = False,
    size: options.Size = None,
    camera: options.Camera = None,
    config: options.Config = None,
) -> None:
    """Be a stand-in camera on loopback: wait for a client, then play in real time."""
    import threading

    from eventface.live.paced import PacedFeed
    from eventface.live.serve import HOST, Server
    from eventface.sources import open_source

    source = open_source(
        file, options.build_settings(eventface.Settings, config, size=size, camera=camera)
    )
    if frames_port and not source.has_frames:
        raise EventfaceError(f"{file}: it holds no frames to send")
    next(source.packets(), None)  # Loads the kernels, which would otherwise delay the first packet.
    feed, stop, code = (
        PacedFeed(source, speed, loop=loop, frames=bool(frames_port)),
        threading.Event(),
        0,
    )
    try:
        server = Server(feed, port, frames_port)
        with stopping_by(stop.set):
            say(
                f"Waiting for a client at tcp://{HOST}:{port}"
                + f"?frames={frames_port}" * bool(frames_port)
            )
            server.play(stop)
    except EventfaceError as error:
        code = report_failure(error)
    os._exit(code)
