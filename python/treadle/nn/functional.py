"""The functions of the layers, and losses, under PyTorch's names. Floats are float32; losses also take float64."""

import math
from typing import Protocol, TypeAlias

from treadle import _core, random
from treadle._tensors.arguments import handle_of, sizes
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.creation import arange, ones
from treadle._tensors.dtypes import INTEGERS, DType
from treadle._tensors.elementwise import named, tanh, where
from treadle._tensors.gradients import no_grad
from treadle._tensors.reductions import logsumexp
from treadle._tensors.shapes import repeat, tril
from treadle.errors import InvalidArgumentError

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "cross_entropy",
    "dropout",
    "embedding",
    "focal_loss",
    "gelu",
    "group_norm",
    "huber_loss",
    "info_nce",
    "kl_divergence",
    "l1_loss",
    "layer_norm",
    "linear",
    "log_softmax",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "relu",
    "rms_norm",
    "rope",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "tanh",
]

Size: TypeAlias = int | tuple[int, int]


def _pair(size: Size, dimensions: int) -> tuple[int, int]:
    """(height, width), where one number stands for both."""
    if isinstance(size, str) or len(given := sizes(size)) not in (1, dimensions):
        raise InvalidArgumentError(f"Give a whole number, or one for each of {dimensions} dimensions, not {size!r}.")
    return given[0], given[-1]


def _optional(x: Tensor | None) -> _core.TensorHandle | None:
    return None if x is None else handle_of(x)


def _indices(given: TensorLike, beside: Tensor, what: str) -> Tensor:
    indices = wrap(handle_of(given, beside))
    if indices.dtype not in INTEGERS:
        raise InvalidArgumentError(f"{what} must be integers, not {indices.dtype}.")
    return wrap(_core.cast(indices._handle, "i32"))


def linear(x: TensorLike, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, for x [..., in] and weight [out, in]."""
    handle = handle_of(x, weight)
    rows = handle.shape[:-1]
    y = _core.linear(_core.reshape(handle, [math.prod(rows), *handle.shape[-1:]]), handle_of(weight), _optional(bias))
    return wrap(_core.reshape(y, [*rows, y.shape[1]]))


def embedding(ids: TensorLike, weight: Tensor) -> Tensor:
    """The row of `weight` for each id. A negative id is an error."""
    return wrap(_core.rows(handle_of(weight), _indices(ids, weight, "embedding: the ids")._handle))


def relu(x: TensorLike) -> Tensor:
    """max(x, 0)."""
    return wrap(_core.activation("relu", handle_of(x)))


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """x times the normal distribution's share below x; approximately so with "tanh"."""
    return wrap(_core.activation("gelu" if approximate == "none" else f"gelu_{approximate}", handle_of(x)))


def silu(x: TensorLike) -> Tensor:
    """x * sigmoid(x)."""
    return wrap(_core.activation("silu", handle_of(x)))


def sigmoid(x: TensorLike) -> Tensor:
    """1 / (1 + exp(-x))."""
    return wrap(_core.activation("sigmoid", handle_of(x)))


def softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """exp(x) over its sum along a dimension."""
    return wrap(_core.softmax(_core.swap_dimensions(handle_of(x), dim, -1))).swapaxes(dim, -1)


def log_softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """The logarithm of `softmax`, without overflow."""
    x = wrap(handle_of(x))
    return x - logsumexp(x, dim, keepdims=True)


def dropout(x: Tensor, p: float = 0.5, training: bool = True) -> Tensor:
    """In training, makes each value 0 with the probability p, and divides the others by 1 - p."""
    if not training or p == 0:
        return x
    step = random.integers(2**31 - 1, size=1, dtype=DType.int32)
    handle = handle_of(x)
    return wrap(_core.dropout(handle, step._handle.to(handle.device), p))


def layer_norm(x: TensorLike, weight: Tensor, bias: Tensor | None = None, eps: float = 1e-5) -> Tensor:
    """Standardizes along the last dimension, then multiplies by `weight` and adds `bias`."""
    return wrap(_core.row_norm(handle_of(x, weight), handle_of(weight), _optional(bias), eps, True))


def rms_norm(x: TensorLike, weight: Tensor, eps: float = 1e-6) -> Tensor:
    """Divides by the root of the mean square along the last dimension, then multiplies by `weight`."""
    return wrap(_core.row_norm(handle_of(x, weight), handle_of(weight), None, eps, False))


def group_norm(x: TensorLike, num_groups: int, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """Standardizes each group of channels in each example of [batch, channels, ...]."""
    return wrap(_core.group_norm(handle_of(x, weight), handle_of(weight), handle_of(bias), num_groups, eps))


def batch_norm(
    x: TensorLike,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor,
    bias: Tensor,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardizes each channel by the running statistics; in training by the batch's, which it mixes into those."""
    inputs = handle_of(x, weight), handle_of(weight), handle_of(bias)
    if not training:
        return wrap(_core.norm_by_statistics(*inputs, handle_of(running_mean), handle_of(running_var), eps))
    if not 0 <= momentum <= 1:
        raise InvalidArgumentError(f"batch_norm: momentum is {momentum} but must be from 0 to 1.")
    y, mean, variance = map(wrap, _core.norm_by_batch(*inputs, eps))
    with no_grad():
        running_mean += momentum * (mean - running_mean)
        running_var += momentum * (variance - running_var)
    return y


class _Convolution(Protocol):
    def __call__(
        self,
        x: TensorLike,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor: ...


class _Pooling(Protocol):
    def __call__(self, x: TensorLike, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> Tensor: ...


_LAYOUTS = {1: "[batch, channels, length]", 2: "[batch, channels, height, width]"}


def _convolution(dimensions: int) -> _Convolution:
    def convolve(
        x: TensorLike,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        inputs = handle_of(x, weight), handle_of(weight), _optional(bias)
        steps, margins, gaps = (_pair(size, dimensions) for size in (stride, padding, dilation))
        return wrap(_core.convolve(dimensions, *inputs, steps, margins, gaps, groups))

    doc = f"Correlates {_LAYOUTS[dimensions]} with weight [out, channels / groups, ...], padding with zeros."
    return named(convolve, f"conv{dimensions}d", doc, __name__)


def _pooling(dimensions: int, greatest: bool) -> _Pooling:
    def pool(x: TensorLike, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> Tensor:
        given = kernel_size, kernel_size if stride is None else stride, padding
        window, steps, margins = (_pair(size, dimensions) for size in given)
        return wrap(_core.pool(dimensions, greatest, handle_of(x), window, steps, margins))

    name, what = ("max", "greatest value") if greatest else ("avg", "mean")
    return named(pool, f"{name}_pool{dimensions}d", f"The {what} of each window of {_LAYOUTS[dimensions]}.", __name__)


conv1d, conv2d = _convolution(1), _convolution(2)
max_pool1d, max_pool2d = _pooling(1, True), _pooling(2, True)
avg_pool1d, avg_pool2d = _pooling(1, False), _pooling(2, False)


def _packed(x: Tensor) -> _core.TensorHandle:
    """From [batch, heads, tokens, width] to the library's [batch * tokens, heads, width]."""
    if x.ndim != 4:
        raise InvalidArgumentError(f"A tensor of attention is {x.shape}, but must be [batch, heads, tokens, width].")
    batch, heads, tokens, width = x.shape
    return x.swapaxes(1, 2).reshape(batch * tokens, heads, width)._handle


def _unpacked(y: _core.TensorHandle, like: Tensor) -> Tensor:
    return wrap(y).reshape(like.shape[0], like.shape[2], y.shape[1:]).swapaxes(1, 2)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Attention of [batch, heads, tokens, width]. Keys and values may have fewer heads, each for a run of queries.

    A query sees the keys where a boolean mask is true; any other mask is added to the scores. Without a mask, and with
    as many keys as queries, no score is held for each pair of tokens.
    """
    shapes = query.shape, key.shape, value.shape
    if any(len(shape) != 4 for shape in shapes) or key.shape[:3] != value.shape[:3] or 0 in key.shape:
        raise InvalidArgumentError(f"Query, key and value are {shapes}, but must be [batch, heads, tokens, width].")
    batch, heads, tokens, width = query.shape
    if heads % key.shape[1] != 0:
        raise InvalidArgumentError(f"The query's {heads} heads must be a multiple of the key's {key.shape[1]}.")
    scale = width**-0.5 if scale is None else scale
    if attn_mask is None and (batch, tokens) == (key.shape[0], key.shape[2]):
        starts = arange(0, (batch + 1) * tokens, tokens, DType.int32, device=query.device)
        parts = _packed(query), _packed(key), _packed(value)
        return _unpacked(_core.packed_attention(*parts, starts._handle, scale, is_causal), query)
    key, value = (repeat(x, heads // x.shape[1], 1) for x in (key, value))
    scores = query @ key.mT * scale
    if is_causal:
        scores = where(tril(ones(scores.shape[2:], DType.bool, device=query.device)), scores, -math.inf)
    if attn_mask is not None:
        scores = where(attn_mask, scores, -math.inf) if attn_mask.dtype is DType.bool else scores + attn_mask
    blind = scores.max(-1, keepdims=True) == -math.inf  # a query that sees no key gets zeros
    return where(blind, 0, softmax(where(blind, 0, scores))) @ value


def rope(x: Tensor, base: float = 10000.0, *, offset: int = 0, interleaved: bool = False) -> Tensor:
    """Rotary positions for [batch, heads, tokens, width], whose first token stands at `offset`.

    Value i is paired with i + width / 2, as in Llama, or else `interleaved` with its neighbour.
    """
    packed = _packed(x)
    batch, _, tokens, width = x.shape
    positions = Tensor(list(range(offset, offset + tokens)) * batch, DType.int32, device=x.device)
    frequencies = Tensor([base ** (-i / width) for i in range(0, width, 2)], device=x.device)
    return _unpacked(_core.rope(packed, positions._handle, frequencies._handle, interleaved), x)


def _loss(name: str, x: Tensor, target: TensorLike, reduction: str, first: float = 0, second: float = 0) -> Tensor:
    return wrap(_core.loss(name, handle_of(x), handle_of(target, x), reduction, first, second))


def mse_loss(x: Tensor, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The squared errors' "mean", their "sum", or with "none" each one. The target does not broadcast."""
    return _loss("mse", x, target, reduction)


def l1_loss(x: Tensor, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return _loss("l1", x, target, reduction)


def huber_loss(x: Tensor, target: TensorLike, *, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and a line from there."""
    return _loss("huber", x, target, reduction, delta)


def cross_entropy(
    logits: Tensor,
    target: TensorLike,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """From logits [..., classes] and integer classes [...]. The classes are the last dimension, not the second."""
    if not -(2**31) <= ignore_index < 2**31:
        raise InvalidArgumentError(f"cross_entropy: ignore_index is {ignore_index}, which int32 cannot hold.")
    classes = _indices(target, logits, "cross_entropy: the classes")
    return _loss("cross_entropy", logits, classes, reduction, ignore_index, label_smoothing)


def focal_loss(
    logits: Tensor, target: TensorLike, *, gamma: float = 2.0, alpha: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """Cross-entropy times alpha * (1 - p) ** gamma, where p is the true class's probability."""
    return _loss("focal", logits, _indices(target, logits, "focal_loss: the classes"), reduction, gamma, alpha)


def kl_divergence(logits: Tensor, probabilities: TensorLike, *, reduction: str = "mean") -> Tensor:
    """KL(probabilities || softmax(logits)) of each row."""
    return _loss("kl", logits, probabilities, reduction)


def info_nce(queries: Tensor, keys: Tensor, *, temperature: float = 0.07, reduction: str = "mean") -> Tensor:
    """The loss of query i picking key i among all keys, by cosine over `temperature`."""
    return _loss("info_nce", queries, keys, reduction, temperature)
