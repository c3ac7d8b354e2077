"""The half of Tensor that only reads: what it holds, and its values as Python and other libraries see them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from treadle import _core
from treadle._tensors.dtypes import BY_CODE, INTEGERS, DType
from treadle.errors import InvalidArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

_CPU = (1, 0)  # as DLPack names it
# The tensor's method for each of NumPy's operators, where the tensor stands on the right.
_REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "power": "__rpow__",
    "matmul": "__rmatmul__",
    "equal": "__eq__",
    "not_equal": "__ne__",
    "less": "__gt__",
    "less_equal": "__ge__",
    "greater": "__lt__",
    "greater_equal": "__le__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
}


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_arrays, value))
    return value.numpy() if isinstance(value, TensorBase) else value


def _with_arrays(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    return function(*_as_arrays(arguments), **{name: _as_arrays(value) for name, value in options.items()})


class TensorBase:
    """Holds the library's tensor. Whatever gives another tensor is in `Tensor`."""

    __slots__ = ("__weakref__", "_handle")
    _handle: _core.TensorHandle

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each dimension."""
        return tuple(self._handle.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self._handle.shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._handle.shape)

    @property
    def dtype(self) -> DType:
        """The type of its values."""
        return BY_CODE[self._handle.dtype]

    @property
    def device(self) -> str:
        """Where its values are: "cpu" or "cuda:N"."""
        return self._handle.device

    @property
    def writeable(self) -> bool:
        """False for a broadcast, and in the memory of a read-only array."""
        return self._handle.is_writable

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if dl_device is not None and tuple(dl_device) != _CPU:
            raise BufferError("Treadle shares memory only on the CPU.")
        if stream is not None and self.device == "cpu":
            raise BufferError("A tensor on the CPU has no stream.")
        handle = _core.unary("copy", self._handle.to("cpu")) if copy else self._handle
        return _core.to_dlpack(handle, max_version is not None and max_version[0] >= 1, bool(copy))

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU if self.device == "cpu" else (2, int(self.device.partition(":")[2]))

    def numpy(self) -> NDArray[Any]:
        """An array in the same memory. The tensor must be on the CPU and off the tape."""
        import numpy

        if self.dtype is DType.bfloat16:
            raise BufferError("NumPy has no bfloat16. Call astype(treadle.float32) first.")
        return numpy.from_dlpack(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy

        return numpy.array(self.numpy(), dtype=dtype, copy=copy)

    def __array_function__(self, function: Any, types: object, arguments: Any, options: dict[str, Any]) -> Any:
        """Or else `numpy.sum(x)` would call `x.sum` with options that only NumPy has."""
        return _with_arrays(function, arguments, options)

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **options: Any) -> Any:
        """`array + x` is a tensor, which may be on the tape. NumPy computes all else, so `array += x` is in place."""
        if method == "__call__" and ufunc.__name__ in _REFLECTED and not options:
            left, right = arguments
            if right is self and hasattr(left, "dtype") and not isinstance(left, TensorBase):
                return getattr(self, _REFLECTED[ufunc.__name__])(left)
        return _with_arrays(getattr(ufunc, method), arguments, options)

    def _values(self) -> NDArray[Any]:
        plain = TensorBase()
        plain._handle = self._handle.detach().to("cpu")
        if self.dtype is DType.bfloat16:
            plain._handle = _core.cast(plain._handle, DType.float32.value)
        return plain.numpy()

    def tolist(self) -> Any:
        """Its values as nested lists of Python's numbers."""
        return self._values().tolist()

    def item(self) -> Any:
        """Its only value, as one of Python's numbers."""
        if self.size != 1:
            raise InvalidArgumentError(
                f"A tensor of shape {self.shape} is not one value. Use any(), all() or tolist()."
            )
        return self._values().item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> int:
        if self.dtype not in INTEGERS or self.ndim > 0:
            raise TypeError(f"Only one integer can be an index, not {self.dtype} of shape {self.shape}.")
        return int(self)

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else repr(self)

    def __repr__(self) -> str:
        import numpy

        prefix = f"{type(self).__name__}("
        parts = [numpy.array2string(self._values(), separator=", ", prefix=prefix), f"dtype={self.dtype}"]
        parts += [f"device={self.device!r}"] * (self.device != "cpu") + ["requires_grad=True"] * self._handle.taped
        return f"{prefix}{', '.join(parts)})"
