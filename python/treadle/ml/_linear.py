"""Linear models."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy

from treadle.ml._base import ClassWeight, Estimator, ProbabilisticClassifier, Regressor, Seed
from treadle.ml._inputs import Array, Table


class _LinearRegressor(Regressor):
    @property
    def coef_(self) -> Array:
        """[columns]"""
        return self._learned("coefficients").reshape(-1)

    @property
    def intercept_(self) -> float:
        """The prediction for a row of zeros."""
        return float(self._learned("intercepts")[0])


class _Iterative(Estimator):
    @property
    def n_iter_(self) -> Any:
        """How many iterations the fit took. A direct solution, or a start that is one, counts as 1."""
        return max(self._fitted.handle.iterations(), 1)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearRegression(_LinearRegressor):
    """Least squares. Of several equally good solutions it takes the shortest."""

    _method = "linear"
    fit_intercept: bool = True
    positive: bool = False
    tol: float = 1e-6
    n_jobs: int | None = None


@dataclass(eq=False, repr=False)
class _Penalized(_LinearRegressor, _Iterative):
    alpha: float = 1.0
    _: KW_ONLY
    fit_intercept: bool = True
    positive: bool = False
    max_iter: int = 1000
    tol: float | None = 1e-4
    random_state: Seed = None
    n_jobs: int | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class Ridge(_Penalized):
    """Minimizes |y - X w|² + alpha |w|². Without `tol`, a direct solution cuts singular values at 1e-6."""

    _method = "ridge"
    tol: float | None = None

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        return super()._settings(classes) | {"tol": "auto" if self.tol is None else self.tol}


class Lasso(_Penalized):
    """Minimizes |y - X w|² / (2 rows) + alpha sum(|w|)."""

    _method = "lasso"


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(_Penalized):
    """Like Lasso, where the share 1 - l1_ratio of the penalty is |w|² / 2."""

    _method = "elastic-net"
    l1_ratio: float = 0.5


@dataclass(eq=False, repr=False, kw_only=True)
class LogisticRegression(ProbabilisticClassifier, _Iterative):
    """Multinomial, by L-BFGS. The penalty is L2, unless `l1_ratio` gives L1 a share or `penalty` names one."""

    _method = "logistic"
    C: float = 1.0
    l1_ratio: float | None = None
    penalty: str | None = "auto"
    fit_intercept: bool = True
    class_weight: ClassWeight = None
    max_iter: int = 100
    tol: float = 1e-4
    random_state: Seed = None
    n_jobs: int | None = None

    def _settings(self, classes: Array | None) -> dict[str, Any]:
        return super()._settings(classes) | ({"C": 1, "penalty": None} if numpy.inf == self.C else {})

    @property
    def coef_(self) -> Array:
        """[1, columns] for two classes, and otherwise [classes, columns]."""
        return self._learned("coefficients")

    @property
    def intercept_(self) -> Array:
        """One for each row of `coef_`."""
        return self._learned("intercepts")

    def decision_function(self, X: Table) -> Array:
        """[rows] for two classes, positive for the second; otherwise [rows, classes]."""
        scores = self._answer("linear", X)
        return scores[:, 0] if scores.shape[1] == 1 else scores
