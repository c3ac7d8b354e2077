"""What all estimators share: scikit-learn's protocol, over a fitted estimator of the library."""

import dataclasses
import inspect
import numbers
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy

from treadle import _core
from treadle.errors import InvalidArgumentError, InvalidDataError, UnsupportedError
from treadle.ml import _inputs
from treadle.ml._inputs import Array, Table, array_of, handle_of
from treadle.ml._stored import Fit

Seed: TypeAlias = "int | numpy.random.RandomState | None"
ClassWeight: TypeAlias = str | Mapping[Any, float] | None


class Parameters:
    """Options at construction, which `get_params` and `set_params` read and write. Only `fit` checks them."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Changes options, for the next `fit`."""
        if unknown := [name for name in params if name not in self._defaults()]:
            known = ", ".join(self._defaults()) or "none"
            raise InvalidArgumentError(f"{type(self).__name__} has no option {unknown[0]}. Its options are: {known}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: (repr(getattr(self, name)), repr(default)) for name, default in self._defaults().items()}
        changed = [f"{name}={value}" for name, (value, default) in shown.items() if value != default]
        return f"{type(self).__name__}({', '.join(changed)})"


def _as_text(value: object) -> str:
    """An option as the library reads it. The form of a number tells a count (1) from a fraction (1.0)."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return repr(float(value))
    if isinstance(value, list | tuple | numpy.ndarray):
        return ",".join(map(_as_text, value))
    return str(value)


class Estimator(Parameters):
    """The base of every estimator and transformer. A fit replaces all that it had learned, at once or not at all."""

    _method: ClassVar[str]  # the name in the library's registry
    _task: ClassVar[str]
    _takes_missing: ClassVar[bool] = False
    _fit: Fit | None = None

    def _matrix(self, X: Table) -> Array:
        return _inputs.as_matrix(X)

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        """The options under the library's names."""
        settings = self.get_params()
        seed = settings.get("random_state")
        if seed is None:
            settings.pop("random_state", None)
        elif isinstance(seed, numpy.random.RandomState):
            settings["random_state"] = seed.randint(2**31)
        if isinstance(weights := settings.get("class_weight"), Mapping) and classes is not None:
            labels = classes.tolist()
            if any(label not in weights for label in labels) and any(label not in labels for label in weights):
                raise InvalidArgumentError(f"class_weight names {list(weights)}, but the classes are {labels}.")
            settings["class_weight"] = [weights.get(label, 1) for label in labels]
        return settings

    def _targets(self, y: Table) -> tuple[Array | None, Array | None]:
        """The numbers that the library fits, and the classes that they stand for."""
        return None, None

    def _learn(self, x: Array, names: list[str] | None, y: Table) -> Fit:
        targets, classes = self._targets(y)
        settings = [(name, _as_text(value)) for name, value in self._settings(classes).items()]
        rows = handle_of(_inputs.as_numbers(x, "X"))
        handle = _core.fit_estimator(
            self._method, self._task, settings, rows, None if targets is None else handle_of(targets)
        )
        return Fit(handle, names, {} if classes is None else {"classes": classes})

    def fit(self, X: Table, y: Table = None) -> Self:
        """Learns from X [rows, columns] and, if the method has targets, y [rows]. Returns itself."""
        x = self._matrix(X)
        try:
            fit = self._learn(x, _inputs.column_names(X), y)
        except (InvalidArgumentError, InvalidDataError) as error:
            if len(x) == 1:
                raise type(error)(f"{error} X has only one sample.") from None
            raise
        self._fit = fit
        for text in fit.handle.warnings():
            kind = _inputs.like_scikit_learn(_inputs.ConvergenceWarning) if "converge" in text else UserWarning
            warnings.warn(text, kind, stacklevel=2)
        return self

    @property
    def _fitted(self) -> Fit:
        if (fit := self._fit) is None:
            raise _inputs.not_fitted(self)
        return fit

    def _checked(self, fit: Fit, X: Table) -> Array:
        _inputs.check_names(fit.names, _inputs.column_names(X))
        x = self._matrix(X)
        if x.shape[1] != (width := fit.handle.features()):
            raise InvalidArgumentError(
                f"X has {x.shape[1]} features, but {type(self).__name__} is expecting {width} features as input."
            )
        return x

    def _rows(self, fit: Fit, X: Table) -> _core.TensorHandle:
        return handle_of(_inputs.as_numbers(self._checked(fit, X), "X"))

    def _answer(self, question: str, X: Table, fit: Fit | None = None) -> Array:
        fit = fit or self._fitted
        return array_of(fit.handle.answer(question, self._rows(fit, X)))

    def _learned(self, name: str) -> Array:
        """A read-only copy, since a change to it would not reach the model."""
        values = array_of(self._fitted.handle.learned(name))
        values.flags.writeable = False
        return values

    @property
    def n_features_in_(self) -> int:
        """How many columns it was fitted on."""
        return self._fitted.handle.features()

    @property
    def feature_names_in_(self) -> Array:
        """The names of those columns, if X was a data frame."""
        if (names := self._fitted.names) is None:
            raise AttributeError(f"This {type(self).__name__} was fitted on columns without names.")
        return numpy.array(names, dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted estimator to an .apr file, which holds no code. `treadle.ml.load` reads it."""
        if not type(self).__module__.startswith("treadle.ml."):
            raise UnsupportedError(f"An .apr file holds no code, and so no {type(self).__name__}. Pickle it.")
        self._fitted.save(path, {"class": type(self).__name__, "params": self.get_params()})

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        kinds = {"classify": "classifier", "regress": "regressor", "cluster": "clusterer"}
        return utils.Tags(
            estimator_type=kinds.get(self._task),
            target_tags=utils.TargetTags(required=self._task in ("classify", "regress")),
            classifier_tags=utils.ClassifierTags() if self._task == "classify" else None,
            regressor_tags=utils.RegressorTags() if self._task == "regress" else None,
            transformer_tags=utils.TransformerTags() if isinstance(self, Transformer) else None,
            input_tags=utils.InputTags(allow_nan=self._takes_missing),
        )


class Importances(Estimator):
    """An estimator that knows what each column is worth."""

    @property
    def feature_importances_(self) -> Array:
        """Each column's share, which sum to 1."""
        return numpy.array(self._fitted.handle.importances())


class Regressor(Estimator):
    """Predicts a number for each row."""

    _task = "regress"

    def _targets(self, y: Table) -> tuple[Array, None]:
        return _inputs.as_numbers(_inputs.as_column(y, self), "y"), None

    def predict(self, X: Table) -> Array:
        """[rows]"""
        return self._answer("predict", X)

    def score(self, X: Table, y: Table) -> float:
        """R² of its predictions."""
        fit = self._fitted
        return fit.handle.score(self._rows(fit, X), handle_of(self._targets(y)[0]))


class Classifier(Estimator):
    """Predicts a label for each row. Labels are texts, booleans or whole numbers."""

    _task = "classify"

    def _targets(self, y: Table) -> tuple[Array, Array]:
        classes, places = numpy.unique(_inputs.as_labels(y, self), return_inverse=True)
        return places, classes

    @property
    def classes_(self) -> Array:
        """The labels, sorted."""
        return self._fitted.arrays["classes"]

    def predict(self, X: Table) -> Array:
        """[rows] of labels."""
        fit = self._fitted
        return numpy.take(fit.arrays["classes"], self._answer("predict", X, fit).astype(numpy.intp))

    def score(self, X: Table, y: Table) -> float:
        """The share of rows that it labels rightly."""
        fit = self._fitted
        rows, classes, labels = self._rows(fit, X), fit.arrays["classes"], _inputs.as_labels(y, self)
        if len(labels) > 0 and isinstance(labels[0], str) != isinstance(classes[0], str):
            raise InvalidDataError(f'The label "{labels[0]}" is of another kind than the classes, {classes.tolist()}.')
        return fit.handle.score(rows, handle_of(places_in(classes, labels)))


class ProbabilisticClassifier(Classifier):
    """A classifier that gives probabilities."""

    def predict_proba(self, X: Table) -> Array:
        """[rows, classes], in the order of `classes_`."""
        return self._answer("probabilities", X)

    def predict_log_proba(self, X: Table) -> Array:
        """The logarithm of `predict_proba`."""
        with numpy.errstate(divide="ignore"):
            return numpy.asarray(numpy.log(self.predict_proba(X)))


class Transformer(Estimator):
    """Gives new columns for each row."""

    _task = "transform"

    def _transform(self, fit: Fit, X: Table) -> Array:
        return self._answer("transform", X, fit)

    def _names_out(self, names: list[str]) -> list[str]:
        return names

    def transform(self, X: Table) -> Any:
        """[rows, new columns]: an array, or after `set_output` a data frame."""
        values = self._transform(self._fitted, X)
        sklearn = sys.modules.get("sklearn")
        everywhere = sklearn and sklearn.get_config()["transform_output"]
        if getattr(self, "_sklearn_output_config", {}).get("transform", everywhere) != "pandas":
            return values
        import pandas

        index = X.index if isinstance(X, pandas.DataFrame) else None
        return pandas.DataFrame(values, columns=self.get_feature_names_out(), index=index, copy=False)

    def fit_transform(self, X: Table, y: Table = None) -> Any:
        """`fit`, and then `transform` of the same rows."""
        return self.fit(X, y).transform(X)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """The names of the new columns."""
        fit = self._fitted
        names = fit.names or [f"x{column}" for column in range(fit.handle.features())]
        if input_features is not None:
            if fit.names is not None and list(input_features) != names:
                raise InvalidArgumentError("input_features is not equal to feature_names_in_.")
            if len(input_features) != len(names):
                raise InvalidArgumentError(f"input_features should have length equal to the {len(names)} columns.")
            names = list(input_features)
        return numpy.array(self._names_out(names), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """With "pandas", `transform` gives data frames, and with "default" arrays."""
        if transform not in (None, "default", "pandas"):
            raise InvalidArgumentError(f'transform must be "default" or "pandas", not {transform!r}.')
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}  # the name that scikit-learn's clone copies
        return self


def places_in(known: Array, values: Array) -> Array:
    """Each value's place among the known ones, or -1."""
    places = {value: place for place, value in enumerate(known.tolist())}
    return numpy.array([places.get(value, -1) for value in values.tolist()], numpy.int64)


def extended(fit: Fit, **arrays: Array) -> Fit:
    """The fit with more arrays to keep."""
    return dataclasses.replace(fit, arrays=fit.arrays | arrays)
