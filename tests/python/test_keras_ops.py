"""The Keras backend's operations against NumPy and SciPy in float64."""

import os

import numpy as np
import pytest

os.environ["KERAS_BACKEND"] = "surefit"
pytest.importorskip("keras_surefit")
ops = pytest.importorskip("keras").ops
scipy = pytest.importorskip("scipy")
surefit = pytest.importorskip("surefit")

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype("float32")


def floats(*values):
    return np.array(values, "float32")


X, Y, CUBE, SQUARES = normal(3, 5), normal(3, 5), normal(2, 3, 4), normal(2, 4, 4)
UNIT = np.tanh(X)
HOLES = np.where(X > 0.8, np.nan, X)
TIES = np.round(normal(2, 11))
EDGES = floats(0, -0.0, 1e-20, -1, 1, 3e30, np.inf, -np.inf, np.nan)
WIDE = RNG.integers(-(2**31), 2**31, (2, 7)).astype("int32")
LABELS = np.array([4, 0, 2], "int32")
IMAGE = normal(2, 6, 5, 3)


def like_numpy(name, *inputs, **options):
    ours, theirs = getattr(ops, name), getattr(np, name)
    return case(name, lambda *x: ours(*x, **options), lambda *x: theirs(*x, **options), *inputs)


def case(name, ours, reference, *inputs):
    return pytest.param(ours, reference, inputs, id=name)


def einsum(subscripts, *shapes):
    ours, theirs = (lambda *x, m=m: m.einsum(subscripts, *x) for m in (ops, np))
    return case(subscripts, ours, theirs, *(normal(*shape) for shape in shapes))


def causal_attention(q, k, v):
    scores = np.einsum("bthd,bshd->bhts", q, k) / np.sqrt(q.shape[-1])
    scores = np.where(np.tri(q.shape[1], dtype=bool), scores, -np.inf)
    return np.einsum("bhts,bshd->bthd", scipy.special.softmax(scores, -1), v)


def ctc_by_listing_paths(logits):
    """The labels 1, 1 in four steps, with 0 as the blank."""
    paths = [(1, 0, 1, 0), (1, 0, 1, 1), (1, 1, 0, 1), (1, 0, 0, 1), (0, 1, 0, 1)]
    p = scipy.special.softmax(logits[0], -1)
    return -np.log([sum(p[range(4), path].prod() for path in paths)])


def warped(mode):
    places = normal(2, 20) * 6
    theirs = {"wrap": "grid-wrap", "constant": "grid-constant"}.get(mode, mode)
    return case(
        f"map_coordinates-{mode}",
        lambda x: ops.image.map_coordinates(x, places, 1, mode, 2),
        lambda x: scipy.ndimage.map_coordinates(x, places, order=1, mode=theirs, cval=2),
        X,
    )


def parts(z):
    return np.stack([z.real, z.imag])


SMOOTH = [
    *(like_numpy(name, X * 3) for name in "arctan arcsinh sinh cosh sinc cbrt exp2 i0".split()),
    *(like_numpy(name, UNIT) for name in "arcsin arccos arctanh tan".split()),
    *(like_numpy(name, X, Y) for name in "arctan2 hypot logaddexp kron inner vdot".split()),
    *(like_numpy(name, CUBE, axis=1) for name in "cumsum cumprod sort median diff std".split()),
    like_numpy("arccosh", abs(X) + 1.1),
    like_numpy("quantile", CUBE, q=[0.1, 0.75], axis=(0, 2), keepdims=True),
    like_numpy("diagonal", CUBE, offset=-1, axis1=2, axis2=1),
    like_numpy("diag", X[0], k=-2),
    like_numpy("roll", CUBE, shift=(1, -5), axis=(1, 2)),
    like_numpy("repeat", X, repeats=2, axis=0),
    like_numpy("pad", X, pad_width=((4, 0), (1, 2)), mode="reflect"),
    like_numpy("pad", X, pad_width=((1, 0), (1, 2)), constant_values=7),
    like_numpy("tensordot", CUBE, SQUARES, axes=((0, 2), (0, 1))),
    like_numpy("correlate", X[0, :2], Y[0], mode="same"),
    einsum("abc,cde->abde", (2, 3, 4), (4, 2, 5)),
    einsum("aecd,abcd->acbe", (2, 3, 2, 4), (2, 5, 2, 4)),
    einsum("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    einsum("iji,j,k->ki", (3, 2, 3), (2,), (4,)),
    case("tile", lambda x: ops.tile(x, (2, 1, 3)), lambda x: np.tile(x, (2, 1, 3)), X),
    case("det", ops.det, np.linalg.det, SQUARES),
    case("solve", ops.solve, np.linalg.solve, SQUARES + 3 * np.eye(4, dtype="f")[::-1], SQUARES),
    case(
        "cholesky",
        lambda x: ops.cholesky(x @ x.T),
        lambda x: np.linalg.cholesky(x @ x.T),
        X,
    ),
    case("erfc", lambda x: ops.log(ops.erfc(x)), lambda x: np.log(scipy.special.erfc(x)), UNIT * 3),
    case("erfinv", ops.erfinv, scipy.special.erfinv, UNIT),
    case(
        "rfft",
        lambda x: ops.stack(ops.rfft(x)),
        lambda x: parts(np.fft.rfft(x)),
        normal(90) / 4,
    ),
    case(
        "irfft",
        lambda a, b: ops.irfft((a, b)),
        lambda a, b: np.fft.irfft(a + 1j * b),
        X,
        Y,
    ),
    case(
        "segment_max",
        lambda x: ops.segment_max(x, np.int32([1, 0, 1, -1, 1]), 2),
        lambda x: np.stack([x[1], x[::2].max(0)]),
        X.T,
    ),
    case("top_k", lambda x: ops.top_k(x, 2)[0], lambda x: -np.sort(-x)[:, :2], X),
    case("gelu", lambda x: ops.gelu(x, False), lambda x: x * scipy.special.ndtr(x), X),
    case(
        "attention",
        lambda *x: ops.dot_product_attention(*x, is_causal=True),
        causal_attention,
        *normal(3, 2, 3, 2, 4),
    ),
    case(
        "saturated-softmax-crossentropy",
        lambda x: ops.sparse_categorical_crossentropy(LABELS, ops.softmax(x)),
        lambda x: -scipy.special.log_softmax(x, -1)[range(3), LABELS],
        X * 40,
    ),
    case(
        "saturated-sigmoid-crossentropy",
        lambda x: ops.binary_crossentropy(Y > 0, ops.sigmoid(x)),
        lambda x: np.logaddexp(0, np.where(Y > 0, -x, x)),
        X * 40,
    ),
    case(
        "ctc_loss",
        lambda x: ops.ctc_loss(np.array([[1, 1, 2]]), x, np.array([2]), np.array([4])),
        ctc_by_listing_paths,
        normal(1, 5, 3),
    ),
    case(
        "channels-first-conv",
        lambda x, k: ops.conv(x[None, None], k[..., None, None], 1, "same", "channels_first")[0, 0],
        lambda x, k: scipy.ndimage.correlate(x, k, mode="constant"),
        X,
        Y[:, :3],
    ),
    case(
        "adaptive_average_pool",
        lambda x: ops.adaptive_average_pool(x, 2),
        lambda x: np.stack([x[:, :2].mean(1), x[:, 1:].mean(1)], 1),
        CUBE,
    ),
    case(
        "resize",
        lambda x: ops.image.resize(x, (9, 10)),
        lambda x: scipy.ndimage.zoom(x, (1, 1.5, 2, 1), order=1, mode="nearest", grid_mode=True),
        IMAGE,
    ),
    *(warped(mode) for mode in ("constant", "nearest", "wrap", "mirror", "reflect")),
]

EXACT = [
    *(like_numpy(name, EDGES) for name in "arctan arcsinh signbit isinf trunc".split()),
    *(
        like_numpy(name, HOLES, axis=1)
        for name in "nanvar nanmax nanmedian nanargmax median".split()
    ),
    *(like_numpy(name, *WIDE) for name in "bitwise_and bitwise_or bitwise_xor gcd fmod".split()),
    *(
        like_numpy(f"{side}_shift", WIDE[0], np.int32([0, 1, 5, 16, 30, 31, 9]))
        for side in ("left", "right")
    ),
    like_numpy("arctan2", EDGES[:, None], EDGES[[0, 1, 3, 6, 7]]),
    like_numpy("sort", EDGES),
    like_numpy("power", np.int32([3, -7, 2]), np.int32([19, 11, 0])),
    like_numpy("matmul", WIDE // 1024, np.arange(21, dtype="int32").reshape(7, 3)),
    like_numpy("searchsorted", np.sort(TIES[0]), TIES, side="right"),
    like_numpy("digitize", TIES, floats(1, 0, -1)),
    like_numpy("isin", TIES, floats(1, -2)),
    case("argsort", ops.argsort, lambda x: np.argsort(x, kind="stable"), TIES),
    case("histogram", lambda x: ops.histogram(x, 4)[0], lambda x: np.histogram(x, 4)[0], X[0]),
]


def widened(inputs):
    return [x.astype("float64") if x.dtype.kind == "f" else x for x in inputs]


@pytest.mark.parametrize(("ours", "reference", "inputs"), SMOOTH + EXACT)
def test_values_match_the_reference_eagerly_and_compiled(ours, reference, inputs):
    expected = np.asarray(reference(*widened(inputs)))
    tolerance = 2e-5 if expected.dtype.kind == "f" else 0
    for function in (ours, surefit.compile(ours)):
        result = np.asarray(function(*map(surefit.tensor, inputs)))
        assert (result.shape, result.dtype.kind) == (expected.shape, expected.dtype.kind)
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float16", 2e-3), ("bfloat16", 2e-2), ("float64", 1e-11)]
)
@pytest.mark.parametrize(("ours", "reference", "inputs"), SMOOTH)
def test_other_floats_keep_their_dtype_and_its_precision(
    ours, reference, inputs, dtype, tolerance, request
):
    tensors = [surefit.tensor(x, dtype) for x in inputs]
    expected = reference(*(x.numpy().astype("float64") for x in tensors))
    result = ours(*tensors)
    at_least_float32 = any(name in request.node.name for name in ("fft", "ctc_loss"))
    assert result.dtype == ("float32" if at_least_float32 and "16" in dtype else dtype)
    assert np.abs(result.numpy() - expected).max() <= tolerance * np.abs(expected).max()


@pytest.mark.parametrize(("ours", "reference", "inputs"), SMOOTH)
def test_gradients_match_finite_differences(ours, reference, inputs):
    rng = np.random.default_rng(1)
    tensors = [surefit.tensor(x) for x in inputs]
    with surefit.GradientTape() as tape:
        tape.watch(tensors)
        result = ours(*tensors)
        weights = rng.normal(size=result.shape).astype("float32")
        total = ops.sum(result * weights)
    for i, gradient in enumerate(tape.gradient(total, tensors)):
        direction = rng.normal(size=inputs[i].shape)
        ahead, behind = widened(inputs), widened(inputs)
        ahead[i] += 1e-6 * direction
        behind[i] -= 1e-6 * direction
        slope = np.sum((reference(*ahead) - reference(*behind)) * weights) / 2e-6
        assert np.sum(np.asarray(gradient) * direction) == pytest.approx(slope, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("label", [-1, 5, 1.5])
def test_a_label_that_is_no_class_is_an_error(label):
    with pytest.raises(ValueError, match="out of range"):
        ops.sparse_categorical_crossentropy(np.array([0, label, 1]), X, from_logits=True)


def test_a_shape_that_depends_on_values_works_eagerly_and_says_so_when_traced():
    np.testing.assert_array_equal(ops.nonzero(TIES), np.nonzero(TIES))
    with pytest.raises(TypeError, match=r"`nonzero`.*eagerly"):
        surefit.compile(ops.nonzero)(TIES)


def test_a_decomposition_by_numpy_refuses_a_gradient():
    x = surefit.tensor(X)
    with surefit.GradientTape() as tape:
        tape.watch(x)
        q, r = ops.qr(x)
        total = ops.sum(r) + ops.sum(x)
    np.testing.assert_allclose(q @ r, X, atol=1e-5)
    with pytest.raises(NotImplementedError, match="no gradient for `qr`"):
        tape.gradient(total, x)


def test_a_row_of_nothing_but_nan_has_no_maximum():
    x = np.array([[np.nan, np.nan], [np.nan, -2]])
    np.testing.assert_array_equal(ops.nanmax(x, 1), [np.nan, -2])
    np.testing.assert_array_equal(ops.nanargmin(x, 1), [-1, 1])


def test_eig_gives_real_eigenvalues_and_refuses_others():
    a = floats([2, 1], [0, -3])
    values, vectors = ops.eig(a)
    assert sorted(values.tolist()) == [-3, 2]
    np.testing.assert_allclose(a @ vectors, vectors * values, atol=1e-6)
    with pytest.raises(NotImplementedError, match="complex eigenvalues"):
        ops.eig(floats([0, -1], [1, 0]))


def test_jvp_is_the_derivative_along_the_tangents():
    def push(x, u, v):
        return ops.jvp(lambda a, b: {"y": ops.sin(a) * b, "c": ops.ones(2)}, (x, x), (u, v))[1]

    for function in (push, surefit.compile(push)):
        result = function(*map(surefit.tensor, (X, Y, UNIT)))
        np.testing.assert_allclose(result["y"], np.cos(X) * X * Y + np.sin(X) * UNIT, atol=1e-6)
        assert result["c"].tolist() == [0, 0]


def test_a_missing_operation_is_named():
    from keras_surefit.src.ops import linalg

    with pytest.raises(AttributeError, match=r"no operation `linalg\.schur`"):
        linalg.schur(SQUARES)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8", "int64", "bool"])
def test_a_few_greatest_come_in_order_with_ties_and_nan_first(dtype):
    rng = np.random.default_rng(0)
    for shape, k in ((200,), 12), ((3, 2, 64), 4), ((5, 16), 1), ((0, 32), 2):
        x = rng.integers(0, 2 if dtype == "bool" else 40, shape).astype("float64")
        if "float" in dtype:
            x[x == 7], x[x == 8] = np.nan, np.inf
        expected = np.lexsort((-np.nan_to_num(x), ~np.isnan(x)))[..., :k]
        np.testing.assert_array_equal(ops.top_k(ops.cast(x, dtype), k)[1], expected)


@pytest.mark.parametrize("length", [1, 2, 255, 256, 257, 315, 400, 1024, 4096, 5000])
def test_a_real_transform_of_any_length_is_numpys(length):
    x = np.random.default_rng(0).normal(size=(2, 3, 300)).astype("float32")
    expected = np.fft.rfft(x.astype("float64"), length)
    np.testing.assert_allclose(
        np.array(ops.rfft(x, length)), [expected.real, expected.imag], atol=1e-4
    )
