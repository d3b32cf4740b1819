import http.client
import os
import re
import shutil
import socket
from urllib.parse import urlsplit

import pytest
from helpers import scene, start, sway
from playwright.sync_api import expect, sync_playwright

from eventface import SensorSettings
from eventface.simulation.save import save_recording

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
AWKWARD_NAME = "<img src=x onerror=alert(1)>.aedat4"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / AWKWARD_NAME
    save_recording(scene(lambda s: [sway(s)], 8, frame_us=40_000), path, SensorSettings())
    return path


@pytest.fixture
def viewer(recording, tmp_path):
    with start("detect", recording, "--realtime", "--show", "-o", tmp_path / "a.csv") as run:
        yield run, urlsplit(run.stderr.readline().split()[-1])


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on PATH")
def test_the_page_shows_pictures_faces_and_figures(viewer, tmp_path):
    run, url = viewer
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto(url.geturl())
        expect(page.locator("#faces")).to_have_text(re.compile(r"^#\d+$"))
        expect(page.locator("#latency")).to_have_text(re.compile(r"\d ms"))
        expect(page.locator("#rate")).to_have_text(re.compile(r"[1-9].* M/s"))
        expect(page.locator("#source")).to_contain_text(f"{AWKWARD_NAME} (simulated)")
        expect(page.locator("#frames canvas")).to_be_visible()
        coloured = page.locator("#events canvas").evaluate("""canvas => {
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            return data.filter((red, i) => i % 4 === 0 && Math.abs(red - data[i + 2]) > 60).length;
        }""")
        assert coloured > 1000
        page.screenshot(path=tmp_path / "viewer.png")
        run.terminate()
        expect(page.locator("#status")).to_have_text("Stopped")
        assert not errors


def test_only_local_names_are_served(viewer):
    _, url = viewer
    assert url.hostname == "127.0.0.1"

    def status(**headers):
        connection = http.client.HTTPConnection(url.hostname, url.port, timeout=10)
        connection.request("GET", "/state", headers=headers)
        return connection.getresponse().status

    assert status() == 200
    assert status(Host="localhost:9999", Origin="http://localhost:9999") == 200  # an SSH tunnel
    assert status(Host="example.com") == status(Host="localhost.example.com") == 403
    assert status(Origin="http://example.com") == status(Origin="null") == 403


def test_a_browser_that_never_reads_holds_nothing_up(viewer):
    run, url = viewer
    with socket.create_connection((url.hostname, url.port)) as stalled:
        stalled.sendall(b"GET /state HTTP/1.1\r\nHost: localhost\r\n\r\n" * 500)
        assert run.wait(60) == 0
    assert re.search(r"of 40\d windows", run.stderr.read())
