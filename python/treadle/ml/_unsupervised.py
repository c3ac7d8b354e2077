"""Clusters and principal components."""

from dataclasses import KW_ONLY, dataclass

import numpy

from treadle.ml import _inputs
from treadle.ml._base import Seed, Transformer, extended
from treadle.ml._inputs import Array, Table, array_of, handle_of
from treadle.ml._stored import Fit


@dataclass(eq=False, repr=False)
class KMeans(Transformer):
    """Lloyd's algorithm. `transform` gives the distance to each center."""

    _method = "kmeans"
    _task = "cluster"
    n_clusters: int = 8
    _: KW_ONLY
    init: str = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    random_state: Seed = None
    n_jobs: int | None = None

    def _learn(self, x: Array, names: list[str] | None, y: Table) -> Fit:
        fit = super()._learn(x, names, y)
        return extended(fit, labels=self._answer("predict", x, fit).astype(numpy.int32))

    def _names_out(self, names: list[str]) -> list[str]:
        return [f"kmeans{center}" for center in range(len(self.cluster_centers_))]

    def predict(self, X: Table) -> Array:
        """The number of each row's nearest center."""
        return self._answer("predict", X).astype(numpy.int32)

    def fit_predict(self, X: Table, y: Table = None) -> Array:
        """`fit`, and then `labels_`."""
        return self.fit(X).labels_.copy()

    def score(self, X: Table, y: Table = None) -> float:
        """Minus the sum of the squared distances to the nearest centers."""
        fit = self._fitted
        return fit.handle.score(self._rows(fit, X), None)

    @property
    def cluster_centers_(self) -> Array:
        """[clusters, columns]"""
        return self._learned("centers")

    @property
    def labels_(self) -> Array:
        """The cluster of each training row."""
        return self._fitted.arrays["labels"]

    @property
    def inertia_(self) -> float:
        """The sum of the training rows' squared distances to their centers."""
        return float(self._learned("inertia")[0])

    @property
    def n_iter_(self) -> int:
        """How many iterations the best start took."""
        return int(self._learned("iterations")[0])


@dataclass(eq=False, repr=False)
class PCA(Transformer):
    """Principal components. `n_components` is a count, or a share of the variance to keep."""

    _method = "pca"
    n_components: int | float | None = None
    _: KW_ONLY
    whiten: bool = False
    svd_solver: str = "auto"
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    random_state: Seed = None
    n_jobs: int | None = None

    def _names_out(self, names: list[str]) -> list[str]:
        return [f"pca{component}" for component in range(self.n_components_)]

    def inverse_transform(self, X: Table) -> Array:
        """From [rows, components] back to [rows, columns]."""
        scores = handle_of(_inputs.as_numbers(_inputs.as_matrix(X), "X"))
        return array_of(self._fitted.handle.answer("reconstruct", scores))

    def score(self, X: Table, y: Table = None) -> float:
        """The rows' mean log-likelihood under probabilistic PCA."""
        fit = self._fitted
        return fit.handle.score(self._rows(fit, X), None)

    @property
    def components_(self) -> Array:
        """[components, columns], each with its largest entry positive."""
        return self._learned("components")

    @property
    def n_components_(self) -> int:
        """How many it kept."""
        return len(self.explained_variance_)

    @property
    def mean_(self) -> Array:
        """[columns]"""
        return self._learned("means")

    @property
    def explained_variance_(self) -> Array:
        """The variance along each component."""
        return self._learned("variances")

    @property
    def explained_variance_ratio_(self) -> Array:
        """Each component's share of all the variance."""
        return numpy.array(self._fitted.handle.variance_ratios())

    @property
    def noise_variance_(self) -> float:
        """The mean variance along the components that it did not keep."""
        return float(self._learned("total_and_noise")[1])
