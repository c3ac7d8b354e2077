"""Runs, trains and converts models, on Treadle's own kernels."""

import importlib
from typing import TYPE_CHECKING

from treadle import _core
from treadle._tensors.array import Tensor
from treadle._tensors.creation import *  # noqa: F403
from treadle._tensors.dtypes import *  # noqa: F403
from treadle._tensors.elementwise import *  # noqa: F403
from treadle._tensors.gradients import *  # noqa: F403
from treadle._tensors.reductions import *  # noqa: F403
from treadle._tensors.shapes import *  # noqa: F403
from treadle.converting import ConvertResult, convert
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
from treadle.model import Model
from treadle.results import Logprobs, Piece, Result, Stream, ToolCall
from treadle.tokenizer import Tokenizer
from treadle.training import TrainResult, TrainStep, train

__version__: str = _core.version
# The functions of tensors are left out, since `sum`, `max` and the like would hide Python's own.
__all__ = [
    "ConvertResult",
    "Error",
    "FileError",
    "InvalidArgumentError",
    "InvalidDataError",
    "LimitError",
    "Logprobs",
    "Model",
    "NetworkError",
    "NotFoundError",
    "NumericError",
    "Piece",
    "Result",
    "Stream",
    "Tensor",
    "Tokenizer",
    "ToolCall",
    "TrainResult",
    "TrainStep",
    "UnsupportedError",
    "convert",
    "train",
]

# Submodules that load on first use, since they import NumPy.
_LAZY: tuple[str, ...] = ("fft", "linalg", "ml", "nn", "optim", "random")

if TYPE_CHECKING:
    from treadle import fft, linalg, ml, nn, optim, random  # noqa: F401
else:

    def __getattr__(name):
        if name in _LAZY:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *_LAZY} - {"TYPE_CHECKING", "importlib"})
