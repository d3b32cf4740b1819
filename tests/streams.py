"""Stand-ins for a camera: `serve` on loopback, and a feed that follows a script."""

import contextlib
import time

from helpers import SIZE, start

from eventface import DEMO_RECORDING
from eventface.core.damage import DamageLog
from eventface.pipeline.harness import free_port
from eventface.sources.live.feed import Arrival


@contextlib.contextmanager
def serving(path=DEMO_RECORDING, *options, port=None):
    port = port or free_port()
    with start("serve", path, "--port", port, *options) as server:
        assert "Waiting for a client" in server.stderr.readline()
        yield server, f"tcp://localhost:{port}"


class ScriptedFeed:
    """Gives each packet after its delay in seconds. A negative one says how old it is."""

    name, size, simulated, has_frames, has_events = "script", SIZE, True, False, True

    def __init__(self, *script):
        self._script, self.damage = script, DamageLog(self.name)

    def arrivals(self, stop):
        for delay_s, events in self._script:
            if stop.wait(delay_s):
                return
            yield Arrival(time.monotonic() + min(delay_s, 0), events)

    def close(self):
        pass
