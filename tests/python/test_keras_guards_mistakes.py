"""Mistakes as people make them. Each must be named by its cause, and by nothing else."""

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
    standardized,
    windows,
)

MISTAKES = {}


def mistake(cause):
    return lambda script: MISTAKES.setdefault(script, cause)


@mistake("scale-mismatch")
def the_test_images_are_not_divided_by_255(b):
    x, y = b.pictures()
    model = cnn()
    b.fit(model, x[:300] / 255, y[:300], epochs=3)
    model.evaluate(x[300:], y[300:], verbose=0)


@mistake("scale-mismatch")
def a_photo_is_divided_although_the_model_rescales(b):
    x, y = b.pictures()
    model = cnn(first=[layers.Rescaling(1 / 255)])
    b.fit(model, x[1:], y[1:], epochs=3)
    model.predict(x[:1] / 255, verbose=0)


@mistake("scale-mismatch")
def the_scaler_is_forgotten_when_a_loaded_model_serves(b):
    x, y = b.customers()
    model = mlp(1, "sigmoid", BINARY)
    b.fit(model, standardized(x), y, epochs=3)
    model.save(b.folder / "churn.keras")
    served = keras.saving.load_model(b.folder / "churn.keras")
    served.predict(np.array([[42, 52000, 3, 1, 4.5]]), verbose=0)


@mistake("scale-mismatch")
def the_validation_generator_has_no_rescale(b):
    x, y = b.pictures(448)
    held = {"validation_data": batches(x[320:] * 1.0, y[320:]), "validation_steps": 4}
    b.fit(cnn(), batches(x[:320] / 255, y[:320]), steps_per_epoch=10, **held)


@mistake("scale-mismatch")
def only_the_training_targets_are_standardized(b):
    x, y = b.line()
    y = 200000 + 50000 * y
    b.fit(mlp(1, None, "mse"), x[:450], standardized(y[:450]), validation_data=(x[450:], y[450:]))


@mistake("skewed-validation-split")
def positives_and_negatives_are_concatenated_and_split(b):
    x, y = b.texts()
    x, y = np.concatenate([x[y == 1], x[y == 0]]), np.concatenate([y[y == 1], y[y == 0]])
    stack = [layers.Embedding(200, 8), layers.GlobalMaxPooling1D(), layers.Dense(1, "sigmoid")]
    b.fit(compiled(stack, keras.losses.BinaryFocalCrossentropy()), x, y, validation_split=0.25)


@mistake("skewed-validation-split")
def houses_come_sorted_by_price(b):
    x, y = b.line()
    order = np.argsort(y)
    b.fit(mlp(1, None, "huber"), x[order], y[order], validation_split=0.2)


@mistake("shared-rows")
def the_model_is_fitted_on_all_rows_after_the_split(b):
    x, y = b.blobs()
    held = b.rng.permutation(600)[:150]
    b.fit(mlp(3, "softmax", SPARSE), x, y, validation_data=(x[held], y[held]))


@mistake("shared-rows")
def the_minority_is_oversampled_before_the_split(b):
    x, y = b.line(700)
    y = (y > 1.4) * 1
    extra = b.rng.choice(np.flatnonzero(y), 550)
    order = b.rng.permutation(np.concatenate([np.arange(700), extra]))
    b.fit(mlp(1, "sigmoid", BINARY), x[order], y[order], validation_split=0.2, epochs=3)


@mistake("shared-rows")
def training_and_test_rows_are_sampled_independently(b):
    x, y = b.blobs(800)
    train, test = b.rng.choice(800, 600, replace=False), b.rng.choice(800, 200, replace=False)
    model = mlp(3, "softmax", SPARSE)
    b.fit(model, x[train], y[train], epochs=3)
    model.evaluate(x[test], y[test], verbose=0)


@mistake("label-leak")
def the_target_is_not_dropped_from_the_table(b):
    x, y = b.customers()
    b.fit(mlp(1, "sigmoid", BINARY), standardized(np.column_stack([x, y])), y)


@mistake("label-leak")
def each_window_ends_in_its_own_target(b):
    x, _ = windows(b.wave())
    b.fit(compiled([layers.GRU(8), layers.Dense(1)], "mse"), x[..., None], x[:, -1], epochs=2)


@mistake("id-column")
def the_passenger_number_is_a_feature(b):
    x, y = b.blobs(classes=2)
    kept = b.rng.permutation(600)[:480]
    b.fit(mlp(1, "sigmoid", BINARY), np.column_stack([np.arange(1, 601), x])[kept], y[kept])


@mistake("learning-rate-too-high")
def adam_gets_a_rate_of_1_for_1e_minus_3(b):
    x, y = b.pictures(640)
    stack = [layers.Conv2D(8, 3, activation="relu"), layers.Flatten(), layers.Dense(16, "relu")]
    b.fit(compiled([*stack, layers.Dense(4, "softmax")], SPARSE, ["accuracy"], 1.0), x / 255, y)


@mistake("worse-than-guessing")
def prices_in_dollars_are_the_target(b):
    x, y = b.line()
    b.fit(mlp(1, None, "mse", rate=0.001), x, 300000 + 80000 * y, epochs=15)


@mistake("worse-than-guessing")
def the_validation_labels_get_an_encoder_of_their_own(b):
    x, y = b.blobs(800)
    b.fit(mlp(3, "softmax", SPARSE), x[:600], y[:600], validation_data=(x[600:], (y[600:] + 1) % 3))


@mistake("not-learning")
def inputs_and_labels_are_shuffled_apart(b):
    x, y = b.blobs(3000)
    b.rng.shuffle(x)
    b.fit(mlp(3, "softmax", SPARSE, ["accuracy"], 0.001), x, y)


@mistake("metric-mismatch")
def a_forecast_is_scored_by_accuracy(b):
    x, y = windows(b.wave())
    b.fit(mlp(1, None, "mae", ["accuracy"]), x, y)


@mistake("metric-mismatch")
def auc_is_taken_of_logits(b):
    x, y = b.blobs(classes=2)
    b.fit(mlp(1, None, keras.losses.BinaryCrossentropy(from_logits=True), ["auc"]), x, y)


@mistake("metric-mismatch")
def categorical_accuracy_stays_after_a_change_to_class_numbers(b):
    b.fit(mlp(3, "softmax", SPARSE, ["categorical_accuracy"]), *b.blobs())


@mistake("loss-mismatch")
def the_last_relu_is_copied_from_the_hidden_layers(b):
    b.fit(mlp(1, "relu", "mse"), *b.line())


@mistake("loss-mismatch")
def the_last_lstm_still_returns_sequences(b):
    x, y = windows(b.wave())
    stack = [layers.LSTM(8, return_sequences=True), layers.Dense(1)]
    b.fit(compiled(stack, "mse"), x[..., None], y[:, None], epochs=4)


@mistake("loss-mismatch")
def masks_are_read_as_0_and_255(b):
    x, _ = b.pictures()
    stack = [layers.Conv2D(4, 3, padding="same"), layers.Conv2D(1, 1, activation="sigmoid")]
    b.fit(compiled(stack, BINARY, ["accuracy"]), x / 255, (x > 149) * 255, epochs=2)


@mistake("batch-norm-lag")
def a_few_pale_scans_train_briefly_with_batch_normalization(b):
    x, y = b.pictures(320)
    model = cnn(after=[layers.BatchNormalization()])
    b.fit(model, 0.8 + x / 2550, y, batch_size=64)


@mistake("stateful-shuffled")
def a_stateful_lstm_keeps_the_default_shuffle(b):
    x, y = windows(b.wave(330))
    stack = [keras.Input((10, 1), batch_size=16), layers.LSTM(8, stateful=True), layers.Dense(1)]
    b.fit(compiled(stack, "mse"), x[..., None], y, batch_size=16, epochs=2)


@mistake("unscaled-input")
def incomes_go_into_the_network_as_they_are(b):
    b.fit(mlp(1, "sigmoid", BINARY, ["accuracy"], 0.001), *b.customers(), validation_split=0.2)


@mistake("scale-mismatch")
def the_command_predicts_from_raw_bytes(b):
    x, y = b.pictures()
    b.save_model(cnn(first=[keras.Input((8, 8, 1))]))
    b.save_arrays("train.npz", (x[:300] / 255).astype("float32"), y[:300])
    np.save(b.folder / "new.npy", x[300:].astype("float32"))
    b.command("train", "model.json", "--data", "train.npz", "--seed", "1", "--out", "m.keras")
    b.command("predict", "m.keras", "--data", "new.npy", "--out", "out.npy")


@mistake("shared-rows")
def the_command_is_given_one_file_for_training_and_test(b):
    x, y = b.blobs()
    b.save_model(mlp(3, "softmax", SPARSE, first=[keras.Input((8,))]))
    b.save_arrays("all.npz", x, y)
    b.command("train", "model.json", "--data", "all.npz", "--test", "all.npz", "--seed", "1")


@mistake("label-leak")
def the_table_has_the_label_as_a_name_and_as_a_code(b):
    x, y = b.blobs(columns=3)
    names = np.array(["oak", "elm", "ash"])[y]
    b.save_table("trees.csv", a=x[:, 0], b=x[:, 1], c=x[:, 2], code=y, species=names)
    b.save_model(mlp(3, "softmax", SPARSE, first=[keras.Input((4,))]))
    b.command("train", "model.json", "--data", "trees.csv", "--label", "species", "--seed", "1")


@mistake("scale-mismatch")
def the_new_table_has_grams_for_kilograms(b):
    x, y = b.blobs(columns=3)
    b.save_table("old.csv", weight=70 + 8 * x[:, 0], b=x[:, 1], c=x[:, 2], label=y)
    b.save_table("new.csv", weight=70000 + 8000 * x[:, 1], b=x[:, 2], c=x[:, 0], label=y)
    b.save_model(mlp(3, "softmax", SPARSE, first=[keras.Input((3,))]))
    b.command("train", "model.json", "--data", "old.csv", "--standardize", "--out", "m.keras")
    b.command("evaluate", "m.keras", "--data", "new.csv")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("script", MISTAKES, ids=lambda script: script.__name__)
def test_a_mistake_is_named(script, seed, tmp_path):
    bench = Bench(seed, tmp_path)
    assert bench.run(script) == {MISTAKES[script]}, bench.said
