"""The loop's guards, as Keras's users meet them. tests/guards has each guard's own cases."""

import os
import pickle
import warnings

import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
surefit = pytest.importorskip("surefit")
layers, ops = keras.layers, keras.ops

X = np.random.default_rng(0).uniform(-1, 1, (128, 4)).astype("float32")
CLASSES = X[:, :3].argmax(1)
AMOUNTS = X[:, 0] + X[:, 1] / 2
SPARSE = "sparse_categorical_crossentropy"


def net(loss, *stack, optimizer="sgd"):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((4,)), *stack])
    model.compile(optimizer, loss)
    return model


def batches(x, y):
    return ((x[i : i + 16], y[i : i + 16]) for i in range(0, len(x), 16))


def ids(model, *data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        findings = model.fit(*data, verbose=0, **options).findings
    for finding in findings:
        warned = any(f"[{finding.id}]" in str(warning.message) for warning in caught)
        assert warned == (finding.severity == "warning")
    return [finding.id for finding in findings]


def stop(model, *data, kind=surefit.TrainingError, **options):
    with warnings.catch_warnings(), pytest.raises(kind) as caught:
        warnings.simplefilter("ignore")
        model.fit(*data, verbose=0, **options)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    return caught.value


def test_the_graph_is_judged():
    logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    assert ids(net(logits, layers.Dense(3, "softmax")), X, CLASSES) == ["double-softmax"]
    attention = [layers.Reshape((1, 4)), layers.Lambda(lambda x: [x, x]), layers.Attention()]
    assert ids(net(logits, *attention, layers.Flatten(), layers.Dense(3)), X, CLASSES) == []

    def flat(y, p):
        return ops.mean(ops.square(ops.reshape(y, (-1,)) - p))

    assert ids(net(flat, layers.Dense(1)), X, AMOUNTS) == ["loss-mismatch"]
    rounded = net("mse", layers.Dense(2), layers.Lambda(ops.round), layers.Dense(1))
    assert ids(rounded, X, AMOUNTS) == ["no-gradient"]
    assert ids(net("mse", layers.Dense(1, dtype="float64")), X, AMOUNTS) == ["slow-dtype"]
    assert ids(net("mse", layers.Dense(1)), X.astype("float64"), AMOUNTS) == []


def test_data_is_judged_in_arrays_and_in_generators():
    def binary():
        return net("binary_crossentropy", layers.Dense(1, "sigmoid"))

    rare = (np.arange(128) % 20 == 0).astype("int32")
    assert ids(binary(), batches(X, rare)) == ["class-imbalance"]
    assert ids(binary(), X, rare, class_weight={0: 1, 1: 19}) == []
    assert ids(binary(), X, CLASSES) == ["loss-mismatch"]
    assert ids(binary(), X, X[:, 0] > 0, validation_split=0.3) == []
    ordered = np.sort(X[:, 0]) > 0
    assert ids(binary(), X, ordered, validation_split=0.3) == ["skewed-validation-split"]
    assert ids(binary(), batches(X * 255, ordered)) == ["unscaled-input"]
    assert ids(net("binary_crossentropy", layers.Dense(4, "sigmoid")), abs(X), abs(X)) == []


def test_overfitting_is_no_warning():
    model = net("mse", layers.Dense(1, kernel_initializer="zeros"))
    found = ids(model, X, AMOUNTS, epochs=80, validation_data=(X, 0.4 * AMOUNTS))
    assert found == ["overfitting"]


def test_a_label_out_of_range_is_named():
    labels = np.where(np.arange(128) == 100, 3, CLASSES)
    for data, options, place in [
        ((X, labels), {}, "row 100 is 3"),
        ((X, CLASSES), {"validation_data": (X, labels)}, "row 100 is 3"),
        ((batches(X, labels),), {}, "step 7 of epoch 1"),
    ]:
        model = net(SPARSE, layers.Dense(3, "softmax"))
        error = stop(model, *data, kind=surefit.InputError, **options)
        assert place in str(error)
        assert error.findings[-1].id == "label-out-of-range"


def test_a_generators_bad_batch_is_found_again():
    model = net("mse", layers.Dense(1, name="head"))
    error = stop(model, batches(np.where(np.arange(128)[:, None] == 83, np.nan, X), AMOUNTS))
    assert "at step 6" in str(error)
    assert 'Dense "head"' in str(error)
    assert int(model.optimizer.iterations) == 5
    found = pickle.loads(pickle.dumps(error)).findings
    assert [finding.id for finding in found] == ["non-finite-input", "non-finite"]
    assert "row 83" in found[0].message


def test_the_cause_is_named():
    model = net("mse", layers.Dense(4, "relu"), layers.Lambda(ops.log, name="logs"))
    assert 'Lambda "logs", with log(0)' in str(stop(model, X, X))
    jump = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 if epoch < 2 else 1e30)
    error = stop(net("mse", layers.Dense(1)), X, AMOUNTS, epochs=4, callbacks=[jump])
    assert "epoch 3, at step 2" in str(error)
    assert "learning rate of 1e+30" in str(error)


def test_the_overflows_of_loss_scaling_are_expected():
    scaled = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**24)
    model = net("mse", layers.Dense(1, dtype="mixed_float16"), optimizer=scaled)
    assert ids(model, X, AMOUNTS, epochs=4) == []
    assert float(scaled.dynamic_scale) < 2.0**24


def test_an_eager_step_gets_the_guards_of_the_data():
    def eager():
        model = net(SPARSE, layers.Dense(3, "softmax"))
        model.run_eagerly = True
        return model

    assert ids(eager(), X, CLASSES, validation_split=0.25) == []
    assert ids(eager(), X, np.sort(CLASSES), validation_split=0.25) == ["skewed-validation-split"]
    assert ids(eager(), X, CLASSES, validation_data=(X, CLASSES)) == ["shared-rows"]
    assert ids(eager(), X, CLASSES, validation_data=batches(X * 255, CLASSES)) == ["scale-mismatch"]


def test_later_data_is_judged_once_in_any_form(tmp_path):
    model = net(SPARSE, layers.Dense(3, "softmax"))
    ids(model, X, CLASSES)
    model.save(tmp_path / "model.keras")
    for data in X * 255, batches(X * 255, CLASSES), surefit.data.from_arrays(X * 255):
        loaded = keras.saving.load_model(tmp_path / "model.keras")
        with pytest.warns(RuntimeWarning, match="scale-mismatch") as caught:
            loaded.predict(data, verbose=0)
            loaded.predict(X * 255, verbose=0)
        assert len(caught) == 1
    ids(model, X, CLASSES, disabled_checks=["scale-mismatch"])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(X * 255, verbose=0)


def test_a_warm_up_is_not_a_learning_rate_of_zero():
    def under(rate):
        schedule = keras.callbacks.LearningRateScheduler(rate)
        model = net("mse", layers.Dense(1))
        return ids(model, X, AMOUNTS, batch_size=2, epochs=4, callbacks=[schedule])

    assert under(lambda epoch: 0.05 * (epoch > 1)) == []
    assert under(lambda epoch: 0.0) == ["not-learning"]


def test_metrics_on_logits_need_to_be_told_so():
    def on_logits(metric):
        model = net(None, layers.Dense(1))
        model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True), metrics=[metric])
        return ids(model, X, AMOUNTS > 0)

    for metric in "accuracy", "precision", "auc":
        assert on_logits(metric) == ["metric-mismatch"]
    told = keras.metrics.BinaryAccuracy(threshold=0), keras.metrics.Precision(0.0)
    for metric in *told, keras.metrics.AUC(from_logits=True):
        assert on_logits(metric) == []
