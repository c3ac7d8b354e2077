"""A fitted estimator as an .apr file, whose `extra` holds what only Python knows. A pickle holds the same file."""

import dataclasses
import os
import pathlib
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy

from treadle import _core
from treadle.errors import InvalidDataError, UnsupportedError
from treadle.ml._inputs import Array

VERSION = 1


@dataclasses.dataclass(frozen=True, eq=False)
class Fit:
    """All that one `fit` learned. It never changes, so threads may share it."""

    handle: _core.EstimatorHandle
    names: list[str] | None
    arrays: dict[str, Array]  # such as the classes, which the library knows only by their places

    def __post_init__(self) -> None:
        for array in self.arrays.values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            path = pathlib.Path(folder, "pickled.apr")
            dataclasses.replace(self, arrays={}).save(path, {})
            return _unpickle, (path.read_bytes(), self.arrays)

    def save(self, path: str | os.PathLike[str], about: dict[str, Any]) -> None:
        """`about` comes back from `read`."""
        own = {"names": self.names, "arrays": self.arrays, "about": about}
        self.handle.save(path, {"python_version": VERSION, "python": _plain(own)})


def _unpickle(content: bytes, arrays: dict[str, Array]) -> Fit:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "pickled.apr")
        path.write_bytes(content)
        return dataclasses.replace(read(path)[0], arrays=arrays)


def read(path: str | os.PathLike[str]) -> tuple[Fit, dict[str, Any]]:
    """The inverse of `Fit.save`."""
    handle, extra = _core.load_estimator(path)
    if not isinstance(extra, dict) or "python_version" not in extra:
        raise InvalidDataError(
            f"{path} was not saved by treadle.ml. Use `treadle predict` for what `treadle fit` wrote."
        )
    if extra["python_version"] != VERSION:
        raise UnsupportedError(f"{path} has version {extra['python_version']} of Python's part. Use a newer Treadle.")
    own = _rich(extra["python"])
    return Fit(handle, own["names"], own["arrays"]), own["about"]


def _plain(value: Any) -> Any:
    """As JSON. What that lacks is an object with one key, which names its kind."""
    if isinstance(value, numpy.ndarray):
        return {"array": [value.dtype.str, _plain(value.tolist())]}
    if isinstance(value, numpy.generic):
        return _plain(value.item())
    if isinstance(value, Mapping):
        return {"dict": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"tuple": _plain(list(value))} if isinstance(value, tuple) else list(map(_plain, value))
    if isinstance(value, float):
        return {"float": value.hex()}
    if isinstance(value, int) and abs(value) > 2**53:
        return {"int": str(value)}
    if value is None or isinstance(value, int | str):
        return value
    raise UnsupportedError(f"An .apr file cannot hold a {type(value).__name__}. Use a number or a text, or pickle.")


def _rich(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_rich, value)) if isinstance(value, list) else value
    ((kind, content),) = value.items()
    if kind == "array":
        return numpy.array(_rich(content[1]), dtype=content[0])
    if kind == "dict":
        return {_rich(key): _rich(item) for key, item in content}
    return tuple(_rich(content)) if kind == "tuple" else int(content) if kind == "int" else float.fromhex(content)
