"""The usual starts for a float32 weight [out, in, window...]. Each returns new values, for a `Parameter`."""

import math

from treadle import random
from treadle._tensors.arguments import Shape, sizes
from treadle._tensors.array import Tensor, wrap

__all__ = ["kaiming_normal", "kaiming_uniform", "orthogonal", "truncated_normal", "xavier_normal", "xavier_uniform"]


def _initial(rule: str, shape: Shape, gain: float) -> Tensor:
    return wrap(random.default_generator._handle.initial(rule, sizes(shape), gain))


def truncated_normal(shape: Shape, std: float = 1.0) -> Tensor:
    """The normal distribution, without what lies beyond two deviations."""
    return _initial("truncated_normal", shape, std)


def xavier_uniform(shape: Shape, gain: float = 1.0) -> Tensor:
    """Uniform, with the deviation gain * sqrt(2 / (fan-in + fan-out))."""
    return _initial("xavier_uniform", shape, gain)


def xavier_normal(shape: Shape, gain: float = 1.0) -> Tensor:
    """Normal, with the deviation gain * sqrt(2 / (fan-in + fan-out))."""
    return _initial("xavier_normal", shape, gain)


def kaiming_uniform(shape: Shape, gain: float = math.sqrt(2)) -> Tensor:
    """Uniform, with the deviation gain / sqrt(fan-in). The default gain suits ReLU."""
    return _initial("kaiming_uniform", shape, gain)


def kaiming_normal(shape: Shape, gain: float = math.sqrt(2)) -> Tensor:
    """Normal, with the deviation gain / sqrt(fan-in). The default gain suits ReLU."""
    return _initial("kaiming_normal", shape, gain)


def orthogonal(shape: Shape, gain: float = 1.0) -> Tensor:
    """`gain` times a matrix [out, the rest] whose rows, or else columns, are orthonormal."""
    return _initial("orthogonal", shape, gain)
