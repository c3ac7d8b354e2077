"""Layers, with PyTorch's names, weights and starting distributions."""

import math
from collections.abc import Callable

from treadle import random
from treadle._tensors.array import Tensor, TensorLike
from treadle._tensors.creation import ones, zeros
from treadle._tensors.dtypes import DType
from treadle.errors import InvalidArgumentError
from treadle.nn import functional
from treadle.nn.functional import Size
from treadle.nn.module import Module, Parameter


class _Weighted(Module):
    def __init__(self, shape: tuple[int, ...], bias: bool) -> None:
        if min(shape) < 1:
            raise InvalidArgumentError(f"{type(self).__name__} cannot have a weight of shape {shape}.")
        limit = math.prod(shape[1:]) ** -0.5
        self.weight = Parameter(random.uniform(-limit, limit, shape))
        self.bias = Parameter(random.uniform(-limit, limit, shape[0])) if bias else None


class Linear(_Weighted):
    """x @ weight.T + bias."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__((out_features, in_features), bias)

    def forward(self, x: TensorLike) -> Tensor:
        """From [..., in] to [..., out]."""
        return functional.linear(x, self.weight, self.bias)


class _Convolution(_Weighted):
    _dimensions: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        if groups < 1 or in_channels % groups != 0 or out_channels % groups != 0:
            raise InvalidArgumentError(f"{groups} groups do not divide {in_channels} and {out_channels} channels.")
        window = functional._pair(kernel_size, self._dimensions)[-self._dimensions :]
        super().__init__((out_channels, in_channels // groups, *window), bias)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def forward(self, x: TensorLike) -> Tensor:
        """From [batch, in, ...] to [batch, out, ...]."""
        convolve = functional.conv1d if self._dimensions == 1 else functional.conv2d
        return convolve(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv1d(_Convolution):
    """A convolution of [batch, channels, length]."""

    _dimensions = 1


class Conv2d(_Convolution):
    """A convolution of [batch, channels, height, width]."""

    _dimensions = 2


class Embedding(Module):
    """A table with a row for each id."""

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.weight = Parameter(random.normal(size=(num_embeddings, embedding_dim)))

    def forward(self, ids: TensorLike) -> Tensor:
        """From [...] to [..., embedding_dim]."""
        return functional.embedding(ids, self.weight)


class LayerNorm(Module):
    """Standardizes along the last dimension, and then scales and shifts."""

    def __init__(self, normalized_shape: int, eps: float = 1e-5, *, bias: bool = True) -> None:
        self.weight = Parameter(ones(normalized_shape))
        self.bias = Parameter(zeros(normalized_shape)) if bias else None
        self.eps = eps

    def forward(self, x: TensorLike) -> Tensor:
        """Keeps the shape [..., width]."""
        return functional.layer_norm(x, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root of the mean square along the last dimension, and then scales."""

    def __init__(self, normalized_shape: int, eps: float = 1e-6) -> None:
        self.weight = Parameter(ones(normalized_shape))
        self.eps = eps

    def forward(self, x: TensorLike) -> Tensor:
        """Keeps the shape [..., width]."""
        return functional.rms_norm(x, self.weight, self.eps)


class GroupNorm(Module):
    """Standardizes each group of channels in each example."""

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-5) -> None:
        self.weight = Parameter(ones(num_channels))
        self.bias = Parameter(zeros(num_channels))
        self.num_groups, self.eps = num_groups, eps

    def forward(self, x: TensorLike) -> Tensor:
        """Keeps the shape [batch, channels, ...]."""
        return functional.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class BatchNorm(Module):
    """Standardizes each channel: in training by the batch's statistics, and otherwise by their running means."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        self.weight = Parameter(ones(num_features))
        self.bias = Parameter(zeros(num_features))
        self.register_buffer("running_mean", zeros(num_features))
        self.register_buffer("running_var", ones(num_features))
        self.register_buffer("num_batches_tracked", zeros((), DType.int32))
        self.eps, self.momentum = eps, momentum

    def forward(self, x: TensorLike) -> Tensor:
        """Keeps the shape [batch, channels, ...]."""
        running = self.running_mean, self.running_var
        y = functional.batch_norm(x, *running, self.weight, self.bias, self.training, self.momentum, self.eps)
        if self.training:
            self.num_batches_tracked += 1
        return y


BatchNorm1d = BatchNorm2d = BatchNorm


class Dropout(Module):
    """In training, makes each value 0 with the probability p, and divides the others by 1 - p."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        """x itself after `eval()`."""
        return functional.dropout(x, self.p, self.training)


class Flatten(Module):
    """Joins all the dimensions but the first."""

    def forward(self, x: Tensor) -> Tensor:
        """From [batch, ...] to [batch, values]."""
        return x.reshape(len(x), math.prod(x.shape[1:]))


class _Function(Module):
    """A layer without weights."""

    _function: Callable[..., Tensor]
    _options: tuple[object, ...] = ()

    def forward(self, x: TensorLike) -> Tensor:
        """The function of the same name in `nn.functional`."""
        return type(self)._function(x, *self._options)


class _Pooling(_Function):
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        self._options = kernel_size, stride, padding


class GELU(_Function):
    """x times the normal distribution's share below x; approximately so with "tanh"."""

    _function = functional.gelu

    def __init__(self, approximate: str = "none") -> None:
        self._options = (approximate,)


class ReLU(_Function):
    """max(x, 0)."""

    _function = functional.relu


class SiLU(_Function):
    """x * sigmoid(x)."""

    _function = functional.silu


class Sigmoid(_Function):
    """1 / (1 + exp(-x))."""

    _function = functional.sigmoid


class Tanh(_Function):
    """The hyperbolic tangent."""

    _function = functional.tanh


class MaxPool1d(_Pooling):
    """The greatest value of each window of [batch, channels, length]."""

    _function = functional.max_pool1d


class MaxPool2d(_Pooling):
    """The greatest value of each window of [batch, channels, height, width]."""

    _function = functional.max_pool2d


class AvgPool1d(_Pooling):
    """The mean of each window of [batch, channels, length]."""

    _function = functional.avg_pool1d


class AvgPool2d(_Pooling):
    """The mean of each window of [batch, channels, height, width]."""

    _function = functional.avg_pool2d
