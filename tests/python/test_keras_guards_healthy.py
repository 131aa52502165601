"""Healthy runs of many kinds. None may bring a warning."""

import numpy as np
import pytest
from guard_scripts import (
    BINARY,
    SEEDS,
    SPARSE,
    Bench,
    batches,
    cnn,
    compiled,
    keras,
    layers,
    mlp,
    ops,
    standardized,
    surefit,
    windows,
)

HEALTHY = []
healthy = HEALTHY.append


@healthy
def an_autoencoder_that_scores_anomalies(b):
    x = b.pictures()[0].reshape(400, 64) / 255
    model = mlp(64, "sigmoid", BINARY)
    b.fit(model, x[:300], x[:300], validation_data=(x[300:], x[300:]), epochs=15)
    model.predict(b.rng.random((50, 64)), verbose=0)


@healthy
def a_variational_autoencoder(b):
    class Sampling(layers.Layer):
        def __init__(self):
            super().__init__()
            self.seeds = keras.random.SeedGenerator(1)

        def call(self, moments):
            mean, log_variance = ops.split(moments, 2, -1)
            self.add_loss(0.05 * ops.mean(mean**2 + ops.exp(log_variance) - log_variance - 1))
            noise = keras.random.normal(ops.shape(mean), seed=self.seeds)
            return mean + ops.exp(log_variance / 2) * noise

    x, _ = b.blobs()
    b.fit(mlp(8, None, "mse", first=[layers.Dense(6), Sampling()]), x, x, validation_split=0.2)


@healthy
def a_generative_adversarial_step(b):
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.maker = mlp(2, None, None, rate=0.001, first=[keras.Input((4,))])
            self.critic = mlp(1, None, None, rate=0.001, first=[keras.Input((2,))])
            self.seeds = keras.random.SeedGenerator(1)
            self.built = True

        def train_step(self, real):
            score = keras.losses.BinaryCrossentropy(from_logits=True)
            noise = keras.random.normal((len(real), 4), seed=self.seeds)
            ones, logs = ops.ones((len(real), 1)), {}
            for name, part in ("critic", self.critic), ("loss", self.maker):
                with surefit.GradientTape() as tape:
                    fake = self.critic(self.maker(noise))
                    loss = score(ones, fake)
                    if part is self.critic:
                        loss = score(0 * ones, fake) + score(ones, self.critic(real))
                weights = part.trainable_weights
                part.optimizer.apply(tape.gradient(loss, weights), weights)
                logs[name] = loss
            return logs

    model = Pair()
    model.compile()
    b.fit(model, b.normal(640, 2) * 0.5 + 2)


@healthy
def a_language_model_with_masks(b):
    text = (b.rng.integers(30, size=(400, 1)) + 3 * np.arange(11)) % 30 + 1
    text[np.arange(11) >= b.rng.integers(4, 12, size=(400, 1))] = 0
    stack = [layers.Embedding(31, 8, mask_zero=True), layers.GRU(16, return_sequences=True)]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = compiled([*stack, layers.Dense(31)], loss, ["accuracy"])
    b.fit(model, text[:, :-1], text[:, 1:], validation_split=0.2)
    model.predict(np.array([[1, 4, 0, 0, 0, 0, 0, 0, 0, 0]]), verbose=0)


@healthy
def a_series_with_a_trend_that_validates_on_its_end(b):
    x, y = windows(b.wave(trend=0.05) / 10)
    model = mlp(1, None, "mse", ["mae"])
    b.fit(model, x, y, validation_split=0.2, epochs=12)
    model.predict(x[-1:], verbose=0)


@healthy
def a_random_walk_under_an_lstm(b):
    walk = np.cumsum(b.normal(600)) + 0.1 * np.arange(600)
    x, y = windows((walk - walk[:400].min()) / np.ptp(walk[:400]))
    model = compiled([layers.LSTM(8), layers.Dense(1)], "mse")
    b.fit(model, x[:400, :, None], y[:400], validation_data=(x[400:, :, None], y[400:]))


@healthy
def a_stateful_layer_in_order(b):
    x, y = windows(b.wave(330))
    stack = [keras.Input((10, 1), batch_size=16), layers.GRU(8, stateful=True), layers.Dense(1)]
    b.fit(compiled(stack, "mse"), x[..., None], y, batch_size=16, shuffle=False, epochs=4)


@healthy
def segmentation_of_small_objects(b):
    x, _ = b.pictures()
    stack = [layers.Conv2D(8, 3, padding="same", activation="relu")]
    model = compiled([*stack, layers.Conv2D(1, 1, activation="sigmoid")], BINARY, ["accuracy"])
    b.fit(model, x / 255, x > 200, validation_split=0.2)


@healthy
def two_inputs_and_two_outputs(b):
    (x, amount), (words, mood) = b.line(400), b.texts()
    inputs = {"table": keras.Input((6,)), "words": keras.Input((12,), dtype="int32")}
    read = layers.GlobalMaxPooling1D()(layers.Embedding(200, 8)(inputs["words"]))
    both = layers.Dense(16, "relu")(layers.Concatenate()([inputs["table"], read]))
    model = keras.Model(inputs, [layers.Dense(1)(both), layers.Dense(1, "sigmoid")(both)])
    compiled(model, ["mse", BINARY], [["mae"], ["accuracy"]], loss_weights=[0.5, 2])
    b.fit(model, {"table": x, "words": words}, [amount, mood], validation_split=0.2)
    model.predict({"words": words, "table": x}, verbose=0)


@healthy
def tags_that_hold_together(b):
    x = b.normal(600, 8)
    tags = x @ b.normal(8, 5) > 1.5
    b.fit(mlp(5, "sigmoid", BINARY, ["binary_accuracy", "auc"]), x, tags, validation_split=0.2)


@healthy
def a_pairwise_ranking_loss(b):
    def pairwise(y, scores):
        ahead = ops.cast(ops.reshape(y, (-1, 1)) > ops.reshape(y, (1, -1)), "float32")
        return ops.mean(ahead * ops.softplus(ops.transpose(scores) - scores))

    x, y = b.line()
    b.fit(mlp(1, None, pairwise), x, np.digitize(y, [-1, 0, 1]), validation_split=0.2)


@healthy
def transfer_learning_and_fine_tuning(b):
    x, y = b.pictures(600)
    first = cnn(after=[layers.BatchNormalization(momentum=0.9)])
    b.fit(first, x[:400] / 255, y[:400], epochs=5)
    base = keras.Sequential(first.layers[:-1])
    model = keras.Sequential([base, layers.Dense(1, "sigmoid")])
    for base.trainable, rate in (False, 0.01), (True, 1e-5):
        compiled(model, BINARY, ["accuracy"], rate)
        b.fit(model, x[400:] / 255, y[400:] % 2, validation_split=0.2, epochs=10)


@healthy
def six_points_on_a_line(b):
    x = np.arange(-1.0, 5)[:, None]
    model = compiled([layers.Dense(1)], "mse", rate="sgd")
    b.fit(model, x, 2 * x - 1, epochs=200)
    model.predict(np.array([[10.0]]), verbose=0)


@healthy
def exclusive_or(b):
    x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    model = mlp(1, "sigmoid", BINARY, ["accuracy"], 0.1)
    b.fit(model, x, y, epochs=60, validation_data=(x, y), validation_freq=30)
    model.evaluate(x, y, verbose=0)


@healthy
def a_warm_up_from_zero(b):
    warm = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 * max(0, min(epoch - 1, 3)) / 3)
    b.fit(mlp(3, "softmax", SPARSE), *b.blobs(), batch_size=16, callbacks=[warm])


@healthy
def a_third_of_the_labels_is_noise(b):
    x, y = b.blobs(1500)
    y = np.where(b.rng.random(1500) < 0.35, b.rng.integers(3, size=1500), y)
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    b.fit(mlp(3, "softmax", loss, ["accuracy"]), x, np.eye(3)[y], validation_split=0.2)


@healthy
def stars_as_an_amount(b):
    x, y = b.line()
    b.fit(mlp(1, None, "mse", ["mae"]), x, np.clip(np.round(y + 3), 1, 5), validation_split=0.1)


@healthy
def counts_that_are_mostly_zero(b):
    x, y = b.line(1000)
    b.fit(mlp(1, "exponential", "poisson"), x, b.rng.poisson(np.exp(y - 3)), validation_split=0.2)


@healthy
def one_epoch_and_a_look_at_the_training_score(b):
    x, y = b.pictures()
    model = cnn(rate=0.001)
    b.fit(model, x / 255, y, epochs=1, validation_split=0.1)
    model.evaluate(x / 255, y, verbose=0)
    model.predict(np.zeros((1, 8, 8, 1)), verbose=0)


@healthy
def fit_in_a_loop_over_chunks(b):
    x, y = b.blobs(1200)
    model = mlp(3, "softmax", SPARSE, ["accuracy"], first=[layers.BatchNormalization()])
    for start in range(0, 1000, 250):
        b.fit(model, x[start : start + 250], y[start : start + 250], epochs=1)
        model.evaluate(x[1000:], y[1000:], verbose=0)


@healthy
def a_survey_with_few_distinct_rows(b):
    x = b.rng.integers(3, size=(1000, 6)).astype("float32")
    model = mlp(1, "sigmoid", BINARY)
    y = x[:, :3].sum(1) + 0.5 * b.normal(1000) > 3
    b.fit(model, x[:800], y[:800], validation_split=0.25)
    model.evaluate(x[800:], y[800:], verbose=0)


@healthy
def a_recommender_on_ids(b):
    pairs = np.stack(np.divmod(b.rng.permutation(4000)[:1500], 40), 1)
    stars = b.normal(100)[pairs[:, 0]] + b.normal(40)[pairs[:, 1]]
    ids = keras.Input((2,), dtype="int32")
    both = [layers.Embedding(100, 4)(ids[:, 0]), layers.Embedding(40, 4)(ids[:, 1])]
    model = compiled(keras.Model(ids, layers.Dense(1)(layers.Concatenate()(both))), "mse")
    b.fit(model, pairs, stars, validation_split=0.2)
    model.predict(np.stack([np.ones(40, int), np.arange(40)], 1), verbose=0)


@healthy
def a_curve_over_a_sorted_grid(b):
    def powers(t):
        return np.stack([t, t**2, t**3], 1)

    t = np.linspace(-1, 1, 300)
    model = mlp(1, None, "mse")
    b.fit(model, powers(t), np.sin(3 * t) + 0.1 * b.normal(300), epochs=20)
    model.predict(powers(np.linspace(0, 1.3, 50)), verbose=0)


@healthy
def rare_fraud_with_class_weights_and_heavy_tails(b):
    x = b.rng.lognormal(0, 1.5, (2000, 6)) * (b.rng.random((2000, 6)) < 0.6)
    y, x = x[:, 0] + x[:, 1] > 25, standardized(x)
    model = mlp(1, "sigmoid", BINARY, ["precision", "recall", "accuracy"])
    b.fit(model, x, y, class_weight={0: 1, 1: 30}, validation_split=0.2, epochs=4)
    for row in np.argsort(-x.max(1))[:10]:
        model.predict(x[row : row + 1], verbose=0)


@healthy
def training_rows_are_balanced_after_the_split(b):
    x, y = b.line(1200)
    y = (y > 1.4) * 1
    kept = np.concatenate([b.rng.choice(np.flatnonzero(y[:900] == i), 400) for i in (0, 1)])
    b.fit(mlp(1, "sigmoid", BINARY), x[kept], y[kept], validation_data=(x[900:], y[900:]))


@healthy
def many_classes_with_few_rows_each(b):
    x, y = b.blobs(900, classes=150, columns=16)
    top = keras.metrics.SparseTopKCategoricalAccuracy(5)
    b.fit(mlp(150, "softmax", SPARSE, [top]), x, y, validation_split=0.1)


@healthy
def generators_with_mixup(b):
    x, y = b.blobs(800)
    share = b.rng.beta(0.4, 0.4, (640, 1))
    mixed = [share * z[:640] + (1 - share) * z[:640][::-1] for z in (x, np.eye(3)[y])]
    model = mlp(3, "softmax", "categorical_crossentropy", ["accuracy"])
    held = {"validation_data": batches(x[640:], np.eye(3)[y[640:]]), "validation_steps": 5}
    b.fit(model, batches(*mixed), steps_per_epoch=20, **held)


@healthy
def quantiles_of_raw_data_behind_a_normalization(b):
    def pinball(y, predicted):
        levels = np.array([0.1, 0.5, 0.9], "float32")
        return ops.mean(ops.maximum(levels * (y - predicted), (levels - 1) * (y - predicted)))

    x, _ = b.customers()
    scaler = layers.Normalization()
    scaler.adapt(x)
    model = mlp(3, None, pinball, first=[scaler])
    b.fit(model, x, x[:, :1] / 10 + x[:, 2:3] + b.normal(600, 1), validation_split=0.2)
    model.predict(np.array([[19, 900, 0, 0, 1]]), verbose=0)


@healthy
def an_eager_step_with_a_high_rate_and_weight_penalties(b):
    first = [layers.Dense(8, kernel_regularizer=keras.regularizers.L2(0.05))]
    model = mlp(3, "softmax", SPARSE, rate=keras.optimizers.SGD(0.2), first=first, run_eagerly=True)
    b.fit(model, *b.blobs(300), validation_split=0.2, epochs=3, batch_size=64)


@healthy
def the_command_on_a_table_from_training_to_prediction(b):
    x, y = b.customers(800)
    names = "age", "income", "orders", "member", "rating"
    for name, rows in ("train.csv", slice(600)), ("test.csv", slice(600, 800)), ("one.csv", [700]):
        b.save_table(name, **dict(zip(names, x[rows].T, strict=True)), label=y[rows])
    b.save_model(mlp(1, "sigmoid", BINARY, first=[keras.Input((5,))]))
    flags = "--epochs", "10", "--validation-split", "0.2", "--seed", "1", "--out", "m.keras"
    data = "--data", "train.csv", "--test", "test.csv", "--standardize"
    b.command("train", "model.json", *data, *flags)
    b.command("evaluate", "m.keras", "--data", "train.csv")
    b.command("predict", "m.keras", "--data", "one.csv", "--out", "out.csv")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("script", HEALTHY, ids=lambda script: script.__name__)
def test_a_healthy_run_is_left_alone(script, seed, tmp_path):
    bench = Bench(seed, tmp_path)
    assert bench.run(script) == set(), bench.said
