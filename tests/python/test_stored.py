"""Files that earlier releases stored still open, and give the results that they gave then."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "build/surefit"
SHARED_CHECK = ROOT / "../shared/stored-6bfc75c/check.py"

needs_command = pytest.mark.skipif(not COMMAND.exists(), reason="the command is not built")


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """The release's results. The test runs in a copy of its files."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/stored/0.1.0", tmp_path / "stored"))
    monkeypatch.setenv("SUREFIT_DEVICE", "cpu")
    return json.loads(Path("expected.json").read_text(encoding="utf-8"))


def near(values):
    return pytest.approx(values, abs=1e-4)


def surefit(*arguments, status=0):
    done = subprocess.run([COMMAND, *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def assert_predicts(rows, model, data, *flags):
    surefit("predict", model, "--data", data, "--out", "out.csv", *flags)
    with Path("out.csv").open(newline="", encoding="utf-8") as file:
        written = [[number_or_text(cell) for cell in row] for row in csv.reader(file)]
    assert written[: len(rows)] == [near(row) for row in rows]


@needs_command
@pytest.mark.parametrize(("name", "key"), [("mixed", "table_model"), ("text", "text_model")])
def test_a_model_reads_data_by_its_encoding(expected, name, key):
    assert_predicts(expected[key]["predictions"], f"{name}.keras", f"{name}_new.csv")
    result = surefit("evaluate", f"{name}.keras", "--data", f"{name}_train.csv")
    assert result["test"] == near(expected[key]["test"])


@needs_command
def test_a_checkpoint_resumes_in_the_middle_of_an_epoch(expected):
    # The run had no seed, so one from the beginning would not pass.
    command = "train resume.json --data text_train.csv --batch-size 1 --run-dir checkpoint --resume"
    run = surefit(*command.split(), "--epochs", "4", "--out", "resumed.keras")
    assert run["history"]["loss"] == near(expected["checkpoint"]["loss"])
    assert_predicts(expected["checkpoint"]["predictions"], "resumed.keras", "text_new.csv")
    # The checkpoints that follow it resume too.
    longer = surefit(*command.split(), "--epochs", "5")
    assert longer["history"]["loss"][:4] == run["history"]["loss"]


@needs_command
def test_a_bert_folder_predicts(expected):
    assert_predicts(expected["bert_folder"]["predictions"], "bert", "bert_texts.csv")


@needs_command
def test_a_profile_is_compared(expected):
    slower = json.loads(Path("run/profile.json").read_text())
    slower["wall_seconds"] += 2
    slower["seconds"]["input"] += 2
    Path("slower.json").write_text(json.dumps(slower))
    result = surefit("compare", "run", "slower.json")
    assert result["seconds"] == near(expected["profile"]["seconds"])
    assert result["causes"][0]["id"] == expected["profile"]["cause"]


@needs_command
def test_a_snapshot_is_diagnosed(expected):
    surefit("doctor", "--from", "doctor.json")
    facts = json.loads(Path("doctor.json").read_text())
    facts.update(gpus=[{"name": "GTX 1060"}], gpu_count=1)
    Path("with_card.json").write_text(json.dumps(facts))
    findings = surefit("doctor", "--from", "with_card.json", status=1)["findings"]
    assert findings[0]["id"] == expected["doctor"]["cause_with_a_card"]


@needs_command
def test_the_backends_files_train_on_in_the_command(expected):
    rows = expected["backend_model"]["predictions"]
    assert_predicts(rows, "backend.keras", "backend.npz")
    assert_predicts(rows, "backend.json", "backend.npz", "--weights", "backend.weights.h5")
    # An epoch is one batch, so its order does not matter, and later losses depend on Adam's state.
    run = surefit(*"train backend.keras --data backend.npz --epochs 3 --batch-size 24".split())
    assert run["history"]["loss"] == near(expected["backend_model"]["loss"])


def import_keras():
    os.environ["KERAS_BACKEND"] = "surefit"
    pytest.importorskip("keras_surefit")
    return pytest.importorskip("keras")


def test_the_backends_model_trains_on_in_keras(expected):
    model, data = import_keras().saving.load_model("backend.keras"), np.load("backend.npz")
    results = expected["backend_model_in_keras"]
    predictions = model.predict(data["x_train"][:4], verbose=0)
    assert predictions.tolist() == [near(row) for row in results["predictions"]]
    history = model.fit(data["x_train"], data["y_train"], epochs=3, batch_size=24, verbose=0)
    assert history.history["loss"] == near(results["loss"])


@needs_command
@pytest.mark.skipif(not SHARED_CHECK.exists(), reason="../shared/stored-6bfc75c is absent")
def test_the_check_that_is_kept_beside_the_project():
    import_keras()
    # A build in the source tree has no installed hook, so the backend is imported first.
    start = "import keras_surefit, runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", start, SHARED_CHECK, "--keras"],
        env={**os.environ, "SUREFIT": str(COMMAND), "PYTHONPATH": str(ROOT / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
