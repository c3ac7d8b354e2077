"""Optimizers for contiguous float32 parameters, with PyTorch's names and defaults, and schedules for their rates."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from treadle import _core
from treadle._tensors.array import Tensor, TensorLike, wrap
from treadle.errors import InvalidArgumentError
from treadle.nn.module import restore

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Lamb", "Muon", "Optimizer", "Schedule", "clip_grad_norm_"]

Parameters: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Optimizer:
    """The base of them all. It takes parameters, or groups: {"params": ..., and the options that differ}.

    Of a group in `param_groups`, "lr" may change between steps. The other options are fixed.
    """

    def __init__(self, method: str, params: Parameters, **defaults: Any) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimizer takes several parameters. Put the tensor in a list.")
        given: list[Any] = list(params)
        groups = given if given and all(isinstance(item, Mapping) for item in given) else [{"params": given}]
        self.param_groups = [{**defaults, **group, "params": list(group["params"])} for group in groups]
        every = [parameter for group in self.param_groups for parameter in group["params"]]
        if not all(isinstance(x, Tensor) and (x._handle.is_parameter or not x.requires_grad) for x in every):
            raise InvalidArgumentError("An optimizer takes parameters, not other values or what is computed from them.")
        if not all(x.writeable for x in every):
            raise InvalidArgumentError("A parameter is read-only, or a broadcast. Train a copy.")
        if len(set(map(id, every))) < len(every):
            raise InvalidArgumentError("A parameter is given twice. List a tied weight once.")
        if unknown := {name for group in groups for name in group} - {"params", *defaults}:
            raise InvalidArgumentError(f"{type(self).__name__} has no option {', '.join(sorted(unknown))}.")
        self._fixed = [_fixed_part(group) for group in self.param_groups]
        self._handles = [
            _core.OptimizerHandle(method, [x._handle for x in group["params"]], _numbers(group))
            for group in self.param_groups
        ]

    @property
    def lr(self) -> float:
        """The first group's learning rate. Assigning it sets that of every group."""
        return float(self.param_groups[0]["lr"])

    @lr.setter
    def lr(self, rate: float) -> None:
        for group in self.param_groups:
            group["lr"] = rate

    def zero_grad(self) -> None:
        """Clears the gradient of each parameter."""
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter.grad = None

    def step(self) -> None:
        """Moves each parameter that has a gradient, in place."""
        if [_fixed_part(group) for group in self.param_groups] != self._fixed:
            raise InvalidArgumentError('Only "lr" of a group may change. Make a new optimizer for anything else.')
        for handle, group in zip(self._handles, self.param_groups, strict=True):
            handle.step([x._handle for x in group["params"]], group["lr"])

    def state_dict(self) -> dict[str, Tensor]:
        """All that decides later steps, in its own memory, as "GROUP.PARAMETER.KIND". `treadle.save` writes it."""
        return {
            f"{place}.{name}": wrap(x)
            for place, (handle, group) in enumerate(zip(self._handles, self.param_groups, strict=True))
            for name, x in handle.state(group["lr"]).items()
        }

    def load_state_dict(self, saved: Mapping[str, TensorLike]) -> None:
        """Copies in the state of an optimizer like this one. If a name or a shape differs, nothing changes."""
        state = self.state_dict()
        restore(state, saved)
        for place, group in enumerate(self.param_groups):
            group["lr"] = state[f"{place}.learning_rate"].item()


def _fixed_part(group: Mapping[str, Any]) -> dict[str, Any]:
    return {**group, "lr": None, "params": list(map(id, group["params"]))}


def _numbers(group: Mapping[str, Any]) -> dict[str, float]:
    numbers = {name: float(value) for name, value in group.items() if name not in ("params", "betas")}
    if "betas" in group:
        numbers["beta1"], numbers["beta2"] = group["betas"]
    return {"weight_decay": 0.0} | numbers


class SGD(Optimizer):
    """Gradient descent, plain, with momentum or by Nesterov's rule. The weight decay joins the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        *,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__("sgd", params, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov)


class Adam(Optimizer):
    """Adam without weight decay. For that, use AdamW."""

    def __init__(
        self, params: Parameters, lr: float = 1e-3, betas: tuple[float, float] = (0.9, 0.999), eps: float = 1e-8
    ) -> None:
        super().__init__("adamw", params, lr=lr, betas=betas, eps=eps)


class AdamW(Optimizer):
    """Adam with decoupled weight decay."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__("adamw", params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        *,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        super().__init__(
            "adagrad",
            params,
            lr=lr,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
        )


class Lamb(Optimizer):
    """AdamW's direction, scaled for each parameter to that parameter's own norm."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__("lamb", params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)


class Muon(Optimizer):
    """Momentum whose matrix is made nearly orthogonal, scaled so that AdamW's rates carry over. Vectors get AdamW."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        *,
        ns_steps: int = 5,
    ) -> None:
        super().__init__(
            "muon", params, lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov, ns_steps=ns_steps
        )


def clip_grad_norm_(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Scales the gradients in place, so that their joint norm is at most `max_norm`. Returns the norm before that."""
    gradients = [x.grad for x in ([parameters] if isinstance(parameters, Tensor) else parameters)]
    found = [gradient for gradient in gradients if gradient is not None]
    if not found:
        raise InvalidArgumentError("No parameter has a gradient. Call backward first.")
    norm = _core.gradient_norm([gradient._handle for gradient in found])
    scale = wrap(_core.clipping_scale(norm, max_norm))
    if scale != 1:
        for gradient in found:
            gradient *= scale
    return wrap(norm)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A rate that rises in a line to `peak`, and then falls to reach `floor` at `total_steps`.

    The decay is "cosine", "linear", "constant" or "stable-decay", which holds the peak until the last `decay_steps`.
    Before each step, set `optimizer.lr = schedule(step)`.
    """

    peak: float
    total_steps: int
    _: dataclasses.KW_ONLY
    decay: str = "cosine"
    floor: float = 0.0
    warmup_steps: int = 0
    decay_steps: int = 0

    def __call__(self, step: int) -> float:
        """The rate of a step, counted from 0."""
        lengths = self.warmup_steps, self.total_steps, self.decay_steps
        return _core.scheduled_rate(self.decay, self.peak, self.floor, *lengths, step)
