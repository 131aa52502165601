"""Models that the command saves give the same answers in Keras, from bare arrays."""

import json
import subprocess

import numpy as np
import pytest
from guard_scripts import COMMAND, keras, layers


def command(folder, *arguments):
    if not COMMAND.exists():
        pytest.skip("the command is not built")
    done = subprocess.run(
        [COMMAND, *arguments, "--json", "--device=cpu"], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_keras_reaches_the_score_of_the_command(tmp_path, own, classes):
    x = np.random.default_rng(0).normal([1000, 5], [100, 0.1], (200, 2)).astype("float32")
    y = (x[:, 0] > 1000) * 1 if classes else 300 * x[:, 0] + 1e5 * x[:, 1] + 0.5
    np.savetxt(tmp_path / "rows.csv", np.c_[x, y], "%.9g", ",", header="a,b,y", comments="")
    inputs = keras.Input((2,))
    last = layers.Dense(2, "softmax") if classes else layers.Dense(1)
    keras.Model(inputs, last(layers.Dense(16, "relu")(inputs))).save(tmp_path / "own.keras")
    given = ["own.keras", "--standardize", "--learning-rate=0.02"] if own else []
    command(
        tmp_path, "train", *given, "--data=rows.csv", "--epochs=20", "--seed=1", "--out=m.keras"
    )
    score = command(tmp_path, "evaluate", "m.keras", "--data=rows.csv")["score"]

    outputs = keras.saving.load_model(tmp_path / "m.keras").predict(x, verbose=0)
    if classes:
        assert score["accuracy"] == pytest.approx((outputs.argmax(1) == y).mean())
    else:
        assert score["mae"] == pytest.approx(np.abs(outputs[:, 0] - y).mean(), rel=1e-3, abs=0.5)
    assert score["accuracy" if classes else "r2"] > 0.9
