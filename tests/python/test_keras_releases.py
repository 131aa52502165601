"""Files of other releases of Keras, made by tests/formats/make_release_models.py."""

import inspect
import json
import runpy
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_keras_training import keras, layers, on_the_cpu  # noqa: F401

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "tests/formats/files/releases").glob("*.keras"))
COMMAND = ROOT / "build" / "surefit"
serialization = keras.src.saving.serialization_lib

pytestmark = pytest.mark.filterwarnings("error:Skipping variable loading")


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_model_predicts_and_trains_on_as_in_its_release(path, tmp_path):
    keras.saving.load_model(path).save(tmp_path / "again.keras")
    model, stored = (
        keras.saving.load_model(tmp_path / "again.keras"),
        np.load(path.with_suffix(".npz")),
    )
    x, y = stored["x_train"], stored["y_train"]
    assert_allclose(model.predict(x, verbose=0), stored["predictions"], atol=1e-5)
    assert_allclose(model.fit(x, y, epochs=3, verbose=0).history["loss"], stored["losses"], 1e-4)


def branches(*names):
    model = runpy.run_path(ROOT / "tests/formats/make_release_models.py")["branches"](*names)[0]
    model.optimizer.build(model.trainable_weights)
    return model


def bare_weights(archive, folder):
    with zipfile.ZipFile(archive) as members:
        return members.extract("model.weights.h5", folder)


BRANCHES = [path for path in FILES if path.stem.startswith("branches")]


@pytest.mark.parametrize("path", BRANCHES, ids=lambda path: path.stem)
def test_weights_go_to_their_layers_in_any_releases_order(path, tmp_path):
    stored, bare = np.load(path.with_suffix(".npz")), bare_weights(path, tmp_path)
    x, y = stored["x_train"], stored["y_train"]
    cases = [(branches(), path), (branches(), bare), (branches("left", "right"), path)]
    for model, file in cases + [(keras.saving.load_model(other), bare) for other in BRANCHES]:
        before = model.layers, model.weights, model.optimizer.variables
        model.load_weights(file)
        after = model.layers, model.weights, model.optimizer.variables
        assert [list(map(id, part)) for part in after] == [list(map(id, part)) for part in before]
        assert_allclose(model.predict(x, verbose=0), stored["predictions"], atol=1e-5)
        losses = model.fit(x, y, epochs=3, verbose=0).history["loss"]
        assert_allclose(losses, stored["losses"], 1e-4)


@pytest.mark.parametrize("name", ["m.weights.h5", "m.weights.json"])
def test_weights_whose_order_nothing_shows_are_refused(name, tmp_path):
    saved, again, x = branches("left", "right"), branches("left", "right"), np.ones((1, 3, 2))
    saved.save_weights(tmp_path / name, max_shard_size=2e-7 if name.endswith("json") else None)
    with pytest.raises(ValueError, match=r"layers/dense/vars/0 .* order the layers .* the names"):
        branches("one", "other").load_weights(tmp_path / name)
    again.load_weights(tmp_path / name)
    assert_allclose(again(x), saved(x))


def test_keras_alone_still_swaps_such_weights(monkeypatch, tmp_path):
    saving = keras.src.saving.saving_lib
    monkeypatch.setattr(saving, "_load_state", inspect.unwrap(saving._load_state))
    release = "3.16.0" if keras.__version__.startswith("3.15.") else "3.6.0"
    path, model = FILES[0].with_stem(f"branches-{release}"), branches()
    model.load_weights(bare_weights(path, tmp_path), objects_to_skip=[model.optimizer])
    stored = np.load(path.with_suffix(".npz"))
    assert not np.allclose(model(stored["x_train"]), stored["predictions"], atol=1e-3)


def test_keras_still_refuses_a_class_that_is_named_by_its_source_file():
    arguments = "Zeros", "Zeros", "keras.src.initializers.constant_initializers", "class", {}
    assert serialization._retrieve_class_or_fn(*arguments) is keras.initializers.Zeros
    with pytest.raises(ValueError, match="not a KerasSaveable"):
        inspect.unwrap(serialization._retrieve_class_or_fn)(*arguments)


@pytest.mark.parametrize("name", ["get_file", "path_to_string"])
def test_an_old_name_reaches_no_function_that_keras_refuses(name):
    config = {"module": "keras.src.utils.file_utils", "class_name": "function", "config": name}
    with pytest.raises(ValueError, match=name):
        keras.saving.deserialize_keras_object(config)


def test_a_sequential_loads_without_a_build_config(tmp_path):
    inner = keras.Sequential([keras.Input((2,)), layers.Dense(2)])
    model, x = keras.Sequential([keras.Input((3,)), layers.Dense(2), inner]), np.eye(3)
    model.save(tmp_path / "full.keras")

    def strip(members):
        return {key: value for key, value in members.items() if key != "build_config"}

    with (
        zipfile.ZipFile(tmp_path / "full.keras") as full,
        zipfile.ZipFile(tmp_path / "m.keras", "w") as bare,
    ):
        config = json.loads(full.read("config.json"), object_hook=strip)
        bare.writestr("config.json", json.dumps(config))
        bare.writestr("model.weights.h5", full.read("model.weights.h5"))
    assert_allclose(keras.saving.load_model(tmp_path / "m.keras")(x), model(x))


@pytest.mark.skipif(not COMMAND.exists(), reason="build/surefit has not been built")
def test_what_the_command_saves_needs_no_patch(tmp_path, monkeypatch):
    if scope := getattr(serialization, "DeferredBuildScope", None):
        monkeypatch.setattr(scope, "defer_build", inspect.unwrap(scope.defer_build))
    source, out = ROOT / "tests/formats/files/keras/nested", tmp_path / "m.keras"
    data, predictions = source.with_suffix(".npz"), tmp_path / "p.npy"
    x = np.load(data)["x_train"]
    np.savez(tmp_path / "data.npz", x_train=x, y_train=np.load(data)["y_train"])
    np.save(tmp_path / "x.npy", x)
    for arguments in (
        ["train", source.with_suffix(".keras"), "--data", tmp_path / "data.npz", "--out", out],
        ["predict", out, "--data", tmp_path / "x.npy", "--out", predictions],
    ):
        subprocess.run([COMMAND, *arguments, "--device", "cpu"], check=True, timeout=60)
    assert_allclose(keras.saving.load_model(out)(x), np.load(predictions), atol=1e-5)
