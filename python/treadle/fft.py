"""Discrete Fourier transforms of any length, under NumPy's names. `norm` is "backward", "forward" or "ortho"."""

from typing import Protocol

from treadle import _core
from treadle._tensors.arguments import handle_of
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle._tensors.elementwise import named

__all__ = ["fft", "fft2", "fftfreq", "ifft", "ifft2", "irfft", "irfft2", "rfft", "rfft2"]


class _Transform(Protocol):
    def __call__(self, x: TensorLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor: ...


class _Transform2(Protocol):
    def __call__(self, x: TensorLike, s: tuple[int, int] | None = None, *, norm: str = "backward") -> Tensor: ...


def _transforms(kind: str, what: str) -> tuple[_Transform, _Transform2]:
    def of_lines(x: TensorLike, n: int | None = None, axis: int = -1, norm: str = "backward") -> Tensor:
        return wrap(_core.fourier(kind, handle_of(x), n, axis, norm))

    def of_planes(x: TensorLike, s: tuple[int, int] | None = None, *, norm: str = "backward") -> Tensor:
        rows, columns = s or (None, None)
        return wrap(_core.fourier2(kind, handle_of(x), rows, columns, norm))

    return (
        named(of_lines, kind, f"{what}, along one dimension. The signal has the length n.", __name__),
        named(of_planes, f"{kind}2", f"{what}, over the last two dimensions. The signal has the shape s.", __name__),
    )


fft, fft2 = _transforms("fft", "The spectrum")
ifft, ifft2 = _transforms("ifft", "The signal of a spectrum")
rfft, rfft2 = _transforms("rfft", "A real signal's frequencies that are not negative")
irfft, irfft2 = _transforms("irfft", "The real signal of such frequencies")


def fftfreq(n: int, d: float = 1.0) -> Tensor:
    """The frequency of each value of `fft`, for n samples that are d apart."""
    return wrap(_core.fft_frequencies(n, d))
