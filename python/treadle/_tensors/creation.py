"""New tensors: from data, from other libraries, from files and from nothing."""

import os
from collections.abc import Mapping
from typing import Any

from treadle import _core
from treadle._tensors import exchange
from treadle._tensors.arguments import Shape, handle_of, sizes
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.dtypes import DTypeLike, as_dtype, float32, int64

__all__ = [
    "arange",
    "asarray",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "load",
    "ones",
    "ones_like",
    "save",
    "set_threads",
    "tensor",
    "zeros",
    "zeros_like",
]


def tensor(
    data: TensorLike, dtype: DTypeLike = None, *, device: str | None = None, requires_grad: bool = False
) -> Tensor:
    """A copy of numbers, nested lists or any array. Python's floats become float32, and its integers int64."""
    return Tensor(data, dtype, device=device, requires_grad=requires_grad)


def from_dlpack(array: Any) -> Tensor:
    """A tensor in the memory of a NumPy array, a PyTorch tensor or any other DLPack producer on the CPU.

    It never copies: what cannot be shared raises BufferError. The memory lives as long as either side needs it.
    """
    return wrap(exchange.shared(array))


def asarray(data: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """A tensor as it is, an array's memory where that can be shared in this dtype, and otherwise a copy."""
    try:
        result = data if isinstance(data, Tensor) else from_dlpack(data)
    except (BufferError, TypeError):
        return Tensor(data, dtype)
    return result if dtype is None or as_dtype(dtype) is result.dtype else result.astype(dtype)


def full(shape: Shape, value: complex, dtype: DTypeLike = None, *, device: str = "cpu") -> Tensor:
    """One value everywhere. The dtype follows it, as in `tensor`."""
    one = Tensor(value, dtype, device=device)
    return wrap(_core.broadcast_to(one._handle, sizes(shape))).copy()


def zeros(shape: Shape, dtype: DTypeLike = float32, *, device: str = "cpu") -> Tensor:
    """All zeros."""
    return wrap(_core.full(sizes(shape), 0, as_dtype(dtype).value, device))


def ones(shape: Shape, dtype: DTypeLike = float32, *, device: str = "cpu") -> Tensor:
    """All ones."""
    return wrap(_core.full(sizes(shape), 1, as_dtype(dtype).value, device))


def full_like(x: Tensor, value: complex) -> Tensor:
    """One value, in the shape, the dtype and the device of x."""
    return full(x.shape, value, x.dtype, device=x.device)


def zeros_like(x: Tensor) -> Tensor:
    """Zeros, in the shape, the dtype and the device of x."""
    return zeros(x.shape, x.dtype, device=x.device)


def ones_like(x: Tensor) -> Tensor:
    """Ones, in the shape, the dtype and the device of x."""
    return ones(x.shape, x.dtype, device=x.device)


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike = None, *, device: str = "cpu"
) -> Tensor:
    """From `start`, or else 0, up to but without `stop`: int64 for integers, and otherwise float32."""
    if stop is None:
        start, stop = 0, start
    whole = all(hasattr(number, "__index__") for number in (start, stop, step))
    chosen = as_dtype((int64 if whole else float32) if dtype is None else dtype)
    if whole and step != 0 and max(abs(start), abs(stop)) > 2**53:  # the library counts in float64
        places = wrap(_core.arange(0, float(-((start - stop) // step)), 1, int64.value, device))
        return (places * step + start).astype(chosen)
    return wrap(_core.arange(float(start), float(stop), float(step), chosen.value, device))


def linspace(start: float, stop: float, num: int = 50, dtype: DTypeLike = float32, *, device: str = "cpu") -> Tensor:
    """`num` values at even distances, with both ends."""
    return wrap(_core.linspace(start, stop, num, as_dtype(dtype).value, device))


def eye(
    rows: int, columns: int | None = None, k: int = 0, dtype: DTypeLike = float32, *, device: str = "cpu"
) -> Tensor:
    """Ones on the diagonal that lies `k` places to the right, and zeros elsewhere."""
    return wrap(_core.eye(rows, rows if columns is None else columns, k, as_dtype(dtype).value, device))


def save(tensors: Mapping[str, TensorLike], path: str | os.PathLike[str]) -> None:
    """Writes named tensors, such as a `state_dict()`, to a safetensors file. An old file stays until it is whole."""
    _core.write_tensors(path, {name: handle_of(x) for name, x in tensors.items()})


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> dict[str, Tensor]:
    """Copies of all the tensors of a safetensors file."""
    return {name: wrap(handle) for name, handle in _core.read_tensors(path, device).items()}


def set_threads(count: int) -> None:
    """Sets how many threads the CPU's tensors use, by default one for each core. Call it before the first tensor."""
    _core.set_threads(count)
