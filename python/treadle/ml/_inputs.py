"""From arrays, lists and data frames to what the library's estimators read.

Some messages keep to scikit-learn's words, which its checks and its users' code look for.
"""

import functools
import sys
import warnings
from typing import Any, TypeAlias

import numpy
from numpy.typing import NDArray

from treadle import _core
from treadle._tensors import exchange
from treadle._tensors.array import Tensor, wrap
from treadle.errors import Error, InvalidArgumentError, InvalidDataError

Array: TypeAlias = NDArray[Any]
Table: TypeAlias = Any
"""Anything that NumPy makes a matrix of, such as a data frame or a tensor."""


class NotFittedError(Error, ValueError, AttributeError):
    """An estimator is used before `fit`. Where scikit-learn is imported, it is also that library's NotFittedError."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _not_fitted, self.args


class ConvergenceWarning(UserWarning):
    """A fit stopped before it converged."""


class DataConversionWarning(UserWarning):
    """An input was read in another shape than it has."""


@functools.cache
def _joined(own: Any, theirs: Any) -> type[Any]:
    return type(own.__name__, (own, theirs), {"__module__": own.__module__})


def like_scikit_learn(own: Any) -> Any:
    """The class, made also scikit-learn's of that name if anybody could be waiting for that one."""
    module = sys.modules.get("sklearn.exceptions")
    return own if module is None else _joined(own, getattr(module, own.__name__))


def _not_fitted(message: str) -> Any:
    return like_scikit_learn(NotFittedError)(message)


def not_fitted(estimator: object) -> Any:
    """The error to raise."""
    return _not_fitted(f"This {type(estimator).__name__} is not fitted. Call fit first.")


def handle_of(array: Array) -> _core.TensorHandle:
    """The array's own memory, where it is contiguous."""
    return exchange.shared(numpy.require(array, requirements=["C", "A"]), host=True)


def array_of(handle: _core.TensorHandle) -> Array:
    """The memory of a result."""
    return numpy.from_dlpack(wrap(handle))


def as_array(data: Table, what: str) -> Array:
    """A dense array without complex numbers. A masked value is missing."""
    if hasattr(data, "nnz"):
        raise TypeError(f"{what} is sparse, but Treadle takes dense data. Call toarray() first.")
    if isinstance(data, numpy.ma.MaskedArray) and data.mask.any():
        data = numpy.where(data.mask, numpy.nan, data.data if data.dtype.kind in "biuf" else data.data.astype(object))
    array = numpy.asarray(data._values() if isinstance(data, Tensor) else data)
    if array.dtype.kind == "c":
        raise InvalidDataError(f"Complex data not supported: {what} must hold real numbers.")
    if array.dtype.kind in "US" and not hasattr(data, "dtype"):
        mixed = numpy.asarray(data, dtype=object)  # or else a number beside a text would become a text
        return array if all(isinstance(value, str | bytes) for value in mixed.flat) else mixed
    return array


def missing(values: Array) -> Array:
    """Where they are None, NaN or pandas' NA."""
    if values.dtype.kind != "O":
        return numpy.asarray(values != values)
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    marks = [value is None or value is absent or value != value for value in values.flat]
    return numpy.array(marks, bool).reshape(values.shape)


def as_numbers(array: Array, what: str) -> Array:
    """float32 as it is, and all else as float64, with NaN for a missing value."""
    if array.dtype == numpy.float32:
        return array
    if array.dtype.kind in "mM":
        raise InvalidDataError(f"{what} holds times. Turn them into numbers first.")
    if array.dtype.kind == "O":
        array = numpy.where(missing(array), numpy.nan, array)
    try:
        return array.astype(numpy.float64, copy=False)
    except ValueError as error:
        raise InvalidDataError(f"{what} must hold numbers ({error}). Put a OneHotEncoder before it.") from None


def as_matrix(data: Table) -> Array:
    """[rows, columns] in any dtype, with at least one column."""
    array = as_array(data, "X")
    if array.ndim != 2:
        raise InvalidArgumentError(
            f"X has the shape {array.shape}, but must be [rows, columns]. Reshape your data: "
            "to (-1, 1) if it is one column, or to (1, -1) if it is one row."
        )
    if array.shape[1] == 0:
        raise InvalidArgumentError(f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    return array


def as_categories(data: Table) -> Array:
    """Like `as_matrix`, but each column keeps its kind: beside floats, large whole numbers would merge."""
    kinds = {str(dtype) for dtype in getattr(data, "dtypes", ())} if getattr(data, "ndim", 0) == 2 else set()
    return as_matrix(data.astype(object) if len(kinds) > 1 and hasattr(data, "astype") else data)


def as_column(y: Table, owner: object) -> Array:
    """[rows] in any dtype."""
    if y is None:
        raise InvalidArgumentError(f"{type(owner).__name__} requires y to be passed, but the target y is None.")
    array = as_array(y, "y")
    if array.ndim == 2 and array.shape[1] == 1:
        text = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
        warnings.warn(text, like_scikit_learn(DataConversionWarning), stacklevel=4)
        return array[:, 0]
    if array.ndim != 1:
        raise InvalidArgumentError(
            f"y should be a 1d array, but has the shape {array.shape}. Fit one target at a time."
        )
    return array


def as_labels(y: Table, owner: object) -> Array:
    """[rows] of texts, booleans or whole numbers, none of them missing."""
    labels = as_column(y, owner)
    if (absent := missing(labels)).any():
        raise InvalidDataError(f"y is missing (NaN) in row {absent.argmax()}. Drop the rows without a label.")
    if labels.dtype.kind == "O" and not all(isinstance(label, str) for label in labels):
        if any(isinstance(label, str) for label in labels):
            raise InvalidDataError("Unknown label type: y mixes texts with other values.")
        labels = numpy.array(labels.tolist())
    if labels.dtype.kind == "f" and not (numpy.isfinite(labels) & (labels == numpy.floor(labels))).all():
        raise InvalidDataError("Unknown label type: y is continuous or infinite. Use a regressor, or whole numbers.")
    return labels


def column_names(data: Table) -> list[str] | None:
    """Those of a data frame, if they all are texts."""
    names = list(getattr(data, "column_names", None) or getattr(data, "columns", ()))
    texts = [isinstance(name, str) for name in names]
    if any(texts) and not all(texts):
        raise TypeError("Only some columns of X have texts for names, so their order cannot be checked. Name them all.")
    return names if any(texts) else None


def check_names(fitted: list[str] | None, given: list[str] | None) -> None:
    """Fails if both tables have names for their columns, and these differ."""
    if fitted is None or given is None or fitted == given:
        return
    text = "The feature names should match those that were passed during fit.\n"
    unseen, lacking = sorted(set(given) - set(fitted)), sorted(set(fitted) - set(given))
    for title, names in (("unseen at fit time", unseen), ("seen at fit time, yet now missing", lacking)):
        if names:
            text += f"Feature names {title}:\n" + "".join(f"- {name}\n" for name in names[:10])
    if not unseen and not lacking:
        text += "Feature names must be in the same order as they were in fit.\n"
    raise InvalidArgumentError(text)
