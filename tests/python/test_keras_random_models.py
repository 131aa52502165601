"""Random models must train and predict alike compiled and eager, and on the GPU and the CPU.

Each seed gives one model. SUREFIT_RANDOM_MODELS sets how many seeds of each family are tried.
"""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
keras = pytest.importorskip("keras")
sf = pytest.importorskip("surefit")
layers = keras.layers
# A step that fell back to eager mode would be compared with itself.
pytestmark = pytest.mark.filterwarnings("error:Surefit cannot compile", "ignore:Layer .* a mask")

SEEDS = range(int(os.environ.get("SUREFIT_RANDOM_MODELS", "16")))
VOCABULARY = 13
# A kink would let one rounding error send a gradient another way, so most of these are smooth.
ACTIVATIONS = [None, "tanh", "sigmoid", "gelu", "swish", "elu", "relu"]


def odd_size(rng):
    """Around the widths of vectors and tiles, where the loops over remainders run."""
    return rng.choice([2, 3, 5, 7, 8, 9, 15, 17, 33])


def window_layer(rng, x):
    """A convolution or a pooling that fits `x`, which is [batch, spatial..., channels]."""
    *extents, channels = x.shape[1:]
    kinds = ["Conv{}D", "Conv{}D", "Conv{}DTranspose", "MaxPooling{}D", "AveragePooling{}D"]
    kinds += ["DepthwiseConv{}D", "SeparableConv{}D"] if len(extents) < 3 else []
    kind = rng.choice(kinds)
    make = getattr(layers, kind.format(len(extents)))
    window = [rng.randint(1, min(4, extent)) for extent in extents]
    options = {"strides": [rng.randint(1, 3) for _ in extents]}
    options["padding"] = rng.choice(["valid", "same"])
    if "Pooling" in kind:
        return make(window, **options)

    options |= {"activation": rng.choice(ACTIVATIONS), "use_bias": rng.random() < 0.7}
    if "Transpose" in kind:
        if np.prod(extents) > 100:
            options["strides"] = 1
        return make(odd_size(rng), window, **options)
    if rng.random() < 0.25:
        options |= {"strides": 1, "padding": "same", "dilation_rate": rng.randint(2, 3)}
    if kind != "Conv{}D":
        options["strides"] = int(np.max(options["strides"]))  # Keras wants them equal.
        options["depth_multiplier"] = rng.randint(1, 2)
        sizes = [window] if "Depthwise" in kind else [odd_size(rng), window]
        return make(*sizes, **options)
    if len(extents) == 1 and rng.random() < 0.3:
        options["padding"] = "causal"
    groups = rng.choice([n for n in range(1, channels + 1) if channels % n == 0])
    return make(groups * rng.randint(1, 4), window, groups=groups, **options)


def maybe_normalized(rng, x):
    # Over a few channels, a layer normalization magnifies rounding errors a thousandfold.
    kinds = [layers.BatchNormalization] + [layers.LayerNormalization] * (x.shape[-1] >= 5)
    return rng.choice(kinds)()(x) if rng.random() < 0.3 else x


def image_model(rng, data_rng, count):
    rank = rng.choice([1, 2, 2, 3])
    shape = [rng.randint(3, [0, 23, 11, 6][rank]) for _ in range(rank)]
    shape.append(rng.choice([1, 3, 4, 6, 9]))
    x = inputs = keras.Input(shape)
    for _ in range(rng.randint(2, 3)):
        y = maybe_normalized(rng, window_layer(rng, x)(x))
        x = layers.Add()([x, y]) if x.shape == y.shape else y
    last = rng.choice(["Flatten", f"GlobalAveragePooling{rank}D", f"GlobalMaxPooling{rank}D"])
    return inputs, getattr(layers, last)()(x), data_rng.normal(size=(count, *shape))


def recurrent_layer(rng, sequences):
    kind = rng.choice([layers.LSTM, layers.GRU, layers.SimpleRNN])
    options = {"use_bias": rng.random() < 0.8, "return_sequences": sequences}
    if kind is layers.GRU:
        options["reset_after"] = rng.random() < 0.7
    if rng.random() < 0.3:
        merge = rng.choice(["concat", "sum"])
        return layers.Bidirectional(kind(odd_size(rng), **options), merge_mode=merge)
    return kind(odd_size(rng), go_backwards=rng.random() < 0.3, **options)


def attended(rng, x):
    if rng.random() < 0.25:
        shared = rng.randint(1, 2)
        layer = layers.GroupQueryAttention(odd_size(rng), shared * rng.randint(1, 3), shared)
    else:
        value_width = rng.choice([None, odd_size(rng)])
        layer = layers.MultiHeadAttention(rng.randint(1, 3), odd_size(rng), value_width)
    return layers.Add()([x, layer(x, x, use_causal_mask=rng.random() < 0.4)])


def sequence_model(rng, data_rng, count):
    length = rng.choice([1, 2, 5, 7, 11, 17])
    lengths = data_rng.integers(1, length + 1, (count, 1))
    kept = np.arange(length) < lengths
    kept = kept[:, ::-1] if rng.random() < 0.3 else kept
    masked = rng.random() < 0.75
    if rng.random() < 0.5:
        inputs = keras.Input((length,), dtype="int32")
        samples = data_rng.integers(1, VOCABULARY, kept.shape) * kept
        spread = keras.initializers.RandomNormal(stddev=1)
        x = layers.Embedding(VOCABULARY, odd_size(rng), spread, mask_zero=masked)(inputs)
    else:
        inputs = keras.Input((length, odd_size(rng)))
        samples = data_rng.normal(size=(count, *inputs.shape[1:])) * kept[..., None]
        x = layers.Masking()(inputs) if masked else inputs
    for _ in range(rng.randint(1, 2)):
        x = attended(rng, x) if rng.random() < 0.55 else recurrent_layer(rng, True)(x)
        x = maybe_normalized(rng, x)
    last = recurrent_layer(rng, False) if rng.random() < 0.5 else layers.GlobalAveragePooling1D()
    return inputs, last(x), samples


def results(family, seed, device, eager=False):
    """Two epochs, whose last batches are short, and then what the model makes of the data."""
    rng, data_rng = random.Random(seed), np.random.default_rng(seed)
    batch = rng.choice([5, 7, 16])
    count = 2 * batch + rng.randint(1, batch - 1)
    keras.utils.set_random_seed(seed)
    with keras.device(device):
        inputs, features, x = family(rng, data_rng, count)
        width = odd_size(rng)
        model = keras.Model(inputs, layers.Dense(width)(features))
        if rng.random() < 0.5:
            loss, y = "mse", data_rng.normal(size=(count, width))
        else:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            y = data_rng.integers(0, width, count)
        weights = data_rng.uniform(0.5, 1.5, count) if rng.random() < 0.3 else None
        # Adam would scale the rounding error of a gradient that is zero up to a whole step.
        optimizer = keras.optimizers.SGD(0.02, rng.choice([0.0, 0.5]), global_clipnorm=2.0)
        model.tf32 = False
        model.compile(optimizer, loss, run_eagerly=eager)
        start = model.get_weights()
        options = {"batch_size": batch, "verbose": 0}
        history = model.fit(x, y, sample_weight=weights, epochs=2, shuffle=False, **options)
        found = {
            "losses": history.history["loss"],
            "evaluate": model.evaluate(x, y, **options),
            "predict": model.predict(x, **options),
        }
        # The changes, since the weights themselves would hide a gradient that is a little wrong.
        for place, (weight, before) in enumerate(zip(model.weights, start, strict=True)):
            found[f"change of weight {place}, {weight.name}"] = weight.numpy() - before
    assert model.weights[0].value.device.startswith(device)
    return model, found


def assert_alike(model, found, expected):
    recipe = "\n".join(f"{type(layer).__name__} {layer.get_config()}" for layer in model.layers)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert np.isfinite(values).all(), f"{name} of\n{recipe}"
        slack = 1e-3 * np.abs(values).max() + 2e-6
        assert_allclose(found[name], values, rtol=0, atol=slack, err_msg=f"{name} of\n{recipe}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", [image_model, sequence_model])
def test_compiled_equals_eager(family, seed):
    _, expected = results(family, seed, "cpu", eager=True)
    assert_alike(*results(family, seed, "cpu"), expected)


@pytest.mark.skipif(bool(sf._engine.gpu_problem()), reason="no usable GPU")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", [image_model, sequence_model])
def test_the_gpu_equals_the_cpu(family, seed):
    _, expected = results(family, seed, "cpu")
    assert_alike(*results(family, seed, "gpu"), expected)
