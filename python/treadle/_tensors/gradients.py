"""The gradient tape, beyond `Tensor.backward`."""

import contextlib
from collections.abc import Iterator, Sequence

from treadle import _core
from treadle._tensors.arguments import handle_of
from treadle._tensors.array import Tensor, wrap

__all__ = ["grad", "is_grad_enabled", "no_grad"]


@contextlib.contextmanager
def no_grad() -> Iterator[None]:
    """Tapes nothing on this thread, in a `with` block or as a decorator. Parameters may be changed in place there."""
    before = _core.is_taping()
    _core.set_taping(False)
    try:
        yield
    finally:
        _core.set_taping(before)


def is_grad_enabled() -> bool:
    """False under `no_grad`."""
    return _core.is_taping()


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor] = (),
    *,
    retain_graph: bool = False,
    allow_unused: bool = False,
) -> tuple[Tensor, ...]:
    """The gradient of the outputs' sum for each input, which may be any taped tensor. It changes no `Tensor.grad`.

    With `allow_unused`, an input that no output depends on gets zeros.
    """

    def handles(given: Tensor | Sequence[Tensor]) -> list[_core.TensorHandle]:
        return [handle_of(x) for x in ([given] if isinstance(given, Tensor) else given)]

    found = _core.gradients(handles(outputs), handles(inputs), handles(grad_outputs), retain_graph, allow_unused)
    return tuple(map(wrap, found))
