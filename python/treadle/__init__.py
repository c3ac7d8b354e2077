"""Runs, trains and converts models, on Treadle's own kernels."""

import importlib
from typing import TYPE_CHECKING

from treadle import _core
from treadle.errors import (
    Error,
    FileError,
    InvalidArgumentError,
    InvalidDataError,
    LimitError,
    NetworkError,
    NotFoundError,
    NumericError,
    UnsupportedError,
)

__version__: str = _core.version
__all__ = [
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidDataError",
    "LimitError",
    "NetworkError",
    "NotFoundError",
    "NumericError",
    "UnsupportedError",
]

# Submodules that load on first use, since they import NumPy.
_LAZY: tuple[str, ...] = ()

if TYPE_CHECKING:
    pass
else:

    def __getattr__(name):
        if name in _LAZY:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
