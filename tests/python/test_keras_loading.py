"""A model that was loaded computes and trains as the one that was saved."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_data import X, classifier, table  # noqa: F401
from test_keras_training import keras, layers, on_the_cpu, pytestmark, surefit  # noqa: F401

STORED = Path(__file__).parents[1] / "formats" / "files" / "keras"
SCALED = (X - X.mean(0)) / X.std(0)
schedules = keras.optimizers.schedules


def through_a_file(model, folder):
    model.save(folder / "m.keras")
    return keras.saving.load_model(folder / "m.keras")


def through_a_folder(model, folder):
    model.save(folder / "m", zipped=False)
    return keras.saving.load_model(folder / "m")


def through_a_pickle(model, _):
    return pickle.loads(pickle.dumps(model))


def through_a_stream(model, _):
    class Pipe(io.RawIOBase):
        def write(self, data):
            return written.write(data)

    written = io.BytesIO()
    keras.src.saving.saving_lib.save_model(model, Pipe())
    return keras.src.saving.saving_lib.load_model(written)


def through_weights(model, folder):
    model.save(folder / "w.keras")
    other = classifier()
    other.build((None, 2))
    other.load_weights(folder / "w.keras")
    return other


@pytest.fixture
def trained(table):  # noqa: F811
    model = classifier()
    model.fit(surefit.data.open_train(table, standardize=True), verbose=0)
    return model


def assert_reads_as_trained(path, model, folder):
    inputs = surefit.data.open_inputs(folder / "train.csv", surefit.data.Encoding.load(path))
    found = keras.saving.load_model(path).predict(inputs, verbose=0)
    assert_allclose(found, model.predict(SCALED, verbose=0), rtol=1e-4)


@pytest.mark.parametrize(
    "reload",
    [through_a_file, through_a_folder, through_a_pickle, through_a_stream, through_weights],
)
def test_the_encoding_stays_with_a_model(reload, trained, tmp_path):
    loaded = reload(trained, tmp_path)
    loaded.save(tmp_path / "again.keras")
    assert_reads_as_trained(tmp_path / "again.keras", trained, tmp_path)
    for run in loaded.predict, loaded.evaluate:
        with pytest.raises(ValueError, match="normalisation"):
            run(surefit.data.open_train(tmp_path))


def test_a_checkpoint_has_the_encoding(table):  # noqa: F811
    model, path = classifier(), table / "best.keras"
    data = surefit.data.open_train(table, standardize=True)
    model.fit(data, verbose=0, callbacks=[keras.callbacks.ModelCheckpoint(path)])
    assert_reads_as_trained(path, model, table)


def test_training_on_other_data_replaces_the_encoding_with_a_warning(trained, tmp_path):
    loaded, raw = through_a_file(trained, tmp_path), surefit.data.open_train(tmp_path)
    with pytest.warns(RuntimeWarning, match="normalisation.*encoding-replaced"):
        loaded.fit(raw, verbose=0)
    found = through_a_file(loaded, tmp_path).predict(raw, verbose=0)
    assert_allclose(found, loaded.predict(X, verbose=0), rtol=1e-5)


def test_a_folder_does_not_keep_the_encoding_of_the_model_before(trained, tmp_path):
    through_a_folder(trained, tmp_path)
    other = classifier()
    other.build((None, 2))
    found = through_a_folder(other, tmp_path).predict(surefit.data.open_train(tmp_path), verbose=0)
    assert_allclose(found, other.predict(X, verbose=0), rtol=1e-5)


@keras.saving.register_keras_serializable("loading")
class WithoutBuild(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.dense = layers.Dense(1)

    def call(self, x):
        return self.dense(x)


@pytest.mark.parametrize("first_use", ["fit", "predict", "train_on_batch"])
def test_a_model_that_its_first_step_built_loads_with_its_weights(first_use, tmp_path):
    model = WithoutBuild()
    model.compile("sgd", "mse")
    getattr(model, first_use)(*([X] if first_use == "predict" else [X, np.sin(X.sum(1))]))
    assert_allclose(through_a_file(model, tmp_path)(X), model(X), atol=1e-6)


def decaying(exclude, wrap=lambda optimizer: optimizer):
    """No gradient is other than 0, so a step only halves the weights that decay."""
    model = keras.Sequential([keras.Input((2,)), layers.Dense(2), layers.Dense(1)])
    model.set_weights([np.ones(weight.shape) for weight in model.weights])
    optimizer = wrap(keras.optimizers.SGD(1.0, weight_decay=0.5))
    optimizer.exclude_from_weight_decay(**exclude(model))
    model.compile(optimizer, "mse", loss_weights=[0.0])
    return model


@pytest.mark.parametrize("wrap", [lambda x: x, keras.optimizers.LossScaleOptimizer])
@pytest.mark.parametrize(
    ("exclude", "expected"),
    [
        (lambda model: {"var_names": ["bias", "gamma"]}, [0.5, 1, 0.5, 1]),
        (lambda model: {"var_names": ["^k.*l$"]}, [1, 0.5, 1, 0.5]),
        (lambda model: {"var_list": model.weights[2:3], "var_names": ["bi"]}, [0.5, 1, 1, 1]),
    ],
)
def test_weights_stay_excluded_from_decay(exclude, expected, wrap, tmp_path):
    loaded = through_a_file(through_a_pickle(decaying(exclude, wrap), tmp_path), tmp_path)
    loaded.train_on_batch(X, X[:, :1])
    assert [weight.mean() for weight in loaded.get_weights()] == expected


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"version": 2}, "newer Surefit"),
        ({"version": 1}, "excluded_weights"),
        ({"version": 1, "excluded_weights": [-1], "excluded_names": []}, "no weight -1"),
        ({"version": 1, "excluded_weights": [], "excluded_names": "bias"}, "list of names"),
    ],
)
def test_damaged_exclusions_are_refused(saved, message, tmp_path):
    decaying(lambda model: {}).save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras", "a") as archive:
        archive.writestr("surefit/weight_decay.json", json.dumps(saved))
    with pytest.raises(surefit.InputError, match=message):
        keras.saving.load_model(tmp_path / "m.keras")


def test_a_stored_model_whose_layer_is_in_a_nested_model_too():
    saved = np.load(STORED / "shared_across_models.npz")
    model = keras.saving.load_model(STORED / "shared_across_models.keras")
    assert_allclose(model.predict(saved["x_train"], verbose=0), saved["predictions"], atol=1e-5)


@pytest.mark.parametrize("nest", ["functional", "sequential"])
def test_a_layer_that_is_called_inside_and_outside_a_nested_model(nest, tmp_path):
    shared, start, x = layers.Dense(2, "tanh"), keras.Input((2,)), keras.Input((2,))
    inner = (
        keras.Model(start, shared(layers.Dense(2)(shared(start))))
        if nest == "functional"
        else keras.Sequential([layers.Dense(2), shared])
    )
    first = shared(x)
    last = shared(shared(inner(first)))
    model = keras.Model(x, {"first": first, "last": last, "inner": inner(last)})
    found, expected = through_a_file(model, tmp_path)(X), model(X)
    for name in expected:
        assert_allclose(found[name], expected[name], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "options", "rate"),
    [
        (schedules.ExponentialDecay, (0.1, 10, 0.5), lambda step: 0.1 * 0.5 ** (step / 10)),
        (schedules.PolynomialDecay, (0.1, 10, 0.0), lambda step: 0.1 * (1 - step / 10)),
        (schedules.PiecewiseConstantDecay, ([5], [0.1, 0.2]), lambda step: 0.1 + 0.1 * (step > 5)),
    ],
)
def test_a_schedule_obeys_the_warm_up_in_its_name(kind, options, rate, tmp_path):
    expected = [rate(4) * step / 4 if step < 4 else rate(step) for step in range(8)]
    schedule = kind(*options, name=f"{kind.__name__}_surefit_v1_warmup_4")
    assert_allclose([float(schedule(step)) for step in range(8)], expected, rtol=1e-5)

    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, None, False, "zeros")])
    model.compile(keras.optimizers.SGD(schedule), "mae")  # The gradient is -1 at every step.
    loaded = through_a_file(model, tmp_path)
    loaded.fit(np.ones((8, 1)), np.full((8, 1), 9.0), batch_size=1, verbose=0)
    assert_allclose(loaded.get_weights()[0], [[sum(expected)]], rtol=1e-5)
