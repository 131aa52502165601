"""Writes training_reference.txt: what real Keras's optimizers, metrics and callbacks compute.

    KERAS_BACKEND=jax python tests/data/make_training_reference.py

Each line is a name, the rank, the sizes, and the float32 values in row-major order.
"""

from pathlib import Path

import keras
import numpy as np
from keras import callbacks, layers, losses, metrics, optimizers, regularizers
from keras.optimizers import schedules
from keras.src.backend import set_keras_mask

rng = np.random.default_rng(1)
lines = [f"# Written by make_training_reference.py with Keras {keras.version()}."]


def put(name, values):
    array = np.asarray(values, dtype="float32")
    lines.append(" ".join([name, *map(str, (array.ndim, *array.shape, *array.flat))]))
    return array


def draw(name, shape, scale=1.0):
    return put(name, np.round(rng.normal(size=shape) * scale, 2))


def draw_shares(name, shape, scale=1.0):
    return put(name, np.round(rng.uniform(size=shape) * scale, 3))


def record_schedules():
    for name, schedule in {
        "exponential": schedules.ExponentialDecay(0.8, 5, 0.5),
        "staircase": schedules.ExponentialDecay(0.8, 5, 0.5, staircase=True),
        "cosine": schedules.CosineDecay(0.8, 10, 0.1),
        "warm_cosine": schedules.CosineDecay(0.1, 8, 0.2, warmup_target=0.9, warmup_steps=4),
        "piecewise": schedules.PiecewiseConstantDecay([3, 9], [0.9, 0.5, 0.1]),
        "linear": schedules.PolynomialDecay(0.8, 10, 0.1),
        "cycle": schedules.PolynomialDecay(0.8, 6, 0.1, power=2, cycle=True),
    }.items():
        put(f"schedule/{name}", [schedule(step) for step in range(16)])


def record_optimizers():
    start = [draw("optimizer/kernel", (3, 2)), draw("optimizer/bias", (2,))]
    gradients = [draw("optimizer/kernel_steps", (5, 3, 2)), draw("optimizer/bias_steps", (5, 2))]
    spared = optimizers.AdamW(0.1, 0.5, amsgrad=True, clipvalue=0.5)
    spared.exclude_from_weight_decay(var_names=["bias"])
    for name, optimizer in {
        "adamw": optimizers.AdamW(0.1),
        "spared": spared,
        "rmsprop": optimizers.RMSprop(0.1),
        "centered": optimizers.RMSprop(0.1, 0.8, 0.5, 1e-3, True, weight_decay=0.1),
        "clipnorm": optimizers.SGD(0.1, 0.9, weight_decay=0.2, clipnorm=1.5),
        "global": optimizers.SGD(0.1, global_clipnorm=2.5),
        "scheduled": optimizers.Adam(schedules.ExponentialDecay(0.2, 2, 0.5), weight_decay=0.3),
        "accumulated": optimizers.AdamW(
            schedules.ExponentialDecay(0.2, 2, 0.5),
            0.3,
            global_clipnorm=1.0,
            gradient_accumulation_steps=2,
        ),
    }.items():
        weights = [
            keras.Variable(w, name=n) for w, n in zip(start, ("kernel", "bias"), strict=True)
        ]
        for step in range(5):
            optimizer.apply([keras.ops.array(each[step]) for each in gradients], weights)
        state = [np.ravel(variable.numpy()) for variable in weights + optimizer.variables]
        put(f"optimizer/{name}", np.concatenate(state))


def record_scores():
    """Each is recorded plain, weighted, masked, and both. Confusion metrics know no masks in
    Keras, so they get theirs as weights."""
    p = draw_shares("score/p", (6, 3, 4))
    classes = put("score/classes", rng.integers(4, size=(6, 3)))
    hot = put("score/hot", np.eye(4)[classes.astype(int)])
    weights = draw_shares("score/weights", (6, 3), 2)
    mask = put("score/mask", rng.uniform(size=(6, 3)) > 0.3).astype(bool)

    def measure(metric):
        def score(y, predictions, sample_weight):
            metric.reset_state()
            metric.update_state(y, predictions, sample_weight)
            return metric.result()

        return score

    def masked():
        predictions = keras.ops.array(p)
        set_keras_mask(predictions, keras.ops.array(mask))
        return predictions

    for name, (score, y) in {
        "mae": (losses.MeanAbsoluteError(), hot),
        "huber": (losses.Huber(0.4), hot),
        "summed": (losses.MeanSquaredError("sum"), hot),
        "smooth_binary": (losses.BinaryCrossentropy(True, 0.2), hot),
        "smooth_categorical": (losses.CategoricalCrossentropy(label_smoothing=0.2), hot),
        "sparse": (losses.SparseCategoricalCrossentropy(True), classes),
        "mae_metric": (measure(metrics.MeanAbsoluteError()), hot),
        "accuracy": (measure(metrics.SparseCategoricalAccuracy()), classes),
        "binary_accuracy": (measure(metrics.BinaryAccuracy()), hot),
        "top_k": (measure(metrics.TopKCategoricalAccuracy(2)), hot),
        "sparse_top_k": (measure(metrics.SparseTopKCategoricalAccuracy(3)), classes),
    }.items():
        cases = ((p, None), (p, weights), (masked(), None), (masked(), weights))
        put(f"score/{name}", [score(y, *case) for case in cases])
    for name, metric in {
        "precision": metrics.Precision(),
        "recall": metrics.Recall(0.3, class_id=2),
        "roc": metrics.AUC(),
        "pr": metrics.AUC(curve="PR"),
        "coarse_roc": metrics.AUC(20, from_logits=True),
        "coarse_pr": metrics.AUC(5, "PR"),
    }.items():
        cases = (None, weights, mask * 1.0, weights * mask)
        put(f"score/{name}", [measure(metric)(hot, p, case) for case in cases])


def record_fit(name, model, *data, **options):
    model.set_weights(
        [draw(f"{name}/before/{i}", w.shape, 0.5) for i, w in enumerate(model.weights)]
    )
    history = model.fit(*data, batch_size=5, verbose=0, shuffle=False, **options)
    for key, values in history.history.items():
        put(f"{name}/{key}", values)
    put(f"{name}/log_count", len(history.history))
    put(f"{name}/after", np.concatenate([np.ravel(w) for w in model.get_weights()]))


def record_fits():
    x = draw("x", (23, 4))
    extra = draw("extra", (23, 2))
    classes = put("classes", rng.integers(3, size=23))
    amounts = draw("amounts", (23, 1))
    weights = draw_shares("weights", (23,), 2)

    for name, options in {
        "by_sample": {"sample_weight": weights},
        "by_class": {"class_weight": {0: 3.0, 2: 0.25}},
    }.items():
        hidden = layers.Dense(
            5,
            "tanh",
            kernel_regularizer=regularizers.L1L2(0.02, 0.03),
            bias_regularizer="l2",
            activity_regularizer="l1",
        )
        model = keras.Sequential([keras.Input((4,)), hidden, layers.Dense(3, "softmax")])
        model.compile(
            optimizers.RMSprop(0.02),
            "sparse_categorical_crossentropy",
            metrics=["accuracy"],
            weighted_metrics=["accuracy"],
        )
        record_fit(name, model, x, classes, epochs=3, validation_split=0.25, **options)

    inputs = [keras.Input((4,)), keras.Input((2,))]
    hidden = layers.Dense(5, "tanh")(inputs[0])
    kind = layers.Dense(3, "softmax", name="kind")(hidden)
    amount = layers.Dense(1, name="amount")(layers.Concatenate()([hidden, inputs[1]]))
    model = keras.Model(inputs, [kind, amount])
    model.compile(
        optimizers.Adam(0.05),
        ["sparse_categorical_crossentropy", "huber"],
        loss_weights=[1.0, 0.3],
        metrics=[["accuracy"], ["mae"]],
        weighted_metrics=[None, ["mse"]],
    )
    data = [x, extra], [classes, amounts]
    record_fit(
        "two_heads",
        model,
        *data,
        epochs=3,
        sample_weight=[np.ones(23, "float32"), weights],
        validation_data=(*data, weights),
    )


def record_callbacks():
    """Plays a fixed course of the monitored value. Each row is the rate of an epoch that ran."""
    course = put("course", [5, 4, 4.5, 3.95, 4.2, 3, 3.5, 3.4, 3.3, 3.2, 3.1, 2, 2.5, 2.5])

    class Play(callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            logs["loss"] = float(course[epoch])

    def stopping(**options):
        return callbacks.EarlyStopping("loss", **options)

    def reducing(**options):
        return callbacks.ReduceLROnPlateau("loss", 0.5, **options)

    for name, callback in {
        "impatient": stopping(),
        "patient": stopping(patience=3),
        "min_delta": stopping(patience=3, min_delta=0.1),
        "baseline": stopping(patience=4, baseline=3.5),
        "late": stopping(patience=1, start_from_epoch=6),
        "maximum": stopping(patience=2, mode="max"),
        "plateau": reducing(patience=1),
        "cooldown": reducing(patience=1, cooldown=3, min_delta=0.1, min_lr=0.02),
    }.items():
        model = keras.Sequential([keras.Input((1,)), layers.Dense(1)])
        model.compile(optimizers.SGD(0.1), "mse")
        keep_rate = callbacks.LearningRateScheduler(lambda _epoch, rate: rate)
        zeros = np.zeros((2, 1))
        chain = [Play(), keep_rate, callback]
        history = model.fit(zeros, zeros, epochs=len(course), verbose=0, callbacks=chain)
        put(f"callback/{name}", history.history["learning_rate"])


record_schedules()
record_optimizers()
record_scores()
record_fits()
record_callbacks()
Path(__file__).with_name("training_reference.txt").write_text("\n".join(lines) + "\n")
