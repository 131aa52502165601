"""What holds of every pipeline: its order, its random numbers, its errors and its threads."""

import collections
import contextlib
import gc
import itertools
import os
import random
import signal
import threading
import time
import traceback
import warnings
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from _checks import raises
from _datasets import Dataset, encoded, listed, new_folder, numbers, photos, pixels, slices


def _batches(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _random_stage(chance, data, rows):
    """The same transformation of a data set of pairs, and of a list."""
    n = chance.choice([1, 2, 3, 7, 70, 300])
    choices = [
        lambda: (data.take(10 * n), rows[: 10 * n]),
        lambda: (data.skip(n), rows[n:]),
        lambda: (data.shard(n, n // 2), rows[n // 2 :: n]),
        lambda: (data.repeat(2), rows * 2),
        lambda: (data.concatenate(data.take(n)), rows + rows[:n]),
        lambda: (data.cache(), rows),
        lambda: (data.cache(new_folder() / "cache"), rows),
        lambda: (data.prefetch(n), rows),
        lambda: (data.batch(n).unbatch(), rows),
        lambda: (data.batch(n, True).unbatch(), rows[: len(rows) // n * n]),
        lambda: (data.map(lambda x: x + n), [[a + n, b + n] for a, b in rows]),
        lambda: (data.filter(lambda x: x[0] % 3 > 0), [x for x in rows if x[0] % 3]),
        lambda: (Dataset.zip(data, data.skip(n)).map(lambda _, y: y), rows[n:]),
        lambda: (data.window(10 * n).flat_map(lambda x: x), rows),
        lambda: (
            data.batch(n).map(lambda x: x[::-1]).unbatch(),
            [x for batch in _batches(rows, n) for x in reversed(batch)],
        ),
    ]
    return chance.choice(choices)()


def ours_random_pipelines_give_what_lists_give():
    for seed in range(60):
        chance = random.Random(seed)
        rows = [[n, -n] for n in range(chance.choice([1, 5, 400]))]
        data = slices(np.array(rows))
        for _ in range(4):
            data, rows = _random_stage(chance, data, rows)
        assert listed(data) == rows == listed(data), seed
        assert data.cardinality() in (len(rows), tf.data.UNKNOWN_CARDINALITY), seed


def ours_long_chains_and_huge_batches_work():
    data = numbers(0)
    for n in range(2000):
        data = data.concatenate(numbers(n, n + 1))
    assert listed(data.enumerate().batch(10**12)) == [[list(range(2000))] * 2]


def case_a_shuffle_draws_from_its_buffer():
    for data in numbers(3000), numbers(3000).batch(1).map(tf.identity).unbatch():
        order = np.array(listed(data.shuffle(50, seed=1)))
        assert sorted(order) == list(range(3000))
        assert (order - np.arange(3000)).max() == 49
        # An element stays for each further draw with the chance 49 / 50.
        assert 0.3 < np.mean(np.arange(3000) + 49 - order > 50) < 0.42
    firsts = collections.Counter(listed(numbers(4).shuffle(9).take(1).repeat(400)))
    assert all(50 < firsts[n] < 150 for n in range(4)), firsts


def ours_a_shuffle_does_not_depend_on_how_elements_are_held():
    expected = listed(numbers(500).shuffle(40, seed=3))
    rows = slices(np.arange(500)[:, None] * [1, 1])
    assert listed(rows.shuffle(40, seed=3).map(lambda x: x[0])) == expected
    assert listed(rows.map(lambda x: x + 0).shuffle(40, seed=3).map(lambda x: x[0])) == expected
    uneven = Dataset.from_generator(lambda: ([n] * (1 + n // 99) for n in range(500)), tf.int64)
    assert [x[0] for x in listed(uneven.shuffle(40, seed=3))] == expected


def case_a_shuffle_changes_with_each_pass_unless_told_not_to():
    data, fixed = numbers(30).shuffle(30), numbers(30).shuffle(30, reshuffle_each_iteration=False)
    assert listed(data) != listed(data) and listed(fixed) == listed(fixed)
    first, second = listed(data.repeat(2).batch(30))
    assert first != second
    twins = Dataset.zip(numbers(30).shuffle(9, seed=1), numbers(30).shuffle(9, seed=1))
    assert all(a == b for a, b in listed(twins.repeat(2)))


def case_sampling_follows_the_weights():
    sources = [Dataset.from_tensors(n).repeat() for n in range(2)]
    mixed = Dataset.sample_from_datasets(sources, [0.2, 0.8], seed=0)
    assert 0.76 < np.mean(listed(mixed.take(2000))) < 0.84
    whole = Dataset.sample_from_datasets([numbers(5), numbers(5, 600)], [0.9, 0.1])
    assert sorted(listed(whole)) == list(range(600))


def case_resampling_gives_the_target_shares():
    for initial in None, [0.9, 0.1]:
        even = numbers(3000).rejection_resample(
            lambda x: tf.cast(x % 10 == 0, tf.int32), [0.5, 0.5], initial, seed=1
        )
        classes, values = np.array(listed(even)).T
        assert 0.42 < classes.mean() < 0.58 and np.array_equal(classes, values % 10 == 0)


def _in_python(x):
    return tf.ensure_shape(tf.numpy_function(lambda v: v, [x], x.dtype), x.shape)


def ours_a_seed_repeats_a_pipeline_and_each_element_has_its_own_numbers():
    def run(set_seed, prepare):
        set_seed(7)
        layer = keras.layers.GaussianNoise(1.0)

        def draw(x):
            x = tf.cast(prepare(x), tf.float32)
            noise = tf.cond(x >= 0, lambda: tf.random.uniform([]), lambda: 0.0)
            return x, noise, keras.random.normal([]), layer(x * 0, training=True)

        data = numbers(100).shuffle(20).map(draw, tf.data.AUTOTUNE).prefetch(4)
        return np.array([listed(data), listed(data)])

    for prepare in tf.identity, _in_python:
        epochs = run(keras.utils.set_random_seed, prepare)
        assert np.array_equal(epochs, run(keras.utils.set_random_seed, prepare))
        assert len(np.unique(epochs[..., 1:])) > 590
        first, second = (run(tf.random.set_seed, prepare)[..., :2] for _ in range(2))
        assert np.array_equal(first, second)


def case_an_image_and_its_mask_are_flipped_alike():
    flips = [keras.layers.RandomFlip("horizontal", seed=4) for _ in range(2)]
    images = Dataset.from_tensors(np.array([[[0.0], [1.0]]], "float32")).repeat(64)

    def by_seed(x):
        return tf.image.random_flip_left_right(x, seed=1), tf.image.random_flip_left_right(x, 1)

    for both in by_seed, lambda x: (flips[0](x), flips[1](x)):
        pairs = np.array(listed(images.map(both)))[:, :, 0, 0, 0]
        assert np.array_equal(pairs[:, 0], pairs[:, 1]) and 12 < pairs[:, 0].sum() < 52


def case_two_maps_of_one_layer_give_two_views():
    noise = keras.layers.RandomBrightness(0.5, value_range=(0, 1))
    images = Dataset.from_tensors(np.full((1, 1, 1), 0.5, "float32")).repeat(20)
    views = np.array(listed(Dataset.zip(images.map(noise), images.map(noise))))
    assert len(np.unique(views)) == 40


def case_the_usual_maps_are_traced_once():
    """Python would give the same elements, only slowly."""

    def load(path):
        image = tf.cast(
            tf.io.decode_image(tf.io.read_file(path), 3, expand_animations=False), "float32"
        )
        return tf.image.resize(image / 255, [4, 4]), tf.strings.split(path, "/")[-2] == "a"

    def augment(image):
        if tf.random.uniform([]) > 0.5:
            image = tf.image.flip_left_right(image)
        return tf.image.random_crop(image, [2, 2, 1])

    def parse(line):
        return tf.stack(tf.io.decode_csv(line, [0.0, 0.0])) * 2

    for source, function in (
        (Dataset.list_files(f"{photos()}/*/*"), load),
        (slices(np.ones((300, 4, 4, 1), "float32")), augment),
        (slices(["1,2"] * 300), parse),
        (numbers(300), lambda start: tf.range(start, start + 5)),
    ):
        calls = []
        data = source.map(lambda x: calls.append(1) or function(x))  # noqa: B023
        assert len(list(data)) == len(list(data)) == len(source) and len(calls) == 1, function


def ours_an_error_in_a_map_comes_in_its_turn_with_the_users_line():
    def divide(x):
        return 6 // (int(x) - 3)

    iterator = iter(numbers(9).map(lambda x: tf.py_function(divide, [x], tf.int32)).prefetch(5))
    assert [int(x) for x in itertools.islice(iterator, 3)] == [-2, -3, -6]
    try:
        next(iterator)
    except ZeroDivisionError:
        assert "in divide" in traceback.format_exc()
    else:
        raise AssertionError("the error was lost")
    with raises(NameError, "misspelt"):
        list(numbers(3).map(lambda x: misspelt(x)))  # noqa: F821


def _thread_count():
    return len(os.listdir("/proc/self/task"))  # noqa: PTH208


def _wait(x):
    time.sleep(0.002)
    return x


def ours_threads_end_when_an_iterator_is_dropped():
    def start():
        slow = numbers(999).map(lambda x: tf.numpy_function(_wait, [x], tf.int64), 3).prefetch(2)
        images = keras.utils.image_dataset_from_directory(folder, image_size=(4, 4), verbose=False)
        iterator = iter(Dataset.zip(slow, images.repeat()).prefetch(2))
        list(itertools.islice(iterator, 20))
        return iterator

    def settles(count):
        return any(_thread_count() <= count or time.sleep(0.02) for _ in range(500))

    folder = photos()
    start()
    gc.collect()  # The iterators that other cases have left in tracebacks.
    assert any(threading.active_count() == 1 or time.sleep(0.02) for _ in range(500))
    before, iterator = _thread_count(), start()
    assert threading.active_count() >= 4
    del iterator
    assert settles(before)
    gc.disable()
    with contextlib.suppress(tf.errors.InvalidArgumentError):
        list(slices(["1", "x"]).map(tf.strings.to_number).repeat().prefetch(1))
    has_settled = settles(before)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    endless = Dataset.from_tensors(([[1.0]], [1.0])).repeat().map(lambda x, y: (x + 1, y))
    model.fit(endless.prefetch(1), steps_per_epoch=2, verbose=0)
    has_ended = any(threading.active_count() == 1 or time.sleep(0.02) for _ in range(500))
    gc.enable()
    assert has_settled and has_ended


def ours_ctrl_c_ends_a_wait():
    release = threading.Event()

    def stuck():
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)
        yield 1

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    iterator = iter(Dataset.from_generator(stuck, tf.int32).prefetch(1))
    with raises(KeyboardInterrupt):
        next(iterator)
    release.set()
    signal.signal(signal.SIGINT, handler)
    with raises(tf.errors.FailedPreconditionError, "interrupted"):
        next(iterator)


def case_a_cache_is_filled_only_by_a_whole_pass():
    passes = []
    data = Dataset.from_generator(lambda: passes.append(1) or range(900), tf.int32).cache()
    assert listed(data.take(2)) == [0, 1]
    assert listed(data) == listed(data) == list(range(900)) and len(passes) == 2


def ours_an_image_that_was_kept_is_read_again_once_its_file_changes():
    folder = photos()
    data = keras.utils.image_dataset_from_directory(
        folder, None, image_size=(4, 4), shuffle=False, verbose=False
    )
    first, *later = (np.array(listed(data)) for _ in range(4))
    assert all(np.array_equal(first, each) for each in later)
    (folder / "a/0.png").write_bytes(encoded(pixels(5, 5, 3) * 0 + 9, "png"))
    first[0, 0] = 9
    assert np.array_equal(listed(data), first)
    (folder / "a/0.png").unlink()
    with raises(tf.errors.NotFoundError, "0.png"):
        listed(data)


def ours_a_repeated_pipeline_decodes_each_image_once():
    def decoded_in(data):
        counts = []

        def counting(self, paths, decode):
            return load(self, paths, lambda missing: counts.append(len(missing)) or decode(missing))

        with mock.patch.object(DecodedImages, "load", counting):
            rows = listed(data)
        assert all(np.array_equal(row, rows[n % 7]) for n, row in enumerate(rows))
        return sum(counts)

    def images():
        given = {"batch_size": None, "image_size": (4, 4), "shuffle": False, "verbose": False}
        return keras.utils.image_dataset_from_directory(folder, None, **given)

    from surefit.tensorflow.data._decoded import DecodedImages

    folder, load = photos(), DecodedImages.load
    assert decoded_in(images().repeat(3)) == decoded_in(images())
    cached = images()
    decoded_in(cached.cache().repeat(3))
    assert decoded_in(cached) >= 6  # Only the image that the trace also read was kept.


def ours_cropping_and_padding_to_the_aspect_ratio_do_not_run_in_python():
    folder = photos()
    for option, data_format in itertools.product(("crop", "pad"), ("first", "last")):
        given = {f"{option}_to_aspect_ratio": True, "data_format": f"channels_{data_format}"}
        data = keras.utils.image_dataset_from_directory(
            folder, None, batch_size=None, image_size=(4, 5), verbose=False, **given
        )
        with mock.patch.object(tf.io, "read_file", wraps=tf.io.read_file) as read_file:
            assert len(listed(data)) == 7
        assert read_file.call_count <= 1  # For the trace.


def _warnings_of(data, patience=0):
    setting = mock.patch("surefit.tensorflow.data._slowness.PATIENCE_SECONDS", patience)
    with setting, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        list(data.repeat(2))
    return [str(each.message) for each in caught]


def ours_a_map_that_has_cost_time_in_python_warns_once():
    def checked(x):
        tf.debugging.assert_non_negative(x)
        return x

    def flipped(path):
        return tf.image.resize(tf.io.decode_image(tf.io.read_file(path), 3)[::-1], [4, 4])

    rows = Dataset.from_generator(lambda: map(np.arange, range(1, 12)), tf.int64)
    folder = photos()
    (folder / "b/other.bmp").write_bytes(encoded(pixels(7, 7, 3), "bmp"))
    for data, *words in (
        (numbers(5).map(checked), "checked (", __file__, "Moving that out"),
        (numbers(5).map(lambda x: x.numpy()), "<lambda>", "needs the value of a tensor"),
        (rows.map(lambda x: x + 1), "padded_batch"),
        (rows.ragged_batch(2).map(lambda x: x + 1), "ragged"),
        (Dataset.list_files(f"{folder}/a/*").map(flipped), "flipped", "Resize"),
        (keras.utils.image_dataset_from_directory(folder, shuffle=False, verbose=False), "BMP"),
    ):
        (message,) = _warnings_of(data)
        assert all(word in message for word in words), message


def ours_no_warning_for_a_map_that_is_quick_compiled_or_meant_to_be_python():
    def helper(x):
        return tf.py_function(abs, [x], tf.int64)

    rows = Dataset.from_generator(lambda: map(np.arange, range(1, 12)), tf.int64)
    assert not _warnings_of(numbers(5).map(lambda x: x.numpy()), patience=1e9)
    for data in (
        numbers(5).map(lambda x: x + 1),
        numbers(5).map(lambda x: tf.numpy_function(abs, [x], tf.int64)),
        rows.map(lambda x: helper(x) + 1),
        numbers(5).flat_map(Dataset.range),
        numbers(5).window(2).map(lambda window: window.reduce(np.int64(0), tf.add)),
    ):
        assert not (found := _warnings_of(data)), found


def ours_a_checkpoint_holds_an_iterators_place():
    def restored():
        iterator = iter(numbers(9).shuffle(9).repeat(2))
        return iterator, tf.train.Checkpoint(iterator=iterator)

    iterator, checkpoint = restored()
    list(itertools.islice(iterator, 4))
    path = checkpoint.save(new_folder() / "saved")
    other, checkpoint = restored()
    checkpoint.restore(path)
    assert list(map(int, other)) == list(map(int, iterator))


def ours_fit_decodes_each_image_once():
    make, counts = keras.utils.image_dataset_from_directory, []
    data, held_out = (make(photos(), image_size=(4, 4), verbose=False) for _ in range(2))
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("adam", "mse")

    def counting(self, paths, decode):
        return load(self, paths, lambda missing: counts.append(len(missing)) or decode(missing))

    from surefit.tensorflow.data._decoded import DecodedImages

    load = DecodedImages.load
    with mock.patch.object(DecodedImages, "load", counting):
        model.fit(data, validation_data=held_out, epochs=3, verbose=0)
    assert sum(counts) <= 2 * (7 + 1), counts  # The trace reads one of the seven too.
