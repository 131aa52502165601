"""DLPack, against NumPy, PyTorch and JAX."""

import ctypes
import gc
import os
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import surefit as sf

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

NO_GPU = pytest.mark.skipif(bool(sf._engine.gpu_problem()), reason="no usable GPU")
DEVICES = ["cpu", pytest.param("gpu:0", marks=NO_GPU, id="Gpu")]
DTYPES = sf._engine.DTYPES
BLOCK = np.arange(256, dtype="float32").reshape(4, 8, 8)
SMALL = (BLOCK % 100).astype("int32")  # Exact in every dtype.
VIEWS = {
    "transposed": lambda a: a.swapaxes(0, 2),
    "stepped": lambda a: a[1:, ::2, 3:5],
    "unaligned": lambda a: a.reshape(-1)[1:],
    "scalar": lambda a: a[1, 2, 3, ...],
    "empty": lambda a: a[:, :0],
}
READ_ONLY, IS_COPIED = 1, 2


class Opaque:
    """Only the protocol's methods, so that the consumer cannot take a short cut."""

    def __init__(self, array, **fixed):
        self.array, self.fixed = array, fixed

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | self.fixed)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def header(x, **options):
    """The flags and the address of the elements, from DLManagedTensorVersioned."""
    capsule = x.__dlpack__(max_version=(1, 0), **options)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return tuple((ctypes.c_uint64 * 5).from_address(pointer)[3:])


def address(x):
    return header(x)[1]


def torch_on(device):
    torch = pytest.importorskip("torch")
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch, device.replace("gpu", "cuda")


def jax_on(device):
    jax = pytest.importorskip("jax")
    if device != "cpu" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    return jax, jax.devices(device.partition(":")[0])[0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_round_trip_shares_memory_that_outlives_its_owner(device, dtype):
    x = sf.tensor(SMALL, dtype, device)
    y = sf.from_dlpack(Opaque(x), copy=False)
    assert (y.dtype, y.device) == (dtype, device)
    assert (address(y) == address(x)) == (dtype != "bool")
    assert address(sf.from_dlpack(Opaque(x))) != address(x)
    del x
    assert_array_equal(y.astype("int32"), SMALL != 0 if dtype == "bool" else SMALL)


@pytest.mark.parametrize("device", DEVICES)
def test_a_consumer_chooses_the_copy_and_the_device(device):
    x = sf.tensor(BLOCK, device=device)
    assert x.__dlpack_device__() == ((1, 0) if device == "cpu" else (2, 0))
    assert header(x) == header(x, copy=False, stream=-1) == (READ_ONLY, address(x))
    flags, copied = header(x, copy=True)
    assert flags == IS_COPIED and copied != address(x)
    assert_array_equal(np.from_dlpack(x, device="cpu"), BLOCK)
    assert_array_equal(sf.from_dlpack(Opaque(x, max_version=None)), BLOCK)
    with pytest.raises(BufferError, match="needs a copy"):
        x.__dlpack__(dl_device=(2, 0) if device == "cpu" else (1, 0), copy=False)
    with pytest.raises(BufferError, match="device type 8"):
        x.__dlpack__(dl_device=(8, 0))


@pytest.mark.parametrize(
    "view", [*VIEWS.values(), lambda a: a[::-1, :, ::-3], lambda a: np.broadcast_to(a[0], a.shape)]
)
def test_any_layout_from_numpy(view):
    assert_array_equal(sf.from_dlpack(view(BLOCK), copy=False), view(BLOCK), strict=True)


def test_borrowed_memory_goes_back_with_its_last_user():
    array = BLOCK.copy()
    alive = weakref.ref(array)
    capsule = sf.from_dlpack(array, copy=False).__dlpack__(max_version=(1, 0))
    del array
    assert alive() is not None
    del capsule
    assert alive() is None


def test_any_byte_but_zero_is_true():
    x = sf.from_dlpack(np.array([0, 1, 2, 255], "uint8").view(bool), copy=False)
    assert sf.ops.sum(x).item() == 3


def test_what_cannot_be_exchanged_is_named():
    with pytest.raises(sf.InputError, match="complex64"):
        sf.from_dlpack(np.zeros(2, "complex64"))
    with pytest.raises(sf.InputError, match="list"):
        sf.from_dlpack([1.0])
    with pytest.raises(sf.TracedValueError):
        sf.compile(lambda x: x.__dlpack__())(BLOCK)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_with_pytorch(device, dtype):
    torch, place = torch_on(device)
    expected = torch.from_numpy(SMALL).to(getattr(torch, dtype))
    x = sf.tensor(SMALL, dtype, device)
    theirs = torch.from_dlpack(x)
    assert (theirs.data_ptr(), theirs.dtype) == (address(x), expected.dtype)
    assert torch.equal(theirs.cpu(), expected)
    source = expected.to(place)
    ours = sf.from_dlpack(source, copy=False)
    assert (ours.dtype, ours.device) == (dtype, device)
    assert dtype == "bool" or address(ours) == source.data_ptr()
    assert_array_equal(ours.astype("int32"), expected.to(torch.int32).numpy())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("view", VIEWS)
def test_any_layout_from_pytorch(device, view):
    torch, place = torch_on(device)
    x = sf.from_dlpack(VIEWS[view](torch.from_numpy(BLOCK).to(place)), copy=False)
    assert_array_equal(x + 1, VIEWS[view](BLOCK) + 1, strict=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [name for name in DTYPES if "64" not in name])
def test_with_jax(device, dtype):
    jax, place = jax_on(device)
    source = jax.device_put(SMALL, place).astype(dtype)
    ours = sf.from_dlpack(source, copy=False)
    assert (ours.dtype, ours.device) == (dtype, device)
    assert dtype == "bool" or address(ours) == source.unsafe_buffer_pointer()
    assert_array_equal(ours.astype("int32"), source.astype("int32"))
    x = sf.tensor(SMALL, dtype, device)
    theirs = jax.numpy.from_dlpack(x)
    assert device == "cpu" or theirs.unsafe_buffer_pointer() == address(x)
    assert theirs.dtype == source.dtype and (theirs == source).all()


@NO_GPU
def test_gpu_errors_are_raised_before_the_memory_is_lent():
    x = sf.ops.gather(sf.tensor(BLOCK, device="gpu"), sf.tensor([9], device="gpu"))
    with pytest.raises(sf.InputError, match="range"):
        x.__dlpack__(stream=1)


# In each of these, one side's stream is held up for far longer than the other needs to go ahead.
CYCLES = 200_000_000
SIDE = 2048


def slowly(x):
    """`x` again, after some milliseconds of our stream's time."""
    identity = sf.tensor(np.eye(SIDE, dtype="float32"), device="gpu")
    slow = identity
    for _ in range(100):
        slow = slow @ identity
    return slow @ x


@NO_GPU
class TestGpuStreams:
    @pytest.fixture
    def torch(self):
        """On a stream of its own. Compiling and allocating would wait, so both are done first."""
        torch, _ = torch_on("gpu:0")
        with torch.cuda.stream(torch.cuda.Stream()):
            slowly(sf.ops.full((SIDE, SIDE), 0.0, "float32", "gpu") + 1).numpy()
            torch.cuda._sleep(1)
            torch.zeros(SIDE, SIDE, device="cuda").fill_(1).clone()
            torch.cuda.synchronize()
            yield torch

    def test_we_wait_for_the_producer(self, torch):
        source = torch.zeros(SIDE, SIDE, device="cuda")
        torch.cuda._sleep(CYCLES)
        source.fill_(3)
        assert (sf.from_dlpack(source, copy=False).numpy() == 3).all()

    def test_the_consumer_waits_for_us(self, torch):
        x = slowly(sf.ops.full((SIDE, SIDE), 4.0, "float32", "gpu"))
        assert (torch.from_dlpack(x).clone() == 4).all()

    def test_we_do_not_reuse_what_the_consumer_still_reads(self, torch):
        theirs = torch.from_dlpack(sf.ops.full((SIDE, SIDE), 5.0, "float32", "gpu"))
        torch.cuda._sleep(CYCLES)
        read = theirs.clone()
        del theirs
        gc.collect()
        others = [sf.ops.full((SIDE, SIDE), 6.0, "float32", "gpu") for _ in range(8)]
        assert (read == 5).all() and others[-1].numpy()[0, 0] == 6

    def test_the_producer_does_not_reuse_what_we_still_read(self, torch):
        read = slowly(sf.from_dlpack(torch.full((SIDE, SIDE), 7.0, device="cuda"), copy=False))
        others = [torch.full((SIDE, SIDE), 8.0, device="cuda") for _ in range(2)]
        assert (read.numpy() == 7).all() and (others[0] == 8).all()
