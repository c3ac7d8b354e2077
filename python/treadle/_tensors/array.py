"""The class Tensor."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from treadle import _core
from treadle._tensors import exchange
from treadle._tensors.arguments import Axes, Shape, axes_of, handle_of, index_item, operand, sizes
from treadle._tensors.base import TensorBase
from treadle._tensors.dtypes import COMPLEX, WHOLE, DType, DTypeLike, as_dtype
from treadle.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

TensorLike: TypeAlias = "Tensor | ArrayLike"
_Operator: TypeAlias = "Callable[[Tensor, TensorLike], Tensor]"


def wrap(handle: _core.TensorHandle) -> Tensor:
    """The Tensor that holds this handle."""
    result = object.__new__(Tensor)
    result._handle = handle
    return result


def binary(name: str, a: TensorLike, b: TensorLike) -> Tensor:
    """The library's function of two operands."""
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        a = Tensor(a)
    return wrap(_core.binary(name, operand(a, b), operand(b, a)))


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """`x + y`, `y + x` and `x += y`, for any of the library's functions of two operands."""
    return (
        lambda x, y: binary(name, x, y),
        lambda x, y: binary(name, y, x),
        lambda x, y: x._update(binary(name, x, y)),
    )


def _logical_operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    return (
        lambda x, y: x._logical(name, y),
        lambda x, y: x._logical(name, y),
        lambda x, y: x._update(x._logical(name, y)),
    )


class Tensor(TensorBase):
    """Values of one dtype on one device. Operators, broadcasting and indexing follow NumPy, and gradients PyTorch.

    `Tensor(data)` copies numbers, nested lists or any array. Python's floats become float32, and its integers int64.
    """

    __slots__ = ()

    def __init__(
        self, data: TensorLike, dtype: DTypeLike = None, *, device: str | None = None, requires_grad: bool = False
    ) -> None:
        wanted = None if dtype is None else as_dtype(dtype)
        if isinstance(data, Tensor):
            handle = _core.unary("copy", _core.cast(data._handle.detach(), (wanted or data.dtype).value))
        else:
            handle = exchange.copied(data, wanted)
        self._handle = handle if device is None else handle.to(device)
        self.requires_grad_(requires_grad)

    def to(self, device: str) -> Tensor:
        """Itself on "cpu", "cuda", "cuda:N" or "auto"; a copy unless it is there. Gradients flow back."""
        return wrap(self._handle.to(device))

    def astype(self, dtype: DTypeLike) -> Tensor:
        """A copy in another dtype. A value that an integer dtype cannot hold is an error."""
        code = as_dtype(dtype).value
        return self.copy() if code == self._handle.dtype else wrap(_core.cast(self._handle, code))

    def copy(self) -> Tensor:
        """A contiguous copy, which gradients flow through."""
        return wrap(_core.unary("copy", self._handle))

    def contiguous(self) -> Tensor:
        """Its values in row-major order; a copy unless they already are."""
        return wrap(_core.unary("contiguous", self._handle))

    # Gradients

    @property
    def requires_grad(self) -> bool:
        """Whether it is a parameter, or was computed from one while gradients were on."""
        return self._handle.taped

    @requires_grad.setter
    def requires_grad(self, on: bool) -> None:
        self.requires_grad_(on)

    def requires_grad_(self, on: bool = True) -> Self:
        """Makes it a parameter, whose gradient `backward` keeps, or takes it off the tape."""
        handle = self._handle
        if on != handle.taped:
            self._handle = _core.make_parameter(handle) if on else handle.detach()
        return self

    @property
    def grad(self) -> Tensor | None:
        """A parameter's sum of the gradients that `backward` found; None before the first. Assign None to clear it."""
        found = _core.gradient(self._handle)
        return None if found is None else wrap(found)

    @grad.setter
    def grad(self, values: Tensor | None) -> None:
        if values is not None or self.requires_grad:
            _core.set_gradient(self._handle, None if values is None else handle_of(values, self))

    def backward(self, gradient: TensorLike | None = None, *, retain_graph: bool = False) -> None:
        """Adds to `grad` of each parameter that it depends on. Unless it is one value, it needs its own `gradient`."""
        _core.backward(self._handle, [] if gradient is None else [handle_of(gradient, self)], retain_graph)

    def detach(self) -> Tensor:
        """The same memory, off the tape."""
        return wrap(self._handle.detach())

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._values().copy(), self.dtype.name, self.device, self.requires_grad)

    # Indexing

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("A tensor without dimensions has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: TensorLike) -> bool:
        return bool(binary("equal", self, value).any())

    def _index_items(self, key: Any) -> list[object]:
        return [index_item(item, self) for item in (key if isinstance(key, tuple) else (key,))]

    def __getitem__(self, key: Any) -> Tensor:
        items = self._index_items(key)
        part = wrap(_core.index(self._handle, items, None))
        return part.copy() if part.ndim == 0 and Ellipsis not in items else part  # one value is no view, as in NumPy

    def __setitem__(self, key: Any, values: TensorLike) -> None:
        handle = self._handle
        given = values._handle if isinstance(values, Tensor) else exchange.copied(values, self.dtype).to(self.device)
        written = _core.index(handle, self._index_items(key), given)
        if written.taped and not written.is_parameter:
            self._handle = written

    # Shapes

    def reshape(self, *shape: Shape) -> Tensor:
        """The same values in a shape with at most one -1; a view if it is contiguous."""
        return wrap(_core.reshape(self._handle, [size for part in shape for size in sizes(part)]))

    def flatten(self) -> Tensor:
        """A copy with one dimension."""
        return self.copy().reshape(self.size)

    def transpose(self, *axes: Shape) -> Tensor:
        """A view with its dimensions in this order, or else reversed."""
        order = [axis for part in axes for axis in sizes(part)] or list(reversed(range(self.ndim)))
        return wrap(_core.permute(self._handle, order))

    def swapaxes(self, first: int, second: int) -> Tensor:
        """A view with two dimensions swapped."""
        return wrap(_core.swap_dimensions(self._handle, first, second))

    @property
    def T(self) -> Tensor:
        """A view with its dimensions reversed."""
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions swapped."""
        return self.swapaxes(-2, -1)

    def squeeze(self, axis: int | None = None) -> Tensor:
        """Without this dimension of size 1, or without all of them."""
        if axis is None:
            return self.reshape([size for size in self.shape if size != 1])
        return wrap(_core.along("squeeze", self._handle, axis))

    def unsqueeze(self, axis: int) -> Tensor:
        """A view with a new dimension of size 1."""
        return wrap(_core.along("unsqueeze", self._handle, axis))

    # Reductions

    def _reduce(self, name: str, axis: Axes, keepdims: bool) -> Tensor:
        return wrap(_core.reduce(name, self._handle, axes_of(axis), bool(keepdims)))

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """The variance: the sum of the squared deviations, over their count less `ddof`."""
        return wrap(_core.spread(self._handle, axes_of(axis), bool(keepdims), ddof, False))

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """The square root of `var`."""
        return wrap(_core.spread(self._handle, axes_of(axis), bool(keepdims), ddof, True))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The sum, over these dimensions or else all."""
        return self._reduce("sum", axis, keepdims)

    def prod(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The product, over these dimensions or else all."""
        return self._reduce("prod", axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The mean, over these dimensions or else all."""
        return self._reduce("mean", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The greatest value, over these dimensions or else all."""
        return self._reduce("max", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The least value, over these dimensions or else all."""
        return self._reduce("min", axis, keepdims)

    def argmax(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The int32 index of the first greatest value, over these dimensions or else all."""
        return self._reduce("argmax", axis, keepdims)

    def argmin(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The int32 index of the first least value, over these dimensions or else all."""
        return self._reduce("argmin", axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Whether any value is not 0, over these dimensions or else all."""
        return self._reduce("any", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """Whether no value is 0, over these dimensions or else all."""
        return self._reduce("all", axis, keepdims)

    # Operators

    def _logical(self, name: str, other: TensorLike) -> Tensor:
        second = handle_of(other, self)
        if self.dtype is not DType.bool or second.dtype != self._handle.dtype:
            raise TypeError("The operators &, |, ^ and ~ take booleans only. Compare with 0 first.")
        return wrap(_core.pairwise(name, self._handle, second))

    def _update(self, result: Tensor) -> Tensor:
        """`x += y`. On the tape it is `x = x + y`, so that what was saved of x stays as it is."""
        if result.requires_grad and not self._handle.is_parameter:
            return result
        widens = [kind for kind in ((DType.bool,), WHOLE) if self.dtype in kind and result.dtype not in kind]
        if widens or result.shape != self.shape or (result.dtype in COMPLEX and self.dtype not in COMPLEX):
            raise InvalidArgumentError(
                f"The result is {result.dtype} {result.shape}, which {self.dtype} {self.shape} cannot hold."
            )
        self[...] = result
        return self

    def __neg__(self) -> Tensor:
        return wrap(_core.unary("negative", self._handle))

    def __pos__(self) -> Tensor:
        return self.copy()

    def __abs__(self) -> Tensor:
        return wrap(_core.unary("abs", self._handle))

    def __invert__(self) -> Tensor:
        return self._logical("logical_xor", True)

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: Any) -> Tensor:  # type: ignore[override]
        return binary("equal", self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: Any) -> Tensor:  # type: ignore[override]
        return binary("not_equal", self, other) if _is_numeric(other) else NotImplemented

    def __matmul__(self, other: TensorLike) -> Tensor:
        return wrap(_core.pairwise("matmul", self._handle, handle_of(other, self)))

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return wrap(_core.pairwise("matmul", handle_of(other, self), self._handle))

    def __imatmul__(self, other: TensorLike) -> Tensor:
        return self._update(self @ other)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __lt__ = _operators("less")[0]
    __le__ = _operators("less_equal")[0]
    __gt__ = _operators("greater")[0]
    __ge__ = _operators("greater_equal")[0]
    __and__, __rand__, __iand__ = _logical_operators("logical_and")
    __or__, __ror__, __ior__ = _logical_operators("logical_or")
    __xor__, __rxor__, __ixor__ = _logical_operators("logical_xor")


def _is_numeric(value: object) -> bool:
    return isinstance(value, numbers.Number | list | tuple) or hasattr(value, "__array__")


def _restore(kind: type[Tensor], values: NDArray[Any], dtype: str, device: str, requires_grad: bool) -> Tensor:
    result = object.__new__(kind)
    Tensor.__init__(result, values, dtype, device=device, requires_grad=requires_grad)
    return result
