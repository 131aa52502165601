"""Every batch of an iterator or a PyDataset is used once, and none is lost."""

import itertools
import os
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_keras_training import (  # noqa: F401
    BATCHES,
    IN_ORDER,
    START,
    X,
    Y,
    assert_weights,
    callbacks,
    descend,
    keras,
    layers,
    linear,
    on_the_cpu,
    pytestmark,
)

ROWS = [(X[i : i + 1], Y[i : i + 1]) for i in range(22)]
QUIETLY = {"shuffle": False, "verbose": 0}
ITERATORS = {
    "generator": lambda batches: (batch for batch in batches),
    "zip": lambda batches: zip(*zip(*batches, strict=True), strict=True),
}


def loss_of(batches, w):
    return np.mean(np.concatenate([(x @ w - y) ** 2 for x, y in batches]))


@pytest.mark.parametrize("kind", ITERATORS)
@pytest.mark.parametrize("steps", [None, 3])
def test_training_stops_when_its_iterator_is_used_up(kind, steps):
    model = linear()
    with pytest.warns(UserWarning, match="training data ran out"):
        fitted = model.fit(ITERATORS[kind](BATCHES), epochs=5, steps_per_epoch=steps, **QUIETLY)
    assert_weights(model, descend(BATCHES)[0][-1])
    assert fitted.epoch == ([0, 1] if steps else [0])
    assert [finding.id for finding in fitted.findings] == ["data-ran-out"]


def test_training_stops_when_its_validation_is_used_up():
    model = linear()
    with pytest.warns(UserWarning, match="validation data ran out"):
        history = model.fit(X, Y, epochs=5, validation_data=iter(BATCHES), **IN_ORDER).history
    path = descend(BATCHES * 2)[0]
    assert_weights(model, path[-1])
    assert_allclose(history["val_loss"], [loss_of(BATCHES, path[5])], rtol=1e-5)


def test_an_endless_validation_goes_on_where_it_was():
    history = (
        linear()
        .fit(X, Y, epochs=3, validation_data=itertools.cycle(ROWS), validation_steps=5, **IN_ORDER)
        .history
    )
    path = descend(BATCHES * 3)[0]
    expected = [loss_of(ROWS[5 * i : 5 * i + 5], path[6 * i + 5]) for i in range(3)]
    assert_allclose(history["val_loss"], expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["fit", "evaluate", "predict"])
def test_an_empty_iterator_is_an_error(method):
    with pytest.raises(ValueError, match="no batches"):
        getattr(linear(), method)(iter([]), verbose=0)


def test_single_steps_take_single_batches():
    model, batches = linear(), (batch for batch in ROWS)
    assert_allclose(model.evaluate(batches, steps=1, verbose=0), loss_of(ROWS[:1], START), 1e-5)
    assert_allclose(model.predict(batches, steps=1, verbose=0), X[1:2] @ START, 1e-5)
    model.fit(batches, steps_per_epoch=1, **QUIETLY)
    assert next(batches) is not None
    assert len(list(batches)) == 18


@pytest.mark.parametrize("group", [1, 2])
def test_nothing_is_read_ahead_of_a_callback_that_may_stop(group):
    class Stop(callbacks.Callback):
        def on_train_batch_end(self, step, logs):
            time.sleep(0.005)
            self.model.stop_training = step == 3

    batches = iter(ROWS)
    linear(steps_per_execution=group).fit(batches, callbacks=[Stop()], **QUIETLY)
    assert len(list(batches)) == 18


@pytest.mark.parametrize("kind", ITERATORS)
def test_what_was_read_ahead_of_an_error_goes_to_the_next_call(kind):
    def fail(step, logs):
        time.sleep(0.01)
        if step == 2:
            raise KeyboardInterrupt

    many = ROWS * 10  # More than the engine reads ahead.
    model, batches = linear(), ITERATORS[kind](many)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            model.fit(batches, callbacks=[callbacks.LambdaCallback(on_batch_end=fail)], **QUIETLY)
    assert_weights(model, descend(many[:6])[0][-1])
    assert_allclose(
        linear().predict(batches, verbose=0), np.tile(X, (10, 1))[6:] @ START, atol=1e-5
    )


def test_an_iterator_that_starts_anew_serves_every_epoch():
    class Restarting:
        def __iter__(self):
            self.rest = iter(BATCHES)
            return self

        def __next__(self):
            return next(self.rest)

    model = linear()
    model.fit(Restarting(), epochs=3, steps_per_epoch=6, **QUIETLY)
    assert_weights(model, descend(BATCHES * 3)[0][-1])


def test_an_iterable_around_one_generator_loses_nothing_to_a_look():
    class Stream:
        rest = iter(BATCHES)

        def __iter__(self):
            yield from self.rest

    model = linear()
    model.fit(Stream(), **QUIETLY)
    assert_weights(model, descend(BATCHES)[0][-1])


class Batches(keras.utils.PyDataset):
    def __init__(self, make, **options):
        super().__init__(**options)
        self.make, self.rng = make, np.random.default_rng(0)

    def __len__(self):
        return len(BATCHES)

    def __getitem__(self, index):
        return self.make(self, index)


WORKERS = [{}, {"workers": 2}, {"workers": 2, "use_multiprocessing": True}]


@pytest.mark.parametrize("workers", WORKERS, ids=str)
@pytest.mark.parametrize("method", ["fit", "evaluate", "predict"])
def test_stop_iteration_from_a_dataset_is_an_error(method, workers):
    data = Batches(lambda _, i: next(iter(BATCHES[i : i + (i != 4)])), **workers)
    with pytest.raises(RuntimeError, match=r"__getitem__\(4\) raised StopIteration"):
        getattr(linear(), method)(data, verbose=0)


def test_worker_processes_do_not_share_a_datasets_state():
    def make(dataset, index):
        dataset.index = index
        time.sleep(0.01)
        return BATCHES[index][0], BATCHES[dataset.index][1]

    model = linear()
    model.fit(Batches(make, workers=3, use_multiprocessing=True), epochs=2, **QUIETLY)
    assert_weights(model, descend(BATCHES * 2)[0][-1])


def test_worker_processes_draw_fresh_numbers_that_a_seed_repeats():
    def drawn(workers):
        keras.utils.set_random_seed(1)
        data = Batches(
            lambda dataset, _: (np.array([[np.random.rand(), dataset.rng.random()]]),),
            workers=workers,
            use_multiprocessing=True,
        )
        model = keras.Sequential([keras.Input((2,)), layers.Identity()])
        return np.concatenate([model.predict(data, verbose=0) for _ in range(2)])

    assert len(np.unique(drawn(2))) == 24
    assert drawn(2).tolist() == drawn(3).tolist()


def test_a_worker_process_that_dies_is_an_error():
    data = Batches(lambda _, i: BATCHES[i] if i < 3 else os._exit(7), **WORKERS[2])
    with pytest.raises(RuntimeError, match="ended with status 7 while it made batch 3"):
        linear().fit(data, **QUIETLY)
