"""Times a whole epoch compiled by XLA as one lax.scan: jax_scan.py cpu|gpu WORKLOAD..."""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from peer import check_options, dataset, run_each, time_epochs
from workloads import Layer, Workload

OPTIONS = {
    "Activation": {"activation"},
    "BatchNormalization": set(),
    "Bidirectional": {"layer"},
    "Conv2D": {"filters", "kernel_size", "activation", "strides", "padding", "use_bias"},
    "Dense": {"units", "activation"},
    "Dropout": {"rate"},
    "Flatten": set(),
    "GlobalAveragePooling2D": set(),
    "LSTM": {"units", "return_sequences"},
    "MaxPooling2D": {"pool_size"},
}


def initial_weights(layer: Layer, features: int, key: Any) -> list[Any]:
    kind, config = layer["class_name"], layer["config"]
    glorot = jax.nn.initializers.glorot_uniform()
    if kind == "Dense":
        return [glorot(key, (features, config["units"])), jnp.zeros(config["units"])]
    if kind == "Conv2D":
        size, filters = config["kernel_size"], config["filters"]
        bias = [jnp.zeros(filters)] if config.get("use_bias", True) else []
        return [glorot(key, (size, size, features, filters)), *bias]
    if kind == "BatchNormalization":
        return [jnp.ones(features), jnp.zeros(features)]
    if kind == "Bidirectional":
        units = config["layer"]["config"]["units"]
        kernels = [glorot(key, (2, rows, 3 * units)) for rows in (features, units)]
        return [*kernels, jnp.zeros((2, 2, 3 * units))]
    if kind == "LSTM":
        units = config["units"]
        kernels = [glorot(key, (rows, 4 * units)) for rows in (features, units)]
        return [*kernels, jnp.zeros(4 * units)]
    return []


def lstm(x: Any, kernel: Any, recurrent: Any, bias: Any, sequences: bool) -> Any:
    def step(state: Any, projected: Any) -> Any:
        hidden, cell = state
        i, f, g, o = jnp.split(projected + hidden @ recurrent, 4, axis=1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    start = jnp.zeros((len(x), len(recurrent)))
    (last, _), every = jax.lax.scan(step, (start, start), x.swapaxes(0, 1) @ kernel + bias)
    return every.swapaxes(0, 1) if sequences else last


def bidirectional_gru(x: Any, kernel: Any, recurrent: Any, bias: Any) -> Any:
    """Both directions go through one loop, as a batch of two products."""

    def step(hidden: Any, projected: Any) -> Any:
        x_z, x_r, x_h = jnp.split(projected, 3, axis=2)
        h_z, h_r, h_h = jnp.split(hidden @ recurrent + bias[:, 1:], 3, axis=2)
        z = jax.nn.sigmoid(x_z + h_z)
        return z * hidden + (1 - z) * jnp.tanh(x_h + jax.nn.sigmoid(x_r + h_r) * h_h), None

    projected = jnp.einsum("dbtf,dfg->tdbg", jnp.stack([x, x[:, ::-1]]), kernel) + bias[:, :1]
    start = jnp.zeros((2, len(x), recurrent.shape[1]))
    unroll = 4 if jax.default_backend() == "gpu" else 1
    last, _ = jax.lax.scan(step, start, projected, unroll=unroll)
    return jnp.concatenate(last, axis=1)


def call(layer: Layer, weights: list[Any], x: Any, key: Any, statistics: list[Any]) -> Any:
    """A BatchNormalization appends its batch's mean and variance to `statistics`."""
    kind, config = layer["class_name"], layer["config"]
    if kind == "Dense":
        x = x @ weights[0] + weights[1]
    elif kind == "Conv2D":
        strides, padding = (config.get("strides", 1),) * 2, config.get("padding", "valid").upper()
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, weights[0], strides, padding, dimension_numbers=layout)
        x = x + weights[1] if weights[1:] else x
    elif kind == "BatchNormalization":
        axes = tuple(range(x.ndim - 1))
        mean = x.mean(axes)
        variance = jnp.maximum((x * x).mean(axes) - mean * mean, 0)  # In one pass, as in Flax.
        statistics.append(jnp.stack([mean, variance]))
        x = (x - mean) * (weights[0] * jax.lax.rsqrt(variance + 1e-3)) + weights[1]
    elif kind == "MaxPooling2D":
        window = (1, config["pool_size"], config["pool_size"], 1)
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
    elif kind == "GlobalAveragePooling2D":
        x = x.mean((1, 2))
    elif kind == "Dropout":
        keep = 1 - config["rate"]
        x = jnp.where(jax.random.bernoulli(key, keep, x.shape), x / keep, 0)
    elif kind == "Flatten":
        x = x.reshape(len(x), -1)
    elif kind == "Bidirectional":
        x = bidirectional_gru(x, *weights)
    elif kind == "LSTM":
        x = lstm(x, weights[0], weights[1], weights[2], config.get("return_sequences", False))
    return getattr(jax.nn, config["activation"])(x) if "activation" in config else x


def through(layers: list[Layer], x: Any, visit: Callable[[Layer, Any], Any]) -> Any:
    for layer in layers:
        if layer["class_name"] == "Residual":
            body, shortcut = (through(path, x, visit) for path in layer["config"].values())
            x = body + shortcut
        else:
            x = visit(layer, x)
    return x


def sgd(state: Any, grads: Any) -> Any:
    weights, *slots = state
    return (jax.tree.map(lambda w, g: w - 0.01 * g, weights, grads), *slots)


def adam(state: Any, grads: Any) -> Any:
    weights, first, second, count = state
    count += 1
    rate = 1e-3 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    first = jax.tree.map(lambda m, g: m + (g - m) * 0.1, first, grads)
    second = jax.tree.map(lambda v, g: v + (g * g - v) * 0.001, second, grads)
    weights = jax.tree.map(
        lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-7), weights, first, second
    )
    return weights, first, second, count


def initial_state(workload: Workload) -> Any:
    """The weights with Adam's two moments and its step count; and the moving statistics."""
    weights: list[Any] = []
    statistics: list[Any] = []

    def visit(layer: Layer, x: Any) -> Any:
        key = jax.random.key(len(weights))
        weights.append(initial_weights(layer, x.shape[-1], key))
        return call(layer, weights[-1], x, key, statistics)

    through(workload.layers, jnp.zeros((1, *workload.sample)), visit)
    zeros, moving = jax.tree.map(jnp.zeros_like, (weights, statistics))
    return (weights, zeros, zeros, jnp.zeros(())), moving


def run(workload: Workload, device: str) -> None:
    check_options(workload.layers, OPTIONS)
    steps = workload.steps[device]
    updates: dict[str, Callable[[Any, Any], Any]] = {"adam": adam, "sgd": sgd}
    update = updates[workload.optimizer]
    # A dense step is so short on a GPU that the loop's own cost shows.
    is_dense = all(layer["class_name"] in ("Dense", "Dropout") for layer in workload.layers)
    unroll = 4 if device == "gpu" and is_dense else 1

    def loss_of(weights: Any, x: Any, y: Any, keys: Any) -> Any:
        statistics: list[Any] = []
        positions = iter(range(len(weights)))

        def visit(layer: Layer, x: Any) -> Any:
            position = next(positions)
            return call(layer, weights[position], x, keys[position], statistics)

        x = through(workload.layers, x, visit)
        loss = -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, workload.classes)).sum(1).mean()
        return loss, ((x.argmax(1) == y).mean(), statistics)

    def train_epoch(state: Any, key: Any, x: Any, y: Any) -> Any:
        def step(state: Any, batch: Any) -> Any:
            (trained, moving), (rows, keys) = state, batch
            (loss, (accuracy, statistics)), grads = jax.value_and_grad(loss_of, has_aux=True)(
                trained[0], x[rows], y[rows], keys
            )
            moving = jax.tree.map(lambda old, new: old + (new - old) * 0.01, moving, statistics)
            return (update(trained, grads), moving), jnp.stack([loss, accuracy])

        key, shuffling, dropping = jax.random.split(key, 3)
        order = jax.random.permutation(shuffling, len(x)).reshape(steps, workload.batch)
        keys = jax.random.split(dropping, (steps, len(state[0][0])))
        state, metrics = jax.lax.scan(step, state, (order, keys), unroll=unroll)
        return state, key, metrics.mean(0)

    samples, labels = dataset(workload, device)
    started = time.perf_counter()
    compiled = jax.jit(train_epoch)
    state, key = jax.jit(lambda: initial_state(workload))(), jax.random.key(0)
    x, y = jnp.asarray(samples), jnp.asarray(labels)

    def epoch() -> float:
        nonlocal state, key
        state, key, metrics = compiled(state, key, x, y)
        return float(metrics.tolist()[0])

    time_epochs(workload, device, started, epoch)


if __name__ == "__main__":
    if jax.default_backend() != sys.argv[1]:
        sys.exit(f"JAX runs on the {jax.default_backend()}; set JAX_PLATFORMS")
    run_each(sys.argv[2:], lambda workload: run(workload, sys.argv[1]))
