"""Sums, statistics, running results and sorting."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, cast

from treadle import _core
from treadle._tensors.arguments import Axes, axes_of, handle_of, is_several
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.elementwise import named

__all__ = [
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "corrcoef",
    "cov",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "diff",
    "flatnonzero",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "prod",
    "quantile",
    "sort",
    "std",
    "sum",
    "top_k",
    "unique",
    "unique_all",
    "var",
]


class _Reduction(Protocol):
    def __call__(self, x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor: ...


class _Running(Protocol):
    def __call__(self, x: TensorLike, axis: int | None = None) -> Tensor: ...


def _reduction(name: str, what: str) -> _Reduction:
    def reduce(x: TensorLike, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        return wrap(handle_of(x))._reduce(name, axis, keepdims)

    return named(reduce, name, f"{what}, over these dimensions or else all.")


def _running(name: str, what: str) -> _Running:
    def run(x: TensorLike, axis: int | None = None) -> Tensor:
        handle = handle_of(x)
        return wrap(_core.along(name, _core.reshape(handle, [-1]) if axis is None else handle, axis or 0))

    return named(run, name, f"The running {what} along a dimension, or else along all the values.")


sum = _reduction("sum", "The sum")
prod = _reduction("prod", "The product")
mean = _reduction("mean", "The mean")
median = _reduction("median", "The median")
max = _reduction("max", "The greatest value")
min = _reduction("min", "The least value")
argmax = _reduction("argmax", "The int32 index of the first greatest value")
argmin = _reduction("argmin", "The int32 index of the first least value")
any = _reduction("any", "Whether any value is not 0")
all = _reduction("all", "Whether no value is 0")
logsumexp = _reduction("logsumexp", "log(sum(exp(x))) without overflow")

cumsum = _running("cumsum", "sum")
cumprod = _running("cumprod", "product")
cummax = _running("cummax", "maximum")
cummin = _running("cummin", "minimum")


def var(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance: the sum of the squared deviations, over their count less `ddof`."""
    return wrap(handle_of(x)).var(axis, ddof=ddof, keepdims=keepdims)


def std(x: TensorLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `var`."""
    return wrap(handle_of(x)).std(axis, ddof=ddof, keepdims=keepdims)


def quantile(x: TensorLike, q: float | Sequence[float], axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The value below which the fraction q lies, interpolated linearly. Several add a first dimension."""
    fractions = [float(each) for each in (q if is_several(q) else [cast(float, q)])]
    found = wrap(_core.quantiles(handle_of(x), fractions, axes_of(axis), keepdims))
    return found if is_several(q) else found[0]


def _by_columns(x: TensorLike, rowvar: bool) -> _core.TensorHandle:
    table = wrap(handle_of(x))
    return (table.mT if rowvar else table)._handle


def cov(x: TensorLike, *, rowvar: bool = True, ddof: float = 1) -> Tensor:
    """The covariance matrix of a matrix's rows, or without `rowvar` of its columns."""
    return wrap(_core.covariance(_by_columns(x, rowvar), ddof))


def corrcoef(x: TensorLike, *, rowvar: bool = True) -> Tensor:
    """Pearson's correlations of a matrix's rows, or without `rowvar` of its columns."""
    return wrap(_core.unary("corrcoef", _by_columns(x, rowvar)))


def diff(x: TensorLike, *, axis: int = -1) -> Tensor:
    """Each value less the one before it."""
    return wrap(_core.along("diff", handle_of(x), axis))


def top_k(x: TensorLike, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The k greatest values from the greatest down, or the least from the least up, and their int32 indices."""
    values, indices = _core.top_k(handle_of(x), k, axis, largest)
    return wrap(values), wrap(indices)


def sort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The values in order. NaN counts as the greatest."""
    return wrap(_core.sort(handle_of(x), axis, descending, False))


def argsort(x: TensorLike, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The int32 indices that sort x. Equal values keep their order."""
    return wrap(_core.sort(handle_of(x), axis, descending, True))


class UniqueValues(NamedTuple):
    """The distinct values, where each first occurs, each value's place among them, and how often each occurs."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


def unique_all(x: TensorLike) -> UniqueValues:
    """The distinct values in order, with their indices and counts. All NaNs are one."""
    return UniqueValues(*map(wrap, _core.unique(handle_of(x))))


def unique(x: TensorLike) -> Tensor:
    """The distinct values in order. All NaNs are one."""
    return unique_all(x).values


def flatnonzero(x: TensorLike) -> Tensor:
    """The int32 row-major indices of the values that are not 0."""
    return wrap(_core.unary("nonzero", handle_of(x)))


def bincount(x: TensorLike, *, minlength: int = 0) -> Tensor:
    """How often each whole number from 0 to the greatest occurs."""
    values = wrap(handle_of(x))
    needed = int(values.max()) + 1 if values.size > 0 else 0
    return wrap(_core.counted("bincount", values._handle, needed if needed > minlength else minlength))
