"""The tutorials, the page on deploying and the README's first commands work as they are typed."""

import csv
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(
    not (ROOT / "build/examples/predict_price").exists(), reason="the programs are not built"
)

# The two commands that would download something. The backbone is a tiny one with random weights.
OFFLINE = f"""
pip() {{ :; }}
hf() {{ cp -r "{ROOT}/tests/vision/files/timm_resnet" "${{@: -1}}"; }}
"""


def blocks_of(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def follow(tmp_path):
    """Runs blocks of code in a folder that looks like the checkout, and gives what they print."""
    for name in ("build", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = os.pathsep.join(map(str, [ROOT / "build", Path(sys.executable).parent, os.defpath]))
    environment = os.environ | {"PATH": path}
    environment.pop("KERAS_BACKEND", None)

    def run(blocks):
        printed = ""
        for language, code in blocks:
            commands = {"sh": ["bash", "-ec", OFFLINE + code], "python": ["python", "-c", code]}
            if language in commands:
                done = subprocess.run(
                    commands[language],
                    cwd=tmp_path,
                    env=environment,
                    capture_output=True,
                    text=True,
                )
                assert done.returncode == 0, code + done.stderr
                printed += done.stdout
        return printed

    return run


def numbers_after(words, printed):
    return [float(number) for number in re.findall(rf"{words} (\d[\d.e+]*)", printed)]


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_readmes_first_commands(follow, tmp_path):
    printed = follow([block for block in blocks_of("README.md") if "houses.csv" in block[1]])
    assert numbers_after("Test accuracy:", printed)[0] > 0.95
    assert len(rows_of(tmp_path / "prices.csv")) == 3


def test_speeding_up_a_script(follow, tmp_path):
    printed = follow(blocks_of("docs/tutorials/script.md"))
    assert numbers_after("Test accuracy:", printed)[0] > 0.95
    assert "Confusion" in (tmp_path / "run/report.html").read_text()


def test_a_table(follow, tmp_path):
    printed = follow(blocks_of("docs/tutorials/table.md"))
    assert numbers_after("R²", printed)[0] > 0.85
    assert [row["id"] for row in rows_of(tmp_path / "prices.csv")] == ["H10801", "H10802", "H10803"]
    assert 400_000 < numbers_after("Price:", printed)[0] < 650_000
    page = (tmp_path / "run/report.html").read_text()
    assert all(words in page for words in ("houses.csv", "validation mae", "Predictions"))


def test_photos(follow, tmp_path):
    image = pytest.importorskip("PIL.Image")
    rng = np.random.default_rng(0)
    colours = {"photos/cats": (200, 40, 40), "photos/dogs": (40, 40, 200)}
    files = [(f"{folder}/{i}.jpg", colours[folder]) for folder in colours for i in range(20)]
    for name, colour in [*files, ("new_photos/unknown.jpg", colours["photos/dogs"])]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(-30, 30, (60, 80, 3)) + colour
        image.fromarray(pixels.astype("uint8")).save(tmp_path / name)
    assert "Class: dogs" in follow(blocks_of("docs/tutorials/photos.md"))
    assert [row["class"] for row in rows_of(tmp_path / "classes.csv")] == ["dogs"]


def test_each_way_of_deploying_gives_the_same_price(follow):
    pytest.importorskip("onnxruntime")
    blocks = blocks_of("docs/deploying.md")
    by_onnx, by_python, by_cpp = numbers_after("Price:", follow(blocks))
    assert [by_onnx, by_cpp] == pytest.approx([by_python] * 2, rel=1e-4)
    example = (ROOT / "examples/predict_price.cpp").read_text()
    assert textwrap.indent(dict(blocks)["cpp"], "    ") in example
