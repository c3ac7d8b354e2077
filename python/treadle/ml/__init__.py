"""Classic models, with scikit-learn's names and protocol. They need only NumPy."""

import os
from typing import Any

from treadle.errors import UnsupportedError
from treadle.ml import _stored
from treadle.ml._base import Estimator
from treadle.ml._inputs import ConvergenceWarning, DataConversionWarning, NotFittedError
from treadle.ml._linear import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from treadle.ml._others import (
    SVC,
    SVR,
    DummyClassifier,
    DummyRegressor,
    GaussianNB,
    KNeighborsClassifier,
    KNeighborsRegressor,
)
from treadle.ml._pipeline import Pipeline, make_pipeline
from treadle.ml._preprocessing import (
    LabelEncoder,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    SimpleImputer,
    StandardScaler,
)
from treadle.ml._trees import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from treadle.ml._unsupervised import PCA, KMeans

__all__ = [
    "ConvergenceWarning",
    "DataConversionWarning",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "DummyClassifier",
    "DummyRegressor",
    "ElasticNet",
    "Estimator",
    "GaussianNB",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LabelEncoder",
    "Lasso",
    "LinearRegression",
    "LogisticRegression",
    "MinMaxScaler",
    "NotFittedError",
    "OneHotEncoder",
    "PCA",
    "Pipeline",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "RobustScaler",
    "SVC",
    "SVR",
    "SimpleImputer",
    "StandardScaler",
    "load",
    "make_pipeline",
]


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `Estimator.save` wrote. It answers exactly as the saved one did."""
    fit, about = _stored.read(path)
    kind = globals().get(about["class"])
    if not isinstance(kind, type) or not issubclass(kind, Estimator):
        raise UnsupportedError(f"{path} holds a {about['class']}, which is no estimator of this Treadle.")
    estimator = kind().set_params(**about["params"])
    estimator._fit = fit
    return estimator
