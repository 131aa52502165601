"""tf.config and its kin, on the CPU alone and with two cards that only answer questions."""

import os
from types import SimpleNamespace

import pytest

import surefit

tf = pytest.importorskip("surefit.tensorflow")


@pytest.fixture
def cards(monkeypatch):
    from surefit.tensorflow import _devices

    found = surefit.list_devices()[:1]
    monkeypatch.setenv("SUREFIT_DEVICE", "auto")
    monkeypatch.setattr(surefit, "list_devices", lambda: found)
    monkeypatch.setattr(_devices, "settings", _devices._Settings())

    def add(count):
        found.extend(
            SimpleNamespace(device=f"gpu:{n}", name=f"Card {n}", detail="sm_86, 8", memory_bytes=9)
            for n in range(count)
        )
        return tf.config.list_physical_devices("GPU")

    return add


def test_without_a_gpu(cards):
    assert cards(0) == []
    assert tf.config.list_physical_devices() == [("/physical_device:CPU:0", "CPU")]
    assert (tf.test.gpu_device_name(), tf.test.is_gpu_available()) == ("", False)
    with tf.device("/job:localhost/replica:0/task:0/device:CPU:0"):
        assert surefit._engine.scope_device() == "cpu"
    with pytest.warns(UserWarning, match="there is no device '/GPU:0'"), tf.device("/GPU:0"):
        assert surefit._engine.scope_device() is None
    tf.config.set_soft_device_placement(False)
    with pytest.raises(RuntimeError, match="there is no device '/GPU:0'"):
        tf.device("/GPU:0")
    with pytest.raises(ValueError, match="expected a device such as"):
        tf.device("the fast one")


def test_a_strategy_on_one_device_runs_a_step(cards):
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        assert tf.distribute.get_strategy() is strategy
    losses = strategy.run(lambda x: x * 2, args=(tf.constant([1.0, 2.0]),))
    assert (strategy.num_replicas_in_sync, float(strategy.reduce("sum", losses, 0))) == (1, 6)
    assert os.environ["SUREFIT_DEVICE"] == "auto"


def test_eager_training_beside_an_idle_card_is_reported_once(cards, monkeypatch, recwarn):
    from surefit.tensorflow import _idle_gpu

    def train():
        monkeypatch.setattr(_idle_gpu, "watch", _idle_gpu.IdleGpuWatch())
        weight = tf.Variable(1.0)
        for _ in range(3):
            with tf.GradientTape() as tape:
                loss = weight * weight
            assert tape.gradient(loss, weight) == 2
        return sum("[gpu-idle]" in str(warning.message) for warning in recwarn)

    monkeypatch.setattr(_idle_gpu, "PATIENCE_SECONDS", 0)
    assert train() == 0
    cards(1)
    with tf.device("/CPU:0"):
        assert train() == 0
    assert train() == 1


def test_hidden_cards_are_not_used(cards):
    gpus = cards(2)
    details = tf.config.experimental.get_device_details(gpus[1])
    assert details == {"device_name": "Card 1", "compute_capability": (8, 6)}
    tf.config.set_visible_devices(gpus[1], "GPU")
    assert os.environ["SUREFIT_DEVICE"] == "gpu:1"
    assert tf.config.list_logical_devices("GPU") == [("/device:GPU:0", "GPU")]
    listed = tf.python.client.device_lib.list_local_devices()
    assert "Card 1" in listed[1].physical_device_desc
    tf.config.set_visible_devices([], "GPU")
    assert (os.environ["SUREFIT_DEVICE"], tf.test.is_gpu_available()) == ("cpu", False)


def test_a_mirrored_strategy_is_every_gpu(cards, monkeypatch):
    cards(2)
    monkeypatch.setattr(surefit, "device", lambda name: tf.device(None))
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        pass
    assert (os.environ["SUREFIT_DEVICE"], strategy.num_replicas_in_sync) == ("gpu:all", 2)
    with pytest.raises(NotImplementedError, match="train_step"):
        strategy.run(print)


def test_a_memory_limit_is_the_cap(cards, monkeypatch):
    from surefit.tensorflow.config import _placement

    (gpu,), caps = cards(1), []
    monkeypatch.setattr(surefit, "set_gpu_memory_limit", caps.append)
    monkeypatch.setattr(_placement, "_configurations", {})
    limit = tf.config.LogicalDeviceConfiguration(memory_limit=512)
    tf.config.experimental.set_virtual_device_configuration(gpu, [limit])
    assert caps == [512 * 2**20]
    with pytest.raises(RuntimeError, match="cannot split a device"):
        tf.config.set_logical_device_configuration(gpu, [limit, limit])


def test_threads_are_fixed_once_work_has_begun():
    surefit.list_devices()
    with pytest.raises(RuntimeError, match="SUREFIT_THREADS"):
        tf.config.threading.set_intra_op_parallelism_threads(1023)
    assert os.environ.get("SUREFIT_THREADS") != "1023"


def test_running_out_of_memory_is_tensorflows_error():
    with pytest.raises(tf.errors.ResourceExhaustedError, match="out of memory"):
        tf.ones((2**20, 2**20, 2**4))
