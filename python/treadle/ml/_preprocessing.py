"""Scalers, the imputer and encoders."""

import collections
from dataclasses import dataclass
from typing import Any, Self

import numpy

from treadle import _core
from treadle.errors import InvalidArgumentError, InvalidDataError
from treadle.ml import _inputs
from treadle.ml._base import Parameters, Transformer, extended, places_in
from treadle.ml._inputs import Array, Table, handle_of
from treadle.ml._stored import Fit


class _Columnwise(Transformer):
    _takes_missing = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Scaler(_Columnwise):
    def inverse_transform(self, X: Table) -> Array:
        """The values before scaling."""
        return self._answer("unscale", X)

    @property
    def scale_(self) -> Array:
        """What each column is divided by; 1 for a constant one."""
        return self._learned("scales")


@dataclass(eq=False, repr=False, kw_only=True)
class StandardScaler(_Scaler):
    """To a mean of 0 and a standard deviation of 1. Missing values stay missing."""

    _method = "standard-scaler"
    with_mean: bool = True
    with_std: bool = True

    @property
    def mean_(self) -> Array:
        """What is taken from each column: zeros without `with_mean`."""
        return self._learned("centers")


@dataclass(eq=False, repr=False)
class MinMaxScaler(_Scaler):
    """The least and the greatest value become the ends of a range: X * scale_ + min_."""

    _method = "min-max-scaler"
    feature_range: tuple[float, float] = (0, 1)
    clip: bool = False

    @property
    def scale_(self) -> Array:
        """What each column is multiplied by."""
        return 1 / self._learned("scales")

    @property
    def min_(self) -> Array:
        """What is then added."""
        return numpy.asarray(-self._learned("centers") * self.scale_)


@dataclass(eq=False, repr=False, kw_only=True)
class RobustScaler(_Scaler):
    """By the median and the distance between two quantiles, which outliers hardly move."""

    _method = "robust-scaler"
    with_centering: bool = True
    with_scaling: bool = True
    quantile_range: tuple[float, float] = (25.0, 75.0)

    @property
    def center_(self) -> Array:
        """What is taken from each column: zeros without `with_centering`."""
        return self._learned("centers")


@dataclass(eq=False, repr=False, kw_only=True)
class SimpleImputer(_Columnwise):
    """Fills missing numbers with a column's "mean", "median" or "most_frequent", or with a "constant"."""

    _method = "imputer"
    strategy: str = "mean"
    fill_value: float | None = None
    add_indicator: bool = False

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        return super()._settings(classes) | {"fill_value": 0 if self.fill_value is None else self.fill_value}

    def _transform(self, fit: Fit, X: Table) -> Array:
        values = super()._transform(fit, X)
        return values.copy() if fit.handle.features() == values.shape[1] else values  # it may be X's own memory

    def _names_out(self, names: list[str]) -> list[str]:
        lacking = numpy.flatnonzero(self._learned("missing")) if self.add_indicator else ()
        return names + [f"missingindicator_{names[column]}" for column in lacking]

    @property
    def statistics_(self) -> Array:
        """What fills each column."""
        return self._learned("fills")


def _distinct(values: Array, what: str) -> Array:
    try:
        return numpy.unique(values)
    except TypeError:
        kinds = ", ".join(sorted({type(value).__name__ for value in values}))
        raise TypeError(f"{what} mixes {kinds}: the argument must be all strings or all numbers.") from None


@dataclass(eq=False, repr=False, kw_only=True)
class OneHotEncoder(Transformer):
    """A column of 0 and 1 for each category of each column, of texts or of numbers. Missing is one, the last."""

    _method = "one-hot"
    _takes_missing = True
    drop: str | None = None
    handle_unknown: str = "error"
    sparse_output: bool = False

    def _matrix(self, X: Table) -> Array:
        return _inputs.as_categories(X)

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        settings = super()._settings(classes)
        if settings.pop("sparse_output"):
            raise InvalidArgumentError("OneHotEncoder gives dense arrays only. Set sparse_output=False.")
        return settings

    def _learn(self, x: Array, names: list[str] | None, y: Table) -> Fit:
        if x.dtype.kind in "mM":
            raise InvalidDataError("X holds times. Turn them into texts or numbers first.")
        categories = {}
        for index, column in enumerate(x.T):
            absent = _inputs.missing(column)
            known = _distinct(column[~absent], f"Column {index} of X")
            categories[str(index)] = numpy.append(known, numpy.nan) if absent.any() else known
        return extended(super()._learn(self._codes(categories, x), names, y), **categories)

    def _codes(self, categories: dict[str, Array], x: Array) -> Array:
        """Each value's place among its column's categories, or -1."""
        codes = numpy.empty(x.shape)
        for index, column in enumerate(x.T):
            known = categories[str(index)]
            codes[:, index] = places_in(known, column)
            codes[_inputs.missing(column), index] = len(known) - 1 if _inputs.missing(known).any() else -1
        if self.handle_unknown == "error" and len(unseen := numpy.argwhere(codes < 0)) > 0:
            row, index = unseen[0]
            raise InvalidDataError(
                f'"{x[row, index]}" in row {row}, column {index} is an unseen category. Set handle_unknown="ignore".'
            )
        return codes

    def _rows(self, fit: Fit, X: Table) -> _core.TensorHandle:
        return handle_of(self._codes(fit.arrays, self._checked(fit, X)))

    def _names_out(self, names: list[str]) -> list[str]:
        widths = collections.Counter(self._fitted.handle.sources())
        return [
            f"{names[index]}_{category}"
            for index, known in enumerate(self.categories_)
            for category in known[len(known) - widths[index] :]
        ]

    @property
    def categories_(self) -> list[Array]:
        """Those of each column, sorted."""
        return list(self._fitted.arrays.values())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags


class LabelEncoder(Parameters):
    """Numbers labels from 0, in their sorted order. Classifiers need none: they take texts as they are."""

    classes_: Array

    def fit(self, y: Table) -> Self:
        """Learns the distinct labels, as `classes_`."""
        self.classes_ = _distinct(_inputs.as_labels(y, self), "y")
        return self

    def _known(self) -> Array:
        if not hasattr(self, "classes_"):
            raise _inputs.not_fitted(self)
        return self.classes_

    def transform(self, y: Table) -> Array:
        """The number of each label. An unseen one is an error."""
        known, labels = self._known(), _inputs.as_labels(y, self)
        if ((places := places_in(known, labels)) < 0).any():
            raise InvalidDataError(
                f'The label "{labels[places.argmin()]}" in row {places.argmin()} was not seen at fit.'
            )
        return places

    def fit_transform(self, y: Table) -> Array:
        """`fit`, and then `transform` of the same labels."""
        return self.fit(y).transform(y)

    def inverse_transform(self, y: Table) -> Array:
        """The label of each number."""
        known = self._known()
        if ((places := places_in(numpy.arange(len(known)), _inputs.as_column(y, self))) < 0).any():
            raise InvalidDataError(f"Row {places.argmin()} holds no whole number from 0 to {len(known) - 1}.")
        return numpy.take(known, places)

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(
            estimator_type=None,
            target_tags=utils.TargetTags(required=True, one_d_labels=True),
            input_tags=utils.InputTags(two_d_array=False),
        )
