"""`class_weight` is applied or refused, against weighted losses in NumPy's float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_keras_training import (  # noqa: F401
    X,
    callbacks,
    keras,
    layers,
    on_the_cpu,
    pytestmark,
    surefit,
)

LABELS = np.arange(22) % 3
LOSSES = -np.log(np.exp(X) / np.exp(X).sum(1, keepdims=True))[np.arange(22), LABELS]
EXPECTED = np.mean(LOSSES * np.array([1, 5, 0.5])[LABELS])


def classifier(shape=(3,), loss="sparse_categorical_crossentropy"):
    inputs = keras.Input(shape)
    same = layers.Dense(3, "softmax", kernel_initializer="identity", name="kind")
    model = keras.Model(inputs, same(inputs))
    model.compile(keras.optimizers.SGD(1e-12), loss)
    return model


def loss_with(class_weight, model=None, **data):
    data = data or {"x": X, "y": LABELS}
    fitted = (model or classifier()).fit(
        **data, class_weight=class_weight, shuffle=False, verbose=0
    )
    return fitted.history["loss"][0]


class Whole(keras.utils.PyDataset):
    num_batches = 1

    def __getitem__(self, index):
        return X, LABELS


SOURCES = {
    "arrays": lambda: {"x": X, "y": LABELS},
    "generator": lambda: {"x": iter([(X, LABELS)])},
    "dataset": lambda: {"x": Whole()},
    "native": lambda: {"x": surefit.data.from_arrays(X, LABELS)},
    "mapped": lambda: {"x": surefit.data.from_arrays(X, LABELS).map(lambda x, y: (x, y))},
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_data_takes_them_and_refuses_a_key_that_is_no_class(source):
    assert_allclose(loss_with({1: 5, 2: 0.5}, **SOURCES[source]()), EXPECTED, rtol=1e-5)
    with pytest.raises(ValueError, match=r"keys 3, but the model's classes .* 0 to 2"):
        loss_with({1: 1, 2: 5, 3: 0.5}, **SOURCES[source]())


@pytest.mark.parametrize(
    "given",
    [{"1": 5, "2": 0.5}, {np.int64(1): 5, 2.0: 0.5}, {"kind": {1: 5, 2: 0.5}}, [1, 5, 0.5]],
    ids=str,
)
def test_the_ways_to_write_them(given):
    assert_allclose(loss_with(given), EXPECTED, rtol=1e-5)
    assert_allclose(classifier().train_on_batch(X, LABELS, None, given), EXPECTED, rtol=1e-5)


def test_one_hot_labels_and_a_class_number_for_each_step():
    weights = {1: 5, 2: 0.5}
    one_hot = classifier(loss="categorical_crossentropy")
    assert_allclose(loss_with(weights, one_hot, x=X, y=np.eye(3)[LABELS]), EXPECTED, rtol=1e-5)
    steps = {"x": X.reshape(2, 11, 3), "y": LABELS.reshape(2, 11)}
    assert_allclose(loss_with(weights, classifier((11, 3)), **steps), EXPECTED, rtol=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"cat": 2}, "key 'cat', which is no class"), ({7: 2}, "the labels are 0, 1, 2")],
)
def test_keys_that_match_nothing_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        loss_with(given)


@pytest.mark.parametrize("source", ["arrays", "dataset", "native"])
def test_a_callback_may_change_them(source):
    weights = {1: 1}
    change = callbacks.LambdaCallback(on_epoch_end=lambda *_: weights.update({1: 5, 2: 0.5}))
    fitted = classifier().fit(
        **SOURCES[source](), epochs=2, class_weight=weights, callbacks=[change], verbose=0
    )
    assert_allclose(fitted.history["loss"], [LOSSES.mean(), EXPECTED], rtol=1e-5)
