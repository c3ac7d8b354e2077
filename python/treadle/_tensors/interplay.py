"""What NumPy's functions and operators do with a tensor."""

from collections.abc import Callable
from typing import Any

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
    return value.numpy() if _is_tensor(value) else value


def _is_tensor(value: object) -> bool:
    from treadle._tensors.array import Tensor

    return isinstance(value, Tensor)


def with_arrays(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Or else `numpy.sum(x)` would call `x.sum` with options that only NumPy has."""
    return function(*_as_arrays(arguments), **{name: _as_arrays(value) for name, value in options.items()})


def apply_ufunc(x: Any, ufunc: Any, method: str, arguments: Any, options: dict[str, Any]) -> Any:
    """`array + x` is a tensor, which may be on the tape. NumPy computes all else, and so `array += x` is in place."""
    is_operator = method == "__call__" and ufunc.__name__ in _REFLECTED and not options
    if is_operator and arguments[1] is x and hasattr(arguments[0], "dtype") and not _is_tensor(arguments[0]):
        return getattr(x, _REFLECTED[ufunc.__name__])(arguments[0])
    return with_arrays(getattr(ufunc, method), arguments, options)
