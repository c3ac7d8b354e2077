"""The same values in another shape or order, and parts of them."""

import itertools
from collections.abc import Sequence

from treadle import _core
from treadle._tensors.arguments import Axes, Shape, axes_of, handle_of, is_several, operand, sizes
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.elementwise import of_one
from treadle.errors import InvalidArgumentError

__all__ = [
    "broadcast_to",
    "concatenate",
    "diag",
    "diagonal",
    "expand_dims",
    "flip",
    "moveaxis",
    "pad",
    "repeat",
    "reshape",
    "roll",
    "scatter",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "take",
    "take_along_axis",
    "tile",
    "trace",
    "transpose",
    "tril",
    "triu",
]

trace = of_one("trace", "The sum of the diagonal of the last two dimensions.")


def _along(x: TensorLike, axis: int | None) -> tuple[_core.TensorHandle, int]:
    """Without a dimension, NumPy works along all the values."""
    return (_core.reshape(handle_of(x), [-1]), 0) if axis is None else (handle_of(x), axis)


def reshape(x: TensorLike, shape: Shape) -> Tensor:
    """The same values in a shape with at most one -1; a view if x is contiguous."""
    return wrap(handle_of(x)).reshape(shape)


def transpose(x: TensorLike, axes: Sequence[int] = ()) -> Tensor:
    """A view with the dimensions in this order, or else reversed."""
    return wrap(handle_of(x)).transpose(axes)


def swapaxes(x: TensorLike, first: int, second: int) -> Tensor:
    """A view with two dimensions swapped."""
    return wrap(handle_of(x)).swapaxes(first, second)


def moveaxis(x: TensorLike, source: int, destination: int) -> Tensor:
    """A view with one dimension moved, in which the others keep their order."""
    return wrap(_core.move_dimension(handle_of(x), source, destination))


def squeeze(x: TensorLike, axis: int | None = None) -> Tensor:
    """Without this dimension of size 1, or without all of them."""
    return wrap(handle_of(x)).squeeze(axis)


def expand_dims(x: TensorLike, axis: int) -> Tensor:
    """A view with a new dimension of size 1."""
    return wrap(handle_of(x)).unsqueeze(axis)


def broadcast_to(x: TensorLike, shape: Shape) -> Tensor:
    """A read-only view that repeats x."""
    return wrap(_core.broadcast_to(handle_of(x), sizes(shape)))


def concatenate(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors along one of their dimensions."""
    return wrap(_core.concatenate([handle_of(part, parts[0]) for part in parts], axis))


def stack(parts: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension."""
    return wrap(_core.stack([handle_of(part, parts[0]) for part in parts], axis))


def split(x: TensorLike, sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Views of so many equal parts, or of the parts between these indices."""
    lines = swapaxes(x, axis, 0)
    cuts = sizes(sections)
    if not is_several(sections):
        (count,) = cuts
        if count < 1 or len(lines) % count != 0:
            raise InvalidArgumentError(f"split: {len(lines)} values make no {count} equal parts.")
        cuts = [part * len(lines) // count for part in range(1, count)]
    return [lines[begin:end].swapaxes(axis, 0) for begin, end in itertools.pairwise([0, *cuts, len(lines)])]


def flip(x: TensorLike, axis: Axes = None) -> Tensor:
    """A copy that is reversed along these dimensions, or else all."""
    handle = handle_of(x)
    axes = axes_of(axis)
    for along in range(len(handle.shape)) if axes is None else axes:
        handle = _core.along("flip", handle, along)
    return wrap(handle)


def roll(x: TensorLike, shift: int, axis: int | None = None) -> Tensor:
    """Moves each value `shift` places up, and the last ones to the front."""
    whole = wrap(handle_of(x))
    handle, along = _along(whole, axis)
    return wrap(_core.counted_along("roll", handle, shift, along)).reshape(whole.shape)


def repeat(x: TensorLike, repeats: int, axis: int | None = None) -> Tensor:
    """Each value so many times."""
    handle, along = _along(x, axis)
    return wrap(_core.counted_along("repeat", handle, repeats, along))


def tile(x: TensorLike, reps: Shape) -> Tensor:
    """All of x so many times along each of the last dimensions."""
    handle, counts = handle_of(x), sizes(reps)
    handle = _core.reshape(handle, [1] * (len(counts) - len(handle.shape)) + handle.shape)
    for axis, count in enumerate(counts, -len(counts)):
        handle = _core.counted_along("tile", handle, count, axis)
    return wrap(handle)


def pad(
    x: TensorLike, pad_width: int | Sequence[tuple[int, int]], mode: str = "constant", *, constant_values: float = 0
) -> Tensor:
    """x with (before, after) more values along each dimension: "constant", "edge", "reflect", "symmetric" or "wrap"."""
    handle = handle_of(x)
    widths = pad_width if isinstance(pad_width, Sequence) else [(pad_width, pad_width)] * len(handle.shape)
    return wrap(_core.pad(handle, widths, mode, constant_values))


def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """x with one dimension replaced by those of the indices."""
    handle, along = _along(x, axis)
    return wrap(_core.take(handle, handle_of(indices, x), along))


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int = -1) -> Tensor:
    """For axis 0, result[i, j] = x[indices[i, j], j]."""
    return wrap(_core.gather(handle_of(x), handle_of(indices, x), axis))


def scatter(x: TensorLike, indices: TensorLike, values: TensorLike, axis: int = -1, *, add: bool = False) -> Tensor:
    """A copy of x in which, for axis 0, result[indices[i, j], j] is values[i, j], or has them added."""
    x = wrap(handle_of(x))
    return wrap(_core.scatter(x._handle, handle_of(indices, x), operand(values, x), axis, add))


def diagonal(x: TensorLike, offset: int = 0) -> Tensor:
    """A view of the diagonal of the last two dimensions that lies `offset` places to the right."""
    return wrap(_core.counted("diagonal", handle_of(x), offset))


def diag(x: TensorLike) -> Tensor:
    """The matrix with a vector on its diagonal, or the diagonal of a matrix."""
    handle = handle_of(x)
    return wrap(_core.unary("diag_embed", handle)) if len(handle.shape) == 1 else diagonal(x)


def tril(x: TensorLike, k: int = 0) -> Tensor:
    """x with zeros above the diagonal that lies k places to the right."""
    return wrap(_core.counted("tril", handle_of(x), k))


def triu(x: TensorLike, k: int = 0) -> Tensor:
    """x with zeros below the diagonal that lies k places to the right."""
    return wrap(_core.counted("triu", handle_of(x), k))
