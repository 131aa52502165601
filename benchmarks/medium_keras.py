"""Times a medium model in Keras: medium_keras.py MODEL POLICY STEPS BATCH.

On JAX, the data is on the device and an epoch of Keras's own step is one `lax.scan`. On any other
backend it is plain `fit`.
"""

import sys
from typing import Any

from keras_fit import keras
from medium_models import MODELS, Job
from medium_row import EPOCHS, end_epoch, print_row, with_batch


def by_fit(job: Job, stamps: list[float]) -> float:
    model, x, y, batch = job
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: end_epoch(stamps))
    history = model.fit(x, y, batch_size=batch, epochs=EPOCHS, verbose=0, callbacks=[clock])
    return float(history.history["loss"][-1])


def by_scan(job: Job, stamps: list[float]) -> float:
    import jax

    model, x, y, batch = job
    model._symbolic_build(data_batch=(x[:batch], y[:batch]))
    groups = [model.trainable_variables, model.non_trainable_variables]
    groups += [model.optimizer.variables, model.metrics_variables]
    state = tuple([variable.value for variable in group] for group in groups)

    def epoch(state: Any, x: Any, y: Any, key: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            logs, state = model.train_step(state, (x[rows], y[rows]))
            return state, logs["loss"]

        return jax.lax.scan(step, state, jax.random.permutation(key, len(x)).reshape(-1, batch))

    compiled, data = jax.jit(epoch, donate_argnums=0), jax.device_put((x, y))
    for number in range(EPOCHS):
        state, losses = compiled(state, *data, jax.random.key(number))
        loss = float(losses[-1])
        end_epoch(stamps)
    return loss


def main(name: str, policy: str, steps: int, batch: int) -> None:
    keras.config.set_dtype_policy(policy)
    job = with_batch(MODELS[name](steps), steps, batch)
    entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    job[0].compile("adam", entropy, metrics=["accuracy"])
    stamps: list[float] = []
    loss = (by_scan if keras.backend.backend() == "jax" else by_fit)(job, stamps)
    print_row(stamps, steps, job[3], loss)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
