"""Exported models, as ONNX's checker and ONNX Runtime see them, at sizes that were never traced."""

import json
import random
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import test_keras_random_models as random_models
from numpy.testing import assert_allclose

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
keras, surefit = random_models.keras, random_models.sf
layers, ops = keras.layers, keras.ops
pytestmark = pytest.mark.filterwarnings("ignore:Layer .* a mask")

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "build/surefit"
needs_command = pytest.mark.skipif(not COMMAND.exists(), reason="the command is not built")
RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.normal(size=shape).astype("float32")


def padded_ids(rows, length):
    """With padding at the end, at the start and in between, and a row that is nothing else."""
    ids = RNG.integers(1, 9, (rows, length)) * (RNG.random((rows, length)) < 0.7)
    ids[-1] *= rows == 1
    return ids.astype("int32")


def shaken(model):
    """Fresh biases and statistics are zeros and ones, which would hide a mix-up."""
    for weight in model.weights:
        if "float" in weight.dtype:
            weight.assign(
                weight.numpy() * RNG.uniform(0.8, 1.2) + RNG.uniform(0, 0.05, weight.shape)
            )
    return model


def opened(path):
    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def run(session, *inputs):
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def command(*words):
    done = subprocess.run([COMMAND, *words, "--json"], capture_output=True, text=True)
    return json.loads(done.stdout)


def check(model, path, *batches, **options):
    model.export(path, format="onnx", verbose=False, **options)
    session = opened(path)
    for batch in batches:
        expected = keras.tree.flatten(model(batch))
        for found, wanted in zip(run(session, *keras.tree.flatten(batch)), expected, strict=True):
            assert found.shape == wanted.shape
            assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)
    return session


def of_function(function, shape, dtype="float32"):
    class Own(layers.Layer):
        def compute_output_spec(self, x):
            return keras.KerasTensor((None,))

        def call(self, x):
            return function(x)

    inputs = keras.Input(shape, dtype=dtype)
    return keras.Model(inputs, Own(name="own")(inputs))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("seed", random_models.SEEDS)
@pytest.mark.parametrize("family", [random_models.image_model, random_models.sequence_model])
def test_random_models(path, family, seed):
    keras.utils.set_random_seed(seed)
    inputs, outputs, x = family(random.Random(seed), np.random.default_rng(seed), 6)
    x = x.astype(inputs.dtype)
    check(shaken(keras.Model(inputs, outputs)), path, x, x[:1])


@pytest.mark.parametrize("seed", random_models.SEEDS)
def test_random_windows_on_images_of_any_size(path, seed):
    rng = random.Random(seed)
    rank = rng.choice([1, 2, 2, 3])
    x = inputs = keras.Input((*[None] * rank, 4))
    for _ in range(2):
        x = random_models.window_layer(rng, keras.Input((*[9] * rank, x.shape[-1])))(x)
    sizes = [[rng.randint(16, 21) for _ in range(rank)] for _ in range(3)]
    check(shaken(keras.Model(inputs, x)), path, *(floats(2, *size, 4) for size in sizes))


def test_a_convolutional_network_uses_onnxs_own_operators(path):
    x = inputs = keras.Input((None, None, 3), name="photo")
    x = layers.ReLU(6.0)(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same")(x)))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(layers.DepthwiseConv2D(3)(x) - 1))
    x = layers.UpSampling2D(2, interpolation="bilinear")(layers.AveragePooling2D(2, 2, "same")(x))
    outputs = layers.Dense(5, "softmax", name="kind")(layers.GlobalAveragePooling2D()(x))
    model = shaken(keras.Model(inputs, outputs))
    session = check(model, path, floats(1, 20, 23, 3), floats(3, 33, 16, 3))
    (photo,), (kind,) = session.get_inputs(), session.get_outputs()
    assert (photo.name, photo.shape) == ("photo", ["batch", "photo_axis_1", "photo_axis_2", 3])
    assert (kind.name, kind.shape) == ("kind", ["batch", 5])
    used = operators(path)
    assert (used["Conv"], used["Transpose"], used["Add"]) == (2, 1, 1)
    assert set(used) > {"BatchNormalization", "Clip", "MaxPool", "AveragePool", "GlobalAveragePool"}


@pytest.mark.parametrize(
    ("make", "operator"),
    [
        (lambda **more: layers.LSTM(5, **more), "LSTM"),
        (lambda **more: layers.GRU(5, go_backwards=True, **more), "GRU"),
        (lambda **more: layers.SimpleRNN(5, "relu", **more), "RNN"),
        (lambda **more: layers.Bidirectional(layers.LSTM(3, **more)), "LSTM"),
        (lambda **more: layers.GRU(5, reset_after=False, **more), "Loop"),
        (lambda **more: layers.LSTM(5, "selu", "hard_sigmoid", **more), "Loop"),
    ],
)
@pytest.mark.parametrize("masks", [True, False])
def test_recurrent_layers_heed_any_mask_at_any_length(path, make, operator, masks):
    ids = keras.Input((None,), dtype="int32")
    x = layers.Embedding(9, 4, "ones", mask_zero=masks)(ids)
    _, *states = make(return_state=True)(x)
    outputs = make(return_state=True, return_sequences=True)(x, initial_state=states)
    check(shaken(keras.Model(ids, outputs)), path, padded_ids(4, 12), padded_ids(1, 1))
    assert operators(path)[operator] >= 2


def test_a_transformer_of_custom_layers(path):
    class Positions(layers.Layer):
        supports_masking = True

        def build(self, shape):
            self.table = self.add_weight((20, shape[-1]))

        def call(self, x):
            return x + self.table[: ops.shape(x)[1]]

        def compute_output_shape(self, shape):
            return shape

    ids = keras.Input((None,), dtype="int32", name="ids")
    x = Positions()(layers.Embedding(9, 8, mask_zero=True)(ids))
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True))
    outputs = {"each": layers.Dense(3, "gelu")(x), "all": layers.GlobalAveragePooling1D()(x)}
    session = check(shaken(keras.Model(ids, outputs)), path, padded_ids(3, 20), padded_ids(1, 1))
    assert [each.name for each in session.get_outputs()] == ["all", "each"]
    assert set(operators(path)) > {"LayerNormalization", "Softmax"}


def halve_until_small(x):
    def step(y, count):
        return y / 2, count + 1

    return ops.while_loop(lambda y, _: ops.max(ops.abs(y)) > 0.3, step, (x, 0))


FUNCTIONS = {
    "cond": lambda x: ops.cond(ops.sum(x) > 0, lambda: ops.tanh(x), lambda: x[:, ::-1] * 2),
    "switch": lambda x: ops.switch(ops.argmax(x[0, 0]), [ops.sin, ops.cos, ops.exp], x),
    "while": halve_until_small,
    "scan": lambda x: ops.scan(
        lambda c, row: (c / 2 + row, c * row), x[:, 0], ops.swapaxes(x, 0, 1), reverse=True
    ),
    "fori": lambda x: ops.fori_loop(0, x.shape[1], lambda i, y: y + ops.take(x, i, 1), x[:, 0]),
    "slices": lambda x: [x[:, -1], x[:, 1:-1], x[:, ::2], x[:, 1:-2:3], x[:, ::-2], x[:, -3:]],
    "halves": lambda x: [x[:, : x.shape[1] // 2], x[:, x.shape[1] // 2 :]],
    "lengths": lambda x: x / x.shape[1] ** 0.5 + ops.arange(x.shape[1], dtype="float32")[:, None],
    "moments": lambda x: [*ops.moments(x, [1]), ops.std(x), ops.logsumexp(x, 1), ops.prod(x, 2)],
    "order": lambda x: [ops.cumsum(x, 1), ops.sort(x, 1), ops.argmin(x, 1), *ops.top_k(x, 2)],
    "pairs": lambda x: ops.reshape(ops.tril(ops.einsum("btf,bsf->bts", x, x)), (-1,)),
    "whole": lambda x: [ops.cast(x * 9, "int8") % 4, ops.cast(x * 9, "int32") // -2, x % 0.3],
    "joined": lambda x: ops.pad(ops.concatenate([x, ops.tile(x, (1, 2, 1))], 1) > 0, 1),
    "updated": lambda x: [
        ops.slice_update(x, (0, 1, 0), x[:, :2] + 1),
        ops.segment_sum(x, ops.argmax(x[:, 0], 1), 3),
        ops.take_along_axis(x, ops.argmax(x, 1, keepdims=True), 1),
    ],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_operations_at_any_length(path, name):
    x = floats(2, 7, 3)
    check(of_function(FUNCTIONS[name], (None, 3)), path, x, -x, floats(1, 12, 3))


def test_a_subclassed_model_and_a_signature(path):
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.dropout = layers.Dense(2), layers.Dropout(0.5)

        def call(self, inputs, training=False):
            return self.dropout(self.dense(inputs["a"] * inputs["b"]), training=training)

    model, x = Pair(), {"a": floats(2, 5, 3), "b": floats(2, 5, 3)}
    with pytest.raises(ValueError, match="no weights yet"):
        model.export(path, format="onnx")
    model(x)
    assert [each.name for each in check(model, path, x).get_inputs()] == ["a", "b"]
    spec = keras.InputSpec(shape=(None, None, 3), dtype="float32")
    longer = {"a": floats(1, 9, 3), "b": floats(1, 9, 3)}
    check(model, path, longer, input_signature=[{"a": spec, "b": spec}])


@pytest.mark.parametrize("mask", [None, ""])
@pytest.mark.parametrize("mode", ["int", "one_hot", "multi_hot", "count"])
def test_lookups_of_strings_and_integers_go_with_the_model(path, mode, mask):
    tags = keras.Input((3,), dtype="string", name="tags")
    code = keras.Input((1,), dtype="int64", name="code")
    found = layers.StringLookup(vocabulary=["a", "é", "c"], output_mode=mode, mask_token=mask)(tags)
    parts = [found, layers.IntegerLookup(vocabulary=[7, -3], output_mode="one_hot")(code)]
    x = layers.Concatenate()([layers.Flatten()(ops.cast(part, "float32")) for part in parts])
    model = keras.Model({"tags": tags, "code": code}, layers.Dense(2, name="score")(x))
    model.export(path, format="onnx", verbose=False)
    batch = {
        "tags": np.array([["c", "c", "new"], ["", "é", "a"]]),
        "code": np.array([[-3], [4]], "int64"),
    }
    assert_allclose(opened(path).run(["score"], batch)[0], model(batch), atol=1e-5)


def test_a_mixed_policy_is_exported_in_float32(path):
    stack = [layers.Dense(4, "gelu", dtype="mixed_bfloat16"), layers.Dense(2, dtype="float32")]
    model, x = keras.Sequential([keras.Input((3,)), *stack]), floats(5, 3)
    model.export(path, format="onnx", verbose=False)
    assert_allclose(run(opened(path), x)[0], model(x), atol=0.03)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (of_function(lambda x: x + keras.random.normal(x.shape, seed=1), (3,)), "own.*random_bits"),
        (of_function(lambda x: x[:, :500], (None,)), "own.*slice.*fixed size"),
        (of_function(lambda x: x * np.sin(np.arange(x.shape[1])), (None,)), "own.*multiply.*NumPy"),
        (of_function(lambda x: x * float(ops.sum(x)), (3,)), "Own"),
        (
            keras.Sequential([keras.Input((2, 2), 4), layers.GRU(2, stateful=True, name="gru")]),
            "GRU",
        ),
        (
            keras.Sequential([keras.Input((1,), dtype="string"), layers.Hashing(4, name="hash")]),
            'Hashing "hash"',
        ),
    ],
)
def test_what_cannot_be_exported_is_named_and_nothing_is_written(path, model, words):
    path.write_text("old")
    with pytest.raises(surefit.InputError, match="(?s)" + words):
        model.export(path, format="onnx")
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("name", ["tf_saved_model", "litert"])
def test_other_formats_name_the_way_through_tensorflow(path, name):
    with pytest.raises(NotImplementedError, match=f"KERAS_BACKEND=tensorflow.*{name}"):
        keras.Sequential([keras.Input((1,)), layers.Dense(1)]).export(path, format=name)


@needs_command
def test_the_command_exports_a_keras_file_with_several_inputs(path):
    ids, extra = keras.Input((None,), dtype="int32", name="ids"), keras.Input((2,), name="extra")
    x = layers.LayerNormalization()(layers.Embedding(9, 6, mask_zero=True)(ids))
    x = layers.Concatenate()([layers.Bidirectional(layers.GRU(3))(x), extra])
    model, saved = shaken(keras.Model([ids, extra], layers.Dense(2)(x))), path.with_suffix(".keras")
    model.save(saved)
    assert command("export", saved, "--out", path)["out"] == str(path)
    batch = [padded_ids(3, 8), floats(3, 2)]
    assert_allclose(run(opened(path), *batch)[0], model(batch), atol=1e-5)
    assert (operators(path)["GRU"], operators(path)["LayerNormalization"]) == (2, 1)


@needs_command
@pytest.mark.parametrize("folder", ["distilbert", "roberta"])
def test_the_command_exports_a_bert_folder_that_matches_transformers(path, folder):
    files = ROOT / "tests/pretrained/files"
    expected = json.loads((files / "expected.json").read_text())["relatives"]
    assert "tokenizer" in command("export", files / folder, "--out", path)["instructions"][0]
    ids = np.reshape(expected[folder]["ids"], (len(expected["texts"]), -1)).astype("int32")
    session = opened(path)
    assert_allclose(run(session, ids)[0].ravel(), expected[folder]["logits"], atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])[0] == "bad"


@needs_command
def test_a_table_model_takes_its_columns(path):
    count = 400
    days = np.datetime64("2021-01-01") + RNG.integers(0, 900, count)
    columns = {
        "area": np.where(RNG.random(count) < 0.1, np.nan, RNG.integers(500, 3000, count)),
        "kind": RNG.choice(["flat", "house", "château"], count),
        "street": np.array([f"s{i}" for i in RNG.integers(0, 60, count)]),
        "sold": days,
    }
    prices = np.nan_to_num(columns["area"], nan=900) * 90.5 + (columns["kind"] == "flat") * 5e4
    data, model = path.with_suffix(".csv"), path.with_suffix(".keras")
    rows = [[*columns, "price"], *zip(*columns.values(), prices, strict=True)]
    data.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    command("train", "--data", data, "--label", "price", "--epochs", "3", "--out", model)
    assert "seconds since 1970" in " ".join(command("export", model, "--out", path)["instructions"])

    new = {name: values[:50].copy() for name, values in columns.items()}
    new["kind"][0], new["street"][1] = "hut", "new"
    with pytest.warns(Warning, match="unseen-categories"):
        expected = surefit.load(model).predict({name: list(map(str, new[name])) for name in new})
    new |= {
        "area": new["area"].astype("float32"),
        "sold": new["sold"].astype("M8[s]").astype(float),
    }
    session = opened(path)
    assert_allclose(session.run(None, new)[0].ravel(), np.ravel(expected), rtol=1e-4)
    keras.saving.load_model(model).export(path, format="onnx", verbose=False)
    assert_allclose(opened(path).run(None, new)[0], session.run(None, new)[0], rtol=1e-4)


@needs_command
def test_a_default_model_of_texts_takes_ids_as_the_command_says(path):
    words = np.array([["good", "fine", "great", "the"], ["bad", "poor", "awful", "the"]])
    texts = [" ".join(RNG.choice(words[i % 2], 8)) + f" w{i}" for i in range(120)]
    data, model = path.with_suffix(".csv"), path.with_suffix(".keras")
    data.write_text("text,label\n" + "".join(f"{t},{'ab'[i % 2]}\n" for i, t in enumerate(texts)))
    command("train", "--data", data, "--epochs", "2", "--out", model)
    assert "the id i + 2" in command("export", model, "--out", path)["instructions"][0]
    session = opened(path)
    encoding = json.loads(session.get_modelmeta().custom_metadata_map["encoding"])
    ids = {word: i + 2 for i, word in enumerate(encoding["columns"][0]["values"])}
    new = ["good the unheard", "awful poor bad bad"]
    bags = np.zeros((2, session.get_inputs()[0].shape[1]), "float32")
    for bag, text in zip(bags, new, strict=True):
        bag[[ids.get(word, 1) for word in text.split()]] = 1
    assert_allclose(run(session, bags)[0], surefit.load(model).predict(new), atol=1e-4)


@needs_command
@pytest.mark.parametrize("backbone", [None, "resnet", "timm_vit"])
def test_an_image_model_takes_pixels(path, backbone):
    image = pytest.importorskip("PIL.Image")
    photos, model = path.with_name("photos"), path.with_suffix(".keras")
    for i in range(20):
        (folder := photos / "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        image.fromarray(RNG.integers(0, 255, (32, 32, 3), "uint8")).save(folder / f"{i}.png")
    start = [ROOT / "tests/vision/files" / backbone] if backbone else []
    command("train", *start, "--data", photos, "--epochs", "1", "--out", model)
    assert "from 0 to 255" in command("export", model, "--out", path)["instructions"][0]
    session = opened(path)
    pixels = RNG.integers(0, 255, (3, *session.get_inputs()[0].shape[1:]), "uint8")
    expected = surefit.load(model).predict(list(pixels))
    assert_allclose(run(session, pixels.astype("float32"))[0], expected, atol=1e-4)
