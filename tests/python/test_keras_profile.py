"""Profiles of runs with planted causes, each far larger than the work or the machine's noise."""

import json
import subprocess
import time
import warnings
from pathlib import Path

import pytest
from test_keras_training import BATCHES, X, Y, keras, linear, on_the_cpu, pytestmark  # noqa: F401

COMMAND = Path(__file__).parents[2] / "build" / "surefit"


def batches(pause=0.0, count=20):
    for _ in range(count):
        time.sleep(pause)
        yield BATCHES[0]


def slow_callback():
    return keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: time.sleep(0.06))


def fit(data, **options):
    """The messages of the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        linear().fit(data, shuffle=False, verbose=0, **options)
    return [str(warning.message) for warning in caught]


def test_a_profile_is_printed_on_request(capsys):
    linear().fit(X, Y, verbose=0)
    assert capsys.readouterr().out == ""
    linear().fit(X, Y, epochs=2, batch_size=len(X), verbose=0, profile=True)
    out = capsys.readouterr().out
    assert "Profile: 2 steps" in out and "Dense" in out and "Verdict [" in out


def test_validation_is_not_a_callback(capsys):
    fit(batches(), validation_data=batches(0.05), profile=True)
    out = capsys.readouterr().out
    assert "Profile: 20 steps" in out and "[validation-bound]" in out


def test_a_slow_generator_is_reported_unasked_and_once():
    said = fit(batches(0.05, count=60))
    assert sum("waited for data" in message for message in said) == 1
    assert not any("waited for data" in message for message in fit(batches(0.05, count=5)))


def test_a_stall_is_reported_while_it_lasts(monkeypatch):
    monkeypatch.setenv("SUREFIT_STALL_SECONDS", "0.2")
    said = []

    def stalls():
        yield from batches()
        deadline = time.monotonic() + 30
        while not any("no batch" in each for each in said) and time.monotonic() < deadline:
            time.sleep(0.01)
        said.append("went on")
        yield from batches()

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_, **__: said.append(str(message))
        linear().fit(stalls(), shuffle=False, verbose=0)
    assert any("no batch" in each for each in said[: said.index("went on")])


@pytest.mark.skipif(not COMMAND.exists(), reason="the command is not built")
@pytest.mark.parametrize(("cause", "verdict"), [("input", "input"), ("callbacks", "callback")])
def test_compare_finds_a_planted_cause(tmp_path, cause, verdict):
    quick, slow = tmp_path / "quick", tmp_path / "slow"
    fit(batches(), run_dir=quick)
    if cause == "input":
        fit(batches(0.06), run_dir=slow)
    else:
        fit(batches(), callbacks=[slow_callback()], run_dir=slow)
    saved = json.loads((slow / "profile.json").read_text())
    assert saved["verdict"]["id"] == f"{verdict}-bound"
    assert sum(saved["seconds"].values()) == pytest.approx(saved["wall_seconds"])
    assert not (slow / "timeline.json").exists()

    result = json.loads(subprocess.check_output([COMMAND, "compare", quick, slow, "--json"]))
    assert result["slower"] == str(slow)
    assert result["causes"][0]["id"] == cause
    assert result["differences"] == []
