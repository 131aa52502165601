"""`surefit.data`, alone and under Keras, against the same rows as NumPy arrays."""

import os
import signal
import threading
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_keras_training import keras, on_the_cpu, pytestmark, surefit  # noqa: F401

Y = np.repeat(np.arange(3, dtype="int32"), 20)
X = (np.random.default_rng(0).integers(0, 8, (60, 2)) / 4 + Y[:, None]).astype("float32")

SPLIT_CHECKS = ["skewed-validation-split", "shared-rows"]  # The test set is one class of X.


@pytest.fixture
def table(tmp_path):
    rows = [f"{a},{b},c{label}\n" for (a, b), label in zip(X, Y, strict=True)]
    (tmp_path / "train.csv").write_text("a,b,label\n" + "".join(rows))
    (tmp_path / "test.csv").write_text("a,b,label\n" + "".join(rows[40:]))
    return tmp_path


def classifier(**options):
    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.layers.Dense(4, "tanh"), keras.layers.Dense(3, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def assert_same_weights(model, expected):
    for got, wanted in zip(model.get_weights(), expected.get_weights(), strict=True):
        assert_allclose(got, wanted, rtol=1e-5, atol=1e-7)


def test_iteration_gives_numpy_batches_in_a_new_order_each_time(table):
    train, validation, test = surefit.data.open_splits(table)
    assert (train.size, validation, test.size, train.input_shape) == (60, None, 20, (2,))
    assert train.class_names == ["c0", "c1", "c2"]
    x, y = map(np.concatenate, zip(*train, strict=True))
    assert_array_equal(x, X, strict=True)
    assert_array_equal(y, Y, strict=True)

    shuffled = train.shuffle(1).batch(25).map(lambda x, y: y * 2)
    assert [len(y) for y in shuffled.batches()] == [25, 25, 10] and len(shuffled) == 3
    first, second = (np.concatenate(list(shuffled)) for _ in range(2))
    assert sorted(first) == sorted(second) == list(Y * 2) and list(first) != list(second)
    assert_array_equal(np.concatenate(list(shuffled.batches(1))), second)
    assert_array_equal(next(iter(surefit.data.from_arrays(X))), X[:32])


@pytest.mark.parametrize("form", ["resident", "streamed", "mapped", "eager"])
def test_keras_gives_what_it_gives_on_the_same_batches_as_arrays(table, form):
    train, _, test = surefit.data.open_splits(table)
    train = train.shuffle(7).batch(16)
    expected = classifier()
    for epoch in range(2):
        for x, y in train.batches(epoch):
            expected.train_on_batch(x, y)
    if form == "streamed":
        train, test = train.stream(), test.stream()
    elif form == "mapped":
        train, test = (data.map(lambda x, y: (x, y)) for data in (train, test))

    model = classifier(run_eagerly=form == "eager")
    history = model.fit(
        train, epochs=2, validation_data=test, verbose=0, disabled_checks=SPLIT_CHECKS
    ).history
    assert_same_weights(model, expected)
    loss = expected.evaluate(X[40:], Y[40:], verbose=0)[0]
    assert_allclose([history["val_loss"][-1], model.evaluate(test, verbose=0)[0]], loss, rtol=1e-5)
    assert_allclose(model.predict(train, verbose=0), expected.predict(X, verbose=0), rtol=1e-5)


def test_the_arguments_of_fit_mean_what_they_do_for_arrays(table):
    data = surefit.data.open_train(table)
    options = {"batch_size": 8, "epochs": 3, "steps_per_epoch": 4, "class_weight": {1: 3.0}}
    expected = classifier()
    expected.fit(X, Y, verbose=0, **options)
    model = classifier()
    model.fit(data, verbose=0, **options)
    assert_same_weights(model, expected)

    history = model.fit(data, validation_split=0.25, verbose=0).history
    held_out = data.split(0.25)[1]
    assert list(np.bincount(next(iter(held_out))[1])) == [5, 5, 5]
    assert_allclose(history["val_loss"][-1], model.evaluate(held_out, verbose=0)[0], rtol=1e-5)
    with pytest.raises(ValueError, match="its own labels"):
        model.fit(data, Y)


def test_a_split_standardizes_by_the_rows_that_train(table):
    train, _, test = surefit.data.open_splits(table, standardize=True)
    encoding = train.encoding
    kept = train.split(0.25)[0]
    rows = X[[int(kept.origin(i)) - 1 for i in range(kept.size)]]
    scaled = (X[40:] - rows.mean(0)) / rows.std(0)
    model = classifier()
    model.fit(train, validation_split=0.25, verbose=0)
    expected = model.predict(scaled, verbose=0)
    assert_allclose(model.predict(test, verbose=0), expected, rtol=1e-4)
    assert_allclose(next(iter(test))[0], scaled, atol=1e-5)

    path = table / "model.keras"
    model.save(path)
    encoding.save(path)
    loaded = keras.saving.load_model(path)
    for data in test, surefit.data.open_inputs(table, surefit.data.Encoding.load(path)):
        assert_allclose(loaded.predict(data, verbose=0), expected, rtol=1e-4)


def test_an_empty_row_keeps_its_place_and_gets_no_prediction(table):
    train = surefit.data.open_train(table)
    model = classifier()
    model.fit(train, verbose=0)
    (table / "new.csv").write_text("a,b\n1,2\n,\n3,4\n")
    with pytest.warns(RuntimeWarning, match="samples-unreadable"):
        inputs = surefit.data.open_inputs(table / "new.csv", train.encoding)
    assert inputs.unreadable == [1]
    expected = model.predict(np.array([[1.0, 2], [0, 0], [3, 4]]), verbose=0)
    expected[1] = np.nan
    for data in inputs, inputs.map(lambda x: x):
        assert_allclose(model.predict(data, verbose=0), expected, rtol=1e-5)


def test_an_option_that_does_not_apply_is_refused_even_at_its_default(table):
    with pytest.raises(surefit.InputError, match=r"no input is text.* is text_length"):
        surefit.data.open_train(table, text_length=200)


def test_the_encoding_is_saved_with_a_model_that_keras_still_loads(table):
    data = surefit.data.open_train(table, standardize=True)
    model = classifier()
    model.fit(data, verbose=0)
    with pytest.raises(ValueError, match="normalisation"):
        model.predict(surefit.data.open_train(table))

    path = table / "model.keras"
    untrained = keras.models.clone_model(model)
    untrained.set_weights(model.get_weights())
    untrained.save(path)
    with pytest.raises(surefit.InputError, match="holds no Encoding"):
        surefit.data.Encoding.load(path)
    data.encoding.save(path)
    data.encoding.save(path)
    assert zipfile.ZipFile(path).namelist().count("surefit/encoding.json") == 1

    (table / "new.csv").write_text("b,a\n1,2\n")
    inputs = surefit.data.open_inputs(table / "new.csv", surefit.data.Encoding.load(path))
    expected = model.predict((np.array([[2, 1]]) - X.mean(0)) / X.std(0), verbose=0)
    assert_allclose(keras.saving.load_model(path).predict(inputs, verbose=0), expected, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:.*as text")
def test_text_has_a_vocabulary_and_word_vectors(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nfine fine fine film,yes\ndull film,no\n")
    (tmp_path / "glove.txt").write_text("film 3 4\nfine 1 2\n")
    data = surefit.data.open_train(
        tmp_path / "t.csv", text_form="ids", vocabulary_size=6, text_length=3
    )
    assert data.encoding.vocabulary == ["fine", "film", "dull"]
    assert next(iter(data))[0].tolist() == [[2, 2, 3], [4, 3, 0]]
    weight, found = data.encoding.word_vectors(tmp_path / "glove.txt")
    assert (weight.shape, found, weight[2:4].tolist()) == ((6, 2), 2, [[1, 2], [3, 4]])


def test_findings_are_warnings_and_errors_are_exceptions(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b,label\n1,2,x\n3,,y\n5,6,y\n")
    with pytest.raises(surefit.InputError, match=r"t\.csv"):
        surefit.data.open_train(path, on_bad_sample="fail")
    with pytest.warns(RuntimeWarning, match="kipped"):
        data = surefit.data.open_train(path, on_bad_sample="skip")
    with pytest.raises(ZeroDivisionError):
        classifier().fit(data.map(lambda x, y: 1 / 0), verbose=0)
    with pytest.raises(TypeError, match="lable"):
        surefit.data.open_train(path, lable="a")
    with pytest.raises(ValueError, match="fail, skip, fill"):
        surefit.data.open_train(path, on_bad_sample="drop")


def test_ctrl_c_ends_a_wait_for_a_file(tmp_path):
    os.mkfifo(path := tmp_path / "t.csv")
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        surefit.data.open_train(path)
    path.write_text("a,label\n1,x\n")  # Lets the reader end.
