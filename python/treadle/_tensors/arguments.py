"""From what a caller passes, to the operands, sizes and indices that the library takes."""

import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard, cast

from treadle import _core
from treadle._tensors import exchange
from treadle._tensors.base import TensorBase
from treadle._tensors.dtypes import WHOLE, DType

Axes: TypeAlias = int | Sequence[int] | None
Shape: TypeAlias = int | Sequence[int]


def handle_of(x: object, beside: object = None) -> _core.TensorHandle:
    """The handle of a tensor. Anything else is copied, to the device of `beside` if that is a tensor."""
    if isinstance(x, TensorBase):
        return x._handle
    if not isinstance(beside, TensorBase):
        return exchange.copied(x, None)
    if beside.dtype in (DType.float64, DType.complex128) and not hasattr(x, "dtype"):
        import numpy

        x = numpy.asarray(x)  # so that Python's floats keep their digits
    return exchange.copied(x, None).to(beside.device)


def operand(x: Any, beside: object) -> _core.TensorHandle | float:
    """Like `handle_of`, but a number beside a tensor stays one, and takes its dtype if that is of the same kind."""
    if isinstance(x, TensorBase):
        return x._handle
    if not isinstance(beside, TensorBase) or not isinstance(x, numbers.Real) or isinstance(x, bool):
        return handle_of(x, beside)
    if beside.dtype not in WHOLE:
        return float(x)
    if not isinstance(x, numbers.Integral):
        return _core.full([], float(x), "f64", beside.device)
    return float(x) if abs(int(x)) <= 2**53 else exchange.copied(x, DType.int64).to(beside.device)


def is_several(given: object) -> TypeGuard[Sequence[Any]]:
    """Whether it is a list, a tuple or an array, and so not one number."""
    return isinstance(given, Sequence) or getattr(given, "ndim", 0) > 0


def sizes(shape: Shape) -> list[int]:
    """One whole number or several, as a list."""
    return [operator.index(size) for size in (shape if is_several(shape) else [cast(int, shape)])]


def axes_of(axis: Axes) -> list[int] | None:
    """None stands for all."""
    return None if axis is None else sizes(axis)


def index_item(item: Any, x: TensorBase) -> object:
    """One part of an index into x."""
    if item is None or item is Ellipsis:
        return item
    if isinstance(item, slice):
        ends = (item.start, item.stop, item.step)
        return tuple(None if end is None else max(-(2**62), min(operator.index(end), 2**62)) for end in ends)
    if isinstance(item, TensorBase):
        return item._handle
    if isinstance(item, numbers.Integral) and not isinstance(item, bool):
        return max(-(2**62), min(int(item), 2**62))
    import numpy

    array = numpy.asarray(item)
    if array.dtype.kind not in "biu" and (array.size > 0 or hasattr(item, "dtype")):
        raise IndexError(f"An index is an integer, a slice, None, ..., or integers or booleans, not {item!r}.")
    return exchange.copied(array, None if array.dtype.kind == "b" else DType.int64).to(x.device)
