"""Runs the examples in the README and docs/, and those of the release, and checks their links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
from helpers import astronaut, scene, sway, write_labelled_video

from eventface import DEMO_RECORDING
from eventface.formats.labels import labels_path_for
from eventface.pipeline.harness import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"(<!-- not run: .*? -->\n)?```(sh|python)\n(.*?)```", re.DOTALL)


def examples(text):
    return [(kind, code) for skip, kind, code in EXAMPLE.findall(text) if not skip]


def pages_of_examples():
    """Today's, and each page of the release that has an example which today's lacks."""
    pages = {page.relative_to(ROOT).as_posix(): examples(page.read_text()) for page in PAGES}
    for section in (ROOT / "tests/released/examples.md").read_text().split("\n## ")[1:]:
        name = section.split()[0]
        if not set(examples(section)) <= set(pages.get(name, ())):
            pages[f"{name} of 0.1.0"] = examples(section)
    return [pytest.param(page, id=name) for name, page in pages.items() if page]


@pytest.mark.parametrize("page", pages_of_examples())
def test_examples_run(tmp_path, page):
    for name in ("recording.aedat4", "recordings/a.aedat4", "data/a.aedat4", "data/b.aedat4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(DEMO_RECORDING, tmp_path / name)
        shutil.copy(labels_path_for(DEMO_RECORDING), labels_path_for(tmp_path / name))
    write_labelled_video(tmp_path / "clip.mp4", scene(lambda s: [sway(s)], 0.6, frame_us=40_000))
    cv2.imwrite(str(tmp_path / "photo.jpg"), astronaut())
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for kind, code in page:
        if "eventface train" in code:
            pytest.importorskip("torch", reason="training needs PyTorch: pip install torch")
        runner = ["sh", "-ec"] if kind == "sh" else [sys.executable, "-c"]
        done = subprocess.run(
            [*runner, code.replace("7777", str(free_port()))],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), code + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
