"""Random tensors on the CPU. A seed gives the same values on any machine and at any thread count, but not NumPy's."""

import os

from treadle import _core
from treadle._tensors.arguments import Shape, handle_of, sizes
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.dtypes import DTypeLike, as_dtype, float32, int64
from treadle.errors import InvalidArgumentError

__all__ = [
    "Generator",
    "bernoulli",
    "categorical",
    "choice",
    "exponential",
    "gumbel",
    "integers",
    "laplace",
    "normal",
    "permutation",
    "seed",
    "uniform",
]


class Generator:
    """A stream of draws. Without a seed, the system gives one."""

    def __init__(self, seed: int | None = None) -> None:
        self._opened: _core.GeneratorHandle | None = None
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts again from a seed from 0 up to 2**64."""
        if seed is not None and not 0 <= seed < 2**64:
            raise InvalidArgumentError(f"A seed is a whole number from 0 up to 2**64, not {seed}.")
        self._seed = int.from_bytes(os.urandom(8)) if seed is None else seed
        self._opened = None

    @property
    def _handle(self) -> _core.GeneratorHandle:
        # Opened late, so that an import or a seed may come before `set_threads`.
        if (opened := self._opened) is None:
            fresh = _core.GeneratorHandle(self._seed)
            opened = self._opened = self._opened or fresh  # another thread may have come first
        return opened

    def _draw(self, kind: str, size: Shape, dtype: DTypeLike, first: float, second: float = 0) -> Tensor:
        return wrap(self._handle.draw(kind, sizes(size), as_dtype(dtype).value, first, second))

    def uniform(self, low: float = 0, high: float = 1, size: Shape = (), dtype: DTypeLike = float32) -> Tensor:
        """From `low` up to `high`."""
        return self._draw("uniform", size, dtype, low, high)

    def normal(self, loc: float = 0, scale: float = 1, size: Shape = (), dtype: DTypeLike = float32) -> Tensor:
        """With the mean `loc` and the standard deviation `scale`."""
        return self._draw("normal", size, dtype, loc, scale)

    def laplace(self, loc: float = 0, scale: float = 1, size: Shape = (), dtype: DTypeLike = float32) -> Tensor:
        """From Laplace's distribution around `loc`."""
        return self._draw("laplace", size, dtype, loc, scale)

    def gumbel(self, loc: float = 0, scale: float = 1, size: Shape = (), dtype: DTypeLike = float32) -> Tensor:
        """From Gumbel's distribution with the mode `loc`."""
        return self._draw("gumbel", size, dtype, loc, scale)

    def exponential(self, scale: float = 1, size: Shape = (), dtype: DTypeLike = float32) -> Tensor:
        """From the exponential distribution with the mean `scale`."""
        return self._draw("exponential", size, dtype, scale)

    def integers(self, low: int, high: int | None = None, size: Shape = (), dtype: DTypeLike = int64) -> Tensor:
        """From `low` up to but without `high`; from 0 up to `low` if that is the only limit."""
        low, high = (0, low) if high is None else (low, high)
        return wrap(self._handle.integers(sizes(size), as_dtype(dtype).value, low, high))

    def bernoulli(self, p: float = 0.5, size: Shape = ()) -> Tensor:
        """Booleans that are true with the probability p."""
        return wrap(self._handle.bernoulli(sizes(size), p))

    def permutation(self, count: int) -> Tensor:
        """The int32 numbers below `count`, shuffled."""
        return wrap(self._handle.permutation(count))

    def choice(self, x: TensorLike, size: int, replace: bool = True) -> Tensor:
        """So many rows of x."""
        return wrap(self._handle.choice(handle_of(x), size, replace))

    def categorical(self, logits: TensorLike) -> Tensor:
        """For logits [..., classes], an int32 class with the probability of their softmax."""
        return wrap(self._handle.categorical(handle_of(logits)))


# These functions, new layers and dropout all draw from this one.
default_generator = Generator()
seed = default_generator.seed
uniform = default_generator.uniform
normal = default_generator.normal
laplace = default_generator.laplace
gumbel = default_generator.gumbel
exponential = default_generator.exponential
integers = default_generator.integers
bernoulli = default_generator.bernoulli
permutation = default_generator.permutation
choice = default_generator.choice
categorical = default_generator.categorical
