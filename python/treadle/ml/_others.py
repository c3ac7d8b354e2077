"""Neighbours, support vector machines, naive Bayes and baselines."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy

from treadle.errors import InvalidArgumentError
from treadle.ml._base import Classifier, ClassWeight, Estimator, ProbabilisticClassifier, Regressor, Seed
from treadle.ml._inputs import Array, Table


@dataclass(eq=False, repr=False)
class _Neighbors(Estimator):
    _method = "knn"
    n_neighbors: int = 5
    _: KW_ONLY
    weights: str = "uniform"
    algorithm: str = "auto"
    leaf_size: int = 30
    p: int = 2
    metric: str = "minkowski"
    n_jobs: int | None = None


class KNeighborsClassifier(_Neighbors, ProbabilisticClassifier):
    """The vote of the nearest training rows, of which it keeps a copy."""


class KNeighborsRegressor(_Neighbors, Regressor):
    """The mean of the nearest training rows, of which it keeps a copy."""


@dataclass(eq=False, repr=False, kw_only=True)
class _Machine(Estimator):
    _method = "svm"
    C: float = 1.0
    kernel: str = "rbf"
    gamma: float | str = "scale"
    shrinking: bool = True
    tol: float = 1e-3
    cache_size: float = 200
    max_iter: int = -1
    n_jobs: int | None = None

    @property
    def n_iter_(self) -> Array:
        """The steps of each machine."""
        return numpy.array(self._fitted.handle.steps())


@dataclass(eq=False, repr=False, kw_only=True)
class SVC(_Machine, Classifier):
    """A support vector machine for each pair of classes, with the "rbf" or the "linear" kernel."""

    class_weight: ClassWeight = None
    decision_function_shape: str = "ovr"
    random_state: Seed = None

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        settings = super()._settings(classes)
        if (shape := settings.pop("decision_function_shape")) not in ("ovr", "ovo"):
            raise InvalidArgumentError(f'SVC: decision_function_shape must be "ovr" or "ovo", not {shape!r}.')
        return settings

    def decision_function(self, X: Table) -> Array:
        """[rows] for two classes, positive for the second. Otherwise [rows, classes], or with "ovo" [rows, pairs]."""
        fit = self._fitted
        if len(fit.arrays["classes"]) == 2:
            return self._answer("pairs", X, fit)[:, 0]
        # Among more, scikit-learn's sign speaks for a pair's earlier class, and the library's for the later.
        return (
            -self._answer("pairs", X, fit) if self.decision_function_shape == "ovo" else self._answer("classes", X, fit)
        )


@dataclass(eq=False, repr=False, kw_only=True)
class SVR(_Machine, Regressor):
    """Support vector regression, in which an error of up to `epsilon` costs nothing."""

    epsilon: float = 0.1


@dataclass(eq=False, repr=False, kw_only=True)
class GaussianNB(ProbabilisticClassifier):
    """Takes each column to be normal, and independent of the others within a class."""

    _method = "naive-bayes"
    priors: Sequence[float] | None = None
    var_smoothing: float = 1e-9

    @property
    def theta_(self) -> Array:
        """The means, [classes, columns]."""
        return self._learned("means")

    @property
    def var_(self) -> Array:
        """The variances, [classes, columns]."""
        return self._learned("variances")

    @property
    def class_prior_(self) -> Array:
        """[classes]"""
        return self._learned("priors")


class _Baseline(Estimator):
    _method = "baseline"
    _takes_missing = True
    _strategies: tuple[str, ...]

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        if (strategy := self.get_params()["strategy"]) not in self._strategies:
            raise InvalidArgumentError(f"The only strategy is {self._strategies[0]!r}, not {strategy!r}.")
        return {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        (tags.classifier_tags or tags.regressor_tags).poor_score = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class DummyClassifier(_Baseline, ProbabilisticClassifier):
    """Ignores X and predicts the commonest class: the score that a model has to beat."""

    _strategies = ("prior",)
    strategy: str = "prior"


@dataclass(eq=False, repr=False, kw_only=True)
class DummyRegressor(_Baseline, Regressor):
    """Ignores X and predicts the mean: the score that a model has to beat."""

    _strategies = ("mean",)
    strategy: str = "mean"
