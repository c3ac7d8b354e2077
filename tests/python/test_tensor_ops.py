"""The functions and operators of tensors, beside NumPy's."""

import copy
import operator
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
import scipy.special
from treadle._tensors import creation, elementwise, gradients, reductions, shapes

import treadle

RANDOM = np.random.RandomState(0)
A, B = RANDOM.uniform(0.1, 0.9, (2, 3, 4))
SQUARE = RANDOM.normal(size=(4, 4))
POSITIVE = SQUARE @ SQUARE.T + np.eye(4)
WHOLE = RANDOM.randint(1, 6, (3, 4))
ODD = np.array([0, -1.5, 2.5, np.nan, np.inf])
COMPLEX = A + 1j * B


def agree(ours, theirs):
    if isinstance(theirs, tuple | list):
        for own, other in zip(ours, theirs, strict=True):
            agree(own, other)
        return
    assert np.shape(ours) == np.shape(theirs)
    assert np.asarray(ours).dtype.kind == np.asarray(theirs).dtype.kind
    np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-9, atol=1e-12)


def as_tensors(arguments):
    return [treadle.tensor(x) if isinstance(x, np.ndarray) else x for x in arguments]


def case(names, *arguments, **options):
    return [(name, arguments, options) for name in names.split()]


LIKE_NUMPY = [
    *case("sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh square", A),
    *case("abs sign negative floor ceil round trunc logical_not isnan isinf isfinite", ODD),
    *case("real imag conj angle abs", COMPLEX),
    *case("add subtract multiply divide floor_divide remainder power maximum minimum atan2 hypot", A, B[0]),
    *case("add subtract multiply divide floor_divide remainder power", WHOLE, 3),
    *case("equal not_equal less less_equal greater greater_equal", WHOLE, WHOLE[0]),
    *case("logical_and logical_or logical_xor", WHOLE > 2, WHOLE[0] > 2),
    *case("isclose allclose", A, A + 1e-5 * B),
    *case("matmul", A, B.T),
    *case("where", A > 0.5, A, 0.25),
    *case("clip", A, 0.3, 0.6),
    *case("clip", A, None, 0.6),
    *case("clip", A, 0.3, None),
    *case("einsum", "ij,kj->ik", A, B),
    *case("sum prod mean median max min argmax argmin var std cumsum cumprod sort argsort diff cov corrcoef", A),
    *case("sum prod mean median max min argmax argmin var std", A, 0, keepdims=True),
    *case("sum mean max", np.stack([A, B]), (0, 2)),
    *case("any all", WHOLE > 1, 1),
    *case("var std", A, 1, ddof=1),
    *case("cov corrcoef", A, rowvar=False),
    *case("cumsum cumprod sort argsort flip expand_dims", A, 0),
    *case("quantile", A, 0.3),
    *case("quantile", A, [0.3, 0.8], 1),
    *case("unique unique_all", np.array([3, 1, 3, 2, 1, 3])),
    *case("flatnonzero", WHOLE > 2),
    *case("bincount", WHOLE[0]),
    *case("bincount", WHOLE[0], minlength=9),
    *case("transpose flip trace diag tril triu zeros_like ones_like asarray", A),
    *case("squeeze", A[None, :, None]),
    *case("diag", A[0]),
    *case("diagonal tril triu roll repeat tile pad full_like", A, 2),
    *case("roll repeat", A, 2, 1),
    *case("reshape tile", A, (2, 3, 2)),
    *case("broadcast_to", A, (2, 3, 4)),
    *case("swapaxes moveaxis", np.stack([A, B]), 0, 2),
    *case("concatenate stack", [A, B], 1),
    *case("split", A, 2, 1),
    *case("split", A, [1, 3, 9], -1),
    *case("pad", A, [(1, 0), (2, 1)], "reflect"),
    *case("take", A, np.array([[0, -1]]), 1),
    *case("take", A, np.array([11, 5])),
    *case("take_along_axis", A, WHOLE % 3, 0),
    *case("zeros ones eye arange", 3, dtype="float64"),
    *case("full", (2, 3), 2**60 + 1),
    *case("arange", 2, 11, 3),
    *case("arange", 2**60, 0, -(2**58) - 1),
    *case("eye", 2, 4, 1),
    *case("linspace", 1, 2, 7, dtype=np.float64),
    *case("linalg.cholesky linalg.det linalg.inv linalg.slogdet linalg.eigvalsh", POSITIVE),
    *case("linalg.svdvals linalg.pinv linalg.matrix_rank linalg.norm", A),
    *case("linalg.norm", A, axis=1),
    *case("linalg.solve", SQUARE, A.T),
    *case("linalg.lstsq", A.T, B.T),
    *case("fft.fft fft.ifft fft.irfft fft.fft2 fft.ifft2 fft.irfft2", COMPLEX),
    *case("fft.rfft fft.rfft2", A),
    *case("fft.fft fft.rfft", A, 5, 0, "ortho"),
    *case("fft.fft2", A, (2, 5), norm="forward"),
    *case("fft.fftfreq", 5, 0.1),
]


@pytest.mark.parametrize(("name", "arguments", "options"), LIKE_NUMPY, ids=[row[0] for row in LIKE_NUMPY])
def test_a_function_gives_what_numpy_does(name, arguments, options):
    find = operator.attrgetter(name)
    agree(find(treadle)(*as_tensors(arguments), **options), find(np)(*arguments, **options))


LOWER = np.linalg.cholesky(POSITIVE)
OTHERS = [
    ("erf", (A,), scipy.special.erf(A)),
    ("logsumexp", (A * 2000, 1), scipy.special.logsumexp(A * 2000, 1)),
    ("cummax", (A, 1), np.maximum.accumulate(A, 1)),
    ("cummin", (A, 1), np.minimum.accumulate(A, 1)),
    ("top_k", (A, 2), (-np.sort(-A)[:, :2], np.argsort(-A)[:, :2])),
    ("scatter", (np.zeros(3), np.array([2, 0]), np.array([5.0, 6.0])), np.array([6.0, 0, 5])),
    ("linalg.cholesky_solve", (LOWER, A.T), np.linalg.solve(POSITIVE, A.T)),
    ("linalg.solve_triangular", (SQUARE, A.T), scipy.linalg.solve_triangular(SQUARE, A.T)),
    *[
        ("linalg.cdist", (A, B, metric), scipy.spatial.distance.cdist(A, B, metric))
        for metric in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")
    ],
]


@pytest.mark.parametrize(("name", "arguments", "expected"), OTHERS, ids=[row[0] for row in OTHERS])
def test_a_function_that_numpy_lacks(name, arguments, expected):
    agree(operator.attrgetter(name)(treadle)(*as_tensors(arguments)), expected)


def test_no_function_goes_untested():
    tested = {row[0] for row in LIKE_NUMPY + OTHERS}
    tested |= {"tensor", "from_dlpack", "save", "load", "set_threads", "grad", "no_grad", "is_grad_enabled"}
    assert {name for part in (creation, elementwise, gradients, reductions, shapes) for name in part.__all__} <= tested


def test_factors_multiply_to_their_matrix():
    linalg = treadle.linalg
    rows, lower, upper = linalg.lu(SQUARE)
    agree(lower @ upper, SQUARE[rows.numpy()])
    for mode, columns in (("reduced", 3), ("complete", 4)):
        q, r = linalg.qr(A.T, mode)
        agree(q @ r, A.T)
        agree(q.T @ q, np.eye(columns))
    u, values, vt = linalg.svd(A, full_matrices=False)
    agree(u * values @ vt, A)
    assert linalg.svd(A)[2].shape == (4, 4)
    values, vectors = linalg.eigh(POSITIVE)
    agree(vectors * values @ vectors.T, POSITIVE)
    values, vectors = linalg.eig(SQUARE)
    agree(SQUARE @ vectors, (vectors * values).numpy())
    agree(np.sort_complex(linalg.eigvals(SQUARE)), np.sort_complex(np.linalg.eigvals(SQUARE)))


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"]
)
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "uint8"])
def test_operators_promote_as_in_numpy(name, dtype):
    function, x = getattr(operator, name), WHOLE.astype(dtype)
    for other in (3, 2.0, 0.5, True, WHOLE[0].astype("int16"), A.astype("float32")):
        for ours, theirs in (
            (function(treadle.tensor(x), other), function(x, other)),
            (function(other, treadle.tensor(x)), function(other, x)),
        ):
            assert ours.dtype.name == theirs.dtype.name, other
            np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-5)


def test_numbers_keep_their_digits():
    assert (treadle.tensor([1]) + (2**60 + 1)).tolist() == [2**60 + 2]
    assert (treadle.ones(1, "float64") * [0.1]).tolist() == [0.1]
    assert treadle.arange(2**60, 2**60 + 2).tolist() == [2**60, 2**60 + 1]
    assert (treadle.ones(1) * 2j).tolist() == [2j]
    assert treadle.tensor(0.1, float).item() == 0.1


def test_logical_operators_take_booleans():
    a, b = treadle.tensor([True, True, False]), treadle.tensor([True, False, False])
    assert [(a & b).tolist(), (a | b).tolist(), (a ^ b).tolist()] == [[1, 0, 0], [1, 1, 0], [0, 1, 0]]
    assert (~b).tolist() == [False, True, True]
    with pytest.raises(TypeError, match="booleans"):
        treadle.tensor([1]) & treadle.tensor([2])


def test_an_operator_in_place_changes_the_memory():
    array = A.copy()
    x = treadle.from_dlpack(array)
    x += 1
    x[0] *= B[0]
    agree(array, np.concatenate([(A[:1] + 1) * B[0], A[1:] + 1]))
    whole = treadle.tensor(WHOLE)
    with pytest.raises(ValueError, match="cannot hold"):
        whole /= 2
    agree(whole, WHOLE)


@pytest.mark.parametrize("name", ["iand", "ior", "ixor", "imatmul"])
def test_the_other_operators_in_place_change_it_too(name):
    values, other = (SQUARE, POSITIVE) if name == "imatmul" else (A > 0.5, B > 0.5)
    ours, theirs = values.copy(), values.copy()
    getattr(operator, name)(treadle.from_dlpack(ours), treadle.tensor(other))
    getattr(operator, name)(theirs, other)
    np.testing.assert_allclose(ours, theirs)


def test_an_array_stays_itself_in_place_and_otherwise_gives_way():
    total = before = A.copy()
    total += treadle.tensor(B)
    assert total is before
    agree(total, A + B)
    w = treadle.tensor(B, requires_grad=True)
    with pytest.raises(BufferError, match="detach"):
        total += w
    (A / w).sum().backward()
    agree(w.grad, -A / B**2)
    for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"):
        function = getattr(operator, name)
        for left in (WHOLE, np.int64(3)):
            assert function(left, treadle.tensor(WHOLE[0])).tolist() == function(left, WHOLE[0]).tolist()


def test_an_array_may_stand_for_a_list_of_numbers():
    x = treadle.tensor(A)
    assert x.reshape(np.array([6, 2])).shape == (6, 2)
    assert [part.shape for part in treadle.split(x, np.array([1, 3]), 1)] == [(3, 1), (3, 2), (3, 1)]
    agree(treadle.quantile(x, np.array([0.1, 0.9])), np.quantile(A, [0.1, 0.9]))


def test_dtypes_follow_the_data():
    made = [treadle.tensor(x).dtype.name for x in ([1.5], [1], [True], [1j], A, [A[0]], np.float16(1))]
    assert made == ["float32", "int64", "bool", "complex64", "float64", "float64", "float16"]
    assert treadle.tensor(np.array([7], ">i4")).tolist() == [7]
    assert treadle.tensor(np.array([2**32 - 1], "uint32"), "int64").tolist() == [2**32 - 1]
    assert treadle.tensor([1 + 2**-8 + 2**-10], treadle.bfloat16).tolist() == [1 + 2**-7]


@pytest.mark.parametrize("dtype", list(treadle.DType))
def test_pickles_copies_and_files_keep_a_tensor(dtype, tmp_path):
    x = treadle.tensor(WHOLE, dtype).T
    clones = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x)]
    if "complex" not in dtype.name:
        treadle.save({"x": x}, tmp_path / "x.safetensors")
        clones.append(treadle.load(tmp_path / "x.safetensors")["x"])
    for clone in clones:
        assert (clone.dtype, clone.tolist()) == (dtype, x.tolist())
        clone[...] = 0
        assert x.tolist()[0][0] != 0


def test_a_tensor_behaves_as_a_python_object():
    x = treadle.tensor([[1.5, 2], [3, 4]], requires_grad=True)
    assert repr(x) == "Tensor([[1.5, 2. ],\n        [3. , 4. ]], dtype=float32, requires_grad=True)"
    assert (len(x), x.size, x.ndim, x.device, f"{x.sum():.2f}") == (2, 4, 2, "cpu", "10.50")
    assert [row.tolist() for row in x] == x.tolist()
    assert 3 in x and 7 not in x and x != None and {x: 1}[x] == 1  # noqa: E711
    assert "abc"[treadle.tensor(1)] == "b"


def test_draws_follow_their_seed_and_their_distribution():
    first, second = treadle.random.Generator(5), treadle.random.Generator(5)
    assert first.normal(size=4).tolist() == second.normal(size=4).tolist() != first.normal(size=4).tolist()
    size = 20_000
    for draws, mean, deviation in (
        (first.uniform(2, 8, size), 5, 3**0.5),
        (first.normal(1, 2, size), 1, 2),
        (first.laplace(1, 2, size), 1, 8**0.5),
        (first.gumbel(0, 2, size), 2 * np.euler_gamma, 2 * np.pi / 6**0.5),
        (first.exponential(3, size), 3, 3),
        (first.integers(2, 5, size), 3, (2 / 3) ** 0.5),
        (first.bernoulli(0.2, size), 0.2, 0.4),
        (first.choice([0, 2], size), 1, 1),
        (first.categorical(np.log(np.tile([0.8, 0.2], (size, 1)))), 0.2, 0.4),
    ):
        assert [draws.numpy().mean(), draws.numpy().std()] == pytest.approx([mean, deviation], rel=0.05)
    assert sorted(first.permutation(9).tolist()) == list(range(9))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: treadle.ones(3) + treadle.ones(4), treadle.InvalidArgumentError, r"\[3\].*\[4\]"),
        (lambda: treadle.ones(3).sum(2), ValueError, "no dimension 2"),
        (lambda: treadle.ones(3).reshape(2, 2), ValueError, "reshape"),
        (lambda: bool(treadle.ones(3)), ValueError, "not one value"),
        (lambda: treadle.ones(3, "uint32"), ValueError, "no dtype uint32"),
        (lambda: treadle.tensor(["a"]), TypeError, "holds numbers"),
        (lambda: treadle.tensor([300], "uint8"), treadle.Error, "300"),
        (lambda: treadle.ones(-1), treadle.Error, "impossible"),
        # Beyond any address space, so that without the check it fails in other words, and fills no memory.
        (lambda: treadle.broadcast_to(treadle.ones(1), (2**28, 2**27)) + 1, treadle.LimitError, "needs .* of memory"),
        (lambda: treadle.ones(3).to("gpu"), treadle.Error, "gpu"),
        (lambda: treadle.ones(3).to("cuda"), treadle.Error, "(?i)cuda"),
        (lambda: treadle.linalg.inv(np.ones((2, 2))), treadle.Error, "singular"),
        (lambda: treadle.fft.fft(A, norm="unit"), ValueError, '"ortho"'),
        (lambda: treadle.set_threads(treadle.ones(1).size), ValueError, "before the first tensor"),
    ],
)
def test_a_mistake_is_explained(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
