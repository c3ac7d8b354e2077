"""Modules, which hold parameters and other modules as attributes."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from treadle._tensors.array import Tensor, TensorLike
from treadle.errors import InvalidArgumentError, InvalidDataError


class Parameter(Tensor):
    """A tensor that a module trains. It starts as a copy of `data`."""

    __slots__ = ()

    def __init__(self, data: TensorLike, requires_grad: bool = True) -> None:
        super().__init__(data, requires_grad=requires_grad)


def restore(state: Mapping[str, Tensor], saved: Mapping[str, TensorLike]) -> None:
    """Writes saved values over those of the same names. If a name or a shape differs, nothing changes."""
    problems = [f"it lacks {name}" for name in state if name not in saved]
    problems += [f"{name} is unknown" for name in saved if name not in state]
    values = {name: Tensor(saved[name], x.dtype, device=x.device) for name, x in state.items() if name in saved}
    problems += [
        f"{name} is {x.shape} but must be {state[name].shape}"
        for name, x in values.items()
        if x.shape != state[name].shape
    ]
    if problems:
        raise InvalidDataError(f"The saved state does not fit: {'; '.join(problems)}.")
    for name, x in values.items():
        state[name].detach()[...] = x


def _hides_parameters(value: object, depth: int = 4) -> bool:
    """Whether it is a plain container with a module or a parameter in it. The depth ends one that holds itself."""
    if depth == 0 or not isinstance(value, dict | list | tuple | set):
        return False
    items = value.values() if isinstance(value, dict) else value
    return any(isinstance(item, Module | Parameter) or _hides_parameters(item, depth - 1) for item in items)


class Module:
    """A part of a network. A subclass assigns parameters and modules to attributes, and defines `forward`."""

    training = True
    _buffers: frozenset[str] = frozenset()

    def forward(self, *arguments: Any, **options: Any) -> Any:
        """What a call of the module computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.forward(*arguments, **options)

    if not TYPE_CHECKING:  # which would then allow any attribute

        def __setattr__(self, name, value):
            if isinstance(vars(self).get(name), Parameter) and not isinstance(value, Parameter | None):
                raise TypeError(
                    f"{type(self).__name__}.{name} is a parameter, but a {type(value).__name__} would be neither "
                    f"trained nor saved. Assign an nn.Parameter, or under no_grad write {name}[...] = values."
                )
            super().__setattr__(name, value)

    def register_buffer(self, name: str, values: Tensor | None) -> None:
        """Adds a tensor that is saved and moved with the module, but not trained. None keeps a place for one."""
        self._buffers |= {name}
        setattr(self, name, values)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules among its own attributes."""
        for name, value in list(vars(self).items()):
            if _hides_parameters(value):
                raise InvalidArgumentError(
                    f"{type(self).__name__}.{name} is a {type(value).__name__}, whose parameters would be neither "
                    "trained nor saved. Use nn.ModuleList, or an attribute for each."
                )
            if isinstance(value, Module):
                yield name, value

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, "Module"]]:
        """Itself and all the modules within it, with their dotted paths."""
        yield prefix, self
        for name, child in self.named_children():
            yield from child.named_modules(f"{prefix}.{name}" if prefix else name)

    def modules(self) -> Iterator["Module"]:
        """Itself and all the modules within it."""
        return (module for _, module in self.named_modules())

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for path, module in self.named_modules():
            for name, value in list(vars(module).items()):
                if isinstance(value, Parameter) or (name in module._buffers and value is not None):
                    yield f"{path}.{name}" if path else name, value

    def named_parameters(self) -> Iterator[tuple[str, Parameter]]:
        """Each parameter with its dotted path. A tied one comes once."""
        seen = set()
        for name, x in self._tensors():
            if isinstance(x, Parameter) and id(x) not in seen:
                seen.add(id(x))
                yield name, x

    def parameters(self) -> Iterator[Parameter]:
        """Each parameter once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters())

    def state_dict(self) -> dict[str, Tensor]:
        """Parameters and buffers by their paths, in their own memory but off the tape. `treadle.save` writes them."""
        return {name: x.detach() for name, x in self._tensors()}

    def load_state_dict(self, saved: Mapping[str, TensorLike]) -> None:
        """Copies in a state, which may be PyTorch's. If a name or a shape differs, nothing changes."""
        restore(self.state_dict(), saved)

    def train(self, mode: bool = True) -> Self:
        """Turns dropout and the batch norms' own statistics on or off, in all the modules within it."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def zero_grad(self) -> None:
        """Clears the gradient of each parameter."""
        for parameter in self.parameters():
            parameter.grad = None

    def requires_grad_(self, on: bool = True) -> Self:
        """Freezes or thaws each parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(on)
        return self

    def to(self, device: str) -> Self:
        """Moves parameters and buffers to a device, and clears the gradients. Make the optimizer afterwards."""
        for x, moved in [(x, x.detach().to(device)) for _, x in self._tensors()]:
            x._handle = moved.requires_grad_(x.requires_grad)._handle
        return self

    def __repr__(self) -> str:
        parts = [f"{name}: {x.shape}" for name, x in vars(self).items() if isinstance(x, Parameter)]
        parts += [f"\n{name}: {child!r}".replace("\n", "\n  ") for name, child in self.named_children()]
        return f"{type(self).__name__}({', '.join(parts)})".replace(" \n", "\n")


class ModuleList(Module):
    """Modules in a row, which are named for their places."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        for module in modules:
            self.append(module)

    def append(self, module: Module) -> None:
        """Adds one at the end."""
        if not isinstance(module, Module):
            raise TypeError(f"{type(self).__name__} holds modules, not a {type(module).__name__}.")
        setattr(self, str(len(self)), module)

    def __iter__(self) -> Iterator[Module]:
        return (module for name, module in self.named_children() if name.isdigit())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int) -> Module:
        return list(iter(self))[operator.index(index)]


class Sequential(ModuleList):
    """Gives each module the result of the one before it."""

    def __init__(self, *modules: Module) -> None:
        super().__init__(modules)

    def forward(self, x: Any) -> Any:
        """The last module's result."""
        for module in self:
            x = module(x)
        return x
