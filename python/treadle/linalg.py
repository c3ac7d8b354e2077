"""Linear algebra of real, finite matrices, under NumPy's names. Leading dimensions are a batch.

The work is done in float64 on the CPU, and the result has the input's dtype. Gradients flow through all of it.
"""

from treadle import _core
from treadle._tensors.arguments import Axes, handle_of
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.elementwise import of_one, of_two
from treadle.errors import InvalidArgumentError

__all__ = [
    "cdist",
    "cholesky",
    "cholesky_solve",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "matrix_rank",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]

cholesky = of_one("cholesky", "The lower triangular L for which L @ L.mT is the positive definite a.", __name__)
det = of_one("det", "The determinant.", __name__)
eigvals = of_one("eigvals", "The complex eigenvalues, in no particular order.", __name__)
eigvalsh = of_one("eigvalsh", "The eigenvalues of a symmetric matrix, ascending.", __name__)
inv = of_one("inv", "The inverse. A matrix that is singular to working precision is an error.", __name__)
svdvals = of_one("svdvals", "The singular values, descending.", __name__)
solve = of_two("solve", "The x for which a @ x is b, where b is a vector or has a column for each system.", __name__)
cholesky_solve = of_two("cholesky_solve", "`solve` for the matrix whose `cholesky` is a.", __name__)


def _two(method: str, a: TensorLike, complete: bool = False) -> tuple[Tensor, Tensor]:
    first, second = _core.decompose(method, handle_of(a), complete)
    return wrap(first), wrap(second)


def _three(method: str, a: TensorLike, complete: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    first, second, third = _core.decompose(method, handle_of(a), complete)
    return wrap(first), wrap(second), wrap(third)


def lu(a: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
    """(rows, lower, upper) of a square matrix, for which lower @ upper is a[rows]."""
    return _three("lu", a)


def qr(a: TensorLike, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """(q, r), where q has orthonormal columns. With the mode "complete", q is square."""
    if mode not in ("reduced", "complete"):
        raise InvalidArgumentError(f'qr: mode must be "reduced" or "complete", not {mode!r}.')
    return _two("qr", a, mode == "complete")


def svd(a: TensorLike, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """(u, singular values, vt). The gradient of a matrix that is not square needs `full_matrices=False`."""
    return _three("svd", a, full_matrices)


def eigh(a: TensorLike) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of a symmetric matrix, and a column for each. Only the lower triangle counts."""
    return _two("eigh", a)


def eig(a: TensorLike) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues, and a column of length 1 for each."""
    return _two("eig", a)


def slogdet(a: TensorLike) -> tuple[Tensor, Tensor]:
    """The determinant's sign, and the logarithm of its magnitude."""
    return _two("slogdet", a)


def solve_triangular(a: TensorLike, b: TensorLike, *, lower: bool = False) -> Tensor:
    """`solve`, where only the upper or the lower triangle of a counts."""
    return wrap(_core.solve_triangular(handle_of(a, b), handle_of(b, a), lower))


def lstsq(a: TensorLike, b: TensorLike, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest x that brings a @ x nearest to b, its squared errors, a's rank and a's singular values."""
    solution, residuals, rank, values = map(wrap, _core.least_squares(handle_of(a, b), handle_of(b, a), rcond))
    return solution, residuals, rank, values


def pinv(a: TensorLike, rcond: float | None = None) -> Tensor:
    """The pseudo-inverse. A singular value counts as 0 up to `rcond` times the greatest."""
    return wrap(_core.pseudo_inverse(handle_of(a), rcond))


def matrix_rank(a: TensorLike, *, rtol: float | None = None) -> Tensor:
    """How many singular values are above `rtol` times the greatest."""
    return wrap(_core.matrix_rank(handle_of(a), rtol))


def norm(x: TensorLike, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The Euclidean length; over both dimensions of a matrix, its Frobenius norm."""
    return wrap(handle_of(x))._reduce("norm", axis, keepdims)


def cdist(a: TensorLike, b: TensorLike, metric: str = "euclidean") -> Tensor:
    """From each row of a to each of b: "euclidean", "sqeuclidean", "cityblock", "chebyshev" or "cosine"."""
    return wrap(_core.distances(handle_of(a, b), handle_of(b, a), metric))
