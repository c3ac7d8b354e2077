"""Trees, forests and boosting. All take NaN as a missing value."""

from dataclasses import KW_ONLY, dataclass

from treadle.errors import UnsupportedError
from treadle.ml._base import ClassWeight, Importances, ProbabilisticClassifier, Regressor, Seed
from treadle.ml._inputs import Array, Table


@dataclass(eq=False, repr=False, kw_only=True)
class _Tree(Importances):
    _method = "tree"
    _takes_missing = True
    criterion: str = "squared_error"
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    random_state: Seed = None
    n_jobs: int | None = None


class DecisionTreeRegressor(_Tree, Regressor):
    """One tree of exact splits. `max_features` is a count, a fraction, "sqrt" or "log2"."""


@dataclass(eq=False, repr=False, kw_only=True)
class DecisionTreeClassifier(_Tree, ProbabilisticClassifier):
    """One tree of exact splits, by "gini" or "entropy"."""

    criterion: str = "gini"
    class_weight: ClassWeight = None


@dataclass(eq=False, repr=False)
class _Forest(_Tree):
    _method = "forest"
    n_estimators: int = 100
    _: KW_ONLY
    bootstrap: bool = True
    max_samples: int | float | None = None


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestRegressor(_Forest, Regressor):
    """The mean of trees, each grown on its own draw of the rows."""

    max_features: int | float | str | None = 1.0


@dataclass(eq=False, repr=False, kw_only=True)
class RandomForestClassifier(_Forest, ProbabilisticClassifier):
    """The mean of trees' probabilities, each grown on its own draw of the rows and of each node's columns."""

    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: ClassWeight = None


@dataclass(eq=False, repr=False, kw_only=True)
class _Boosting(Importances):
    _method = "boosting"
    _takes_missing = True
    loss: str = "squared_error"
    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    max_bins: int = 255
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10
    tol: float = 1e-7
    random_state: Seed = None
    n_jobs: int | None = None

    def _matrix(self, X: Table) -> Array:
        # scikit-learn splits such a column by sets of categories, and gives quite another model.
        dtypes = getattr(X, "dtypes", ()) if getattr(X, "ndim", 0) == 2 else ()
        if any(getattr(dtype, "ordered", None) is False for dtype in dtypes):
            raise UnsupportedError(
                "X has a column of unordered categories. Put a OneHotEncoder before it, or make it a column of numbers."
            )
        return super()._matrix(X)

    @property
    def n_iter_(self) -> int:
        """How many rounds it ran."""
        return len(self._learned("sizes")) // len(self._learned("constants"))


class HistGradientBoostingRegressor(_Boosting, Regressor):
    """Gradient boosting of trees on binned columns. It stops early by default above 10,000 rows."""


@dataclass(eq=False, repr=False, kw_only=True)
class HistGradientBoostingClassifier(_Boosting, ProbabilisticClassifier):
    """Gradient boosting of trees on binned columns, for the log loss."""

    loss: str = "log_loss"
    class_weight: ClassWeight = None
