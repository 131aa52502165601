"""Times a whole epoch compiled by XLA as one lax.scan: jax_scan.py cpu|gpu WORKLOAD"""

import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from peer import check_options, dataset, time_epochs
from workloads import WORKLOADS, Workload

OPTIONS = {
    "Conv2D": {"filters", "kernel_size", "activation"},
    "Dense": {"units", "activation"},
    "Dropout": {"rate"},
    "Flatten": set(),
    "LSTM": {"units", "return_sequences"},
    "MaxPooling2D": {"pool_size"},
}


def initial_weights(layer: dict[str, Any], features: int, key: Any) -> list[Any]:
    kind, config = layer["class_name"], layer["config"]
    glorot = jax.nn.initializers.glorot_uniform()
    if kind == "Dense":
        return [glorot(key, (features, config["units"])), jnp.zeros(config["units"])]
    if kind == "Conv2D":
        size, filters = config["kernel_size"], config["filters"]
        return [glorot(key, (size, size, features, filters)), jnp.zeros(filters)]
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


def call(layer: dict[str, Any], weights: list[Any], x: Any, key: Any) -> Any:
    kind, config = layer["class_name"], layer["config"]
    if kind == "Dense":
        x = x @ weights[0] + weights[1]
    elif kind == "Conv2D":
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, weights[0], (1, 1), "VALID", dimension_numbers=layout)
        x += weights[1]
    elif kind == "MaxPooling2D":
        window = (1, config["pool_size"], config["pool_size"], 1)
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, window, "VALID")
    elif kind == "Dropout":
        keep = 1 - config["rate"]
        x = jnp.where(jax.random.bernoulli(key, keep, x.shape), x / keep, 0)
    elif kind == "Flatten":
        x = x.reshape(len(x), -1)
    else:
        x = lstm(x, weights[0], weights[1], weights[2], config.get("return_sequences", False))
    return getattr(jax.nn, config["activation"])(x) if "activation" in config else x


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
    """The weights, Adam's two moments and its step count."""
    weights, x = [], jnp.zeros((1, *workload.sample))
    for position, layer in enumerate(workload.layers):
        check_options(layer, OPTIONS)
        key = jax.random.key(position)
        weights.append(initial_weights(layer, x.shape[-1], key))
        x = call(layer, weights[-1], x, key)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return weights, zeros, zeros, jnp.zeros(())


def run(workload: Workload, device: str) -> None:
    steps = workload.steps[device]
    updates: dict[str, Callable[[Any, Any], Any]] = {"adam": adam, "sgd": sgd}
    update = updates[workload.optimizer]
    # A dense step is so short on a GPU that the loop's own cost shows.
    is_dense = all(layer["class_name"] in ("Dense", "Dropout") for layer in workload.layers)
    unroll = 4 if device == "gpu" and is_dense else 1

    def loss_of(weights: Any, x: Any, y: Any, keys: Any) -> Any:
        for position, layer in enumerate(workload.layers):
            x = call(layer, weights[position], x, keys[position])
        loss = -(jax.nn.log_softmax(x) * jax.nn.one_hot(y, workload.classes)).sum(1).mean()
        return loss, (x.argmax(1) == y).mean()

    def train_epoch(state: Any, key: Any, x: Any, y: Any) -> Any:
        def step(state: Any, batch: Any) -> Any:
            rows, keys = batch
            metrics, grads = jax.value_and_grad(loss_of, has_aux=True)(
                state[0], x[rows], y[rows], keys
            )
            return update(state, grads), jnp.stack(metrics)

        key, shuffling, dropping = jax.random.split(key, 3)
        order = jax.random.permutation(shuffling, len(x)).reshape(steps, workload.batch)
        keys = jax.random.split(dropping, (steps, len(workload.layers)))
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
    run(WORKLOADS[sys.argv[2]], sys.argv[1])
