"""A chain of estimators, for those who do without scikit-learn's."""

import collections
import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from treadle.errors import InvalidArgumentError
from treadle.ml._base import Parameters
from treadle.ml._inputs import Table

# What a pipeline has if its last step does. The methods see X as that step does.
_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "transform", "score")
_ATTRIBUTES = {"classes_": -1, "n_features_in_": 0, "feature_names_in_": 0}


@dataclass(eq=False, repr=False)
class Pipeline(Parameters):
    """Named transformers and then any estimator, as one estimator. A step's options are named STEP__OPTION.

    It has the last step's `predict`, `predict_proba`, `decision_function`, `transform` and `score`. A fit replaces the
    steps with fitted copies, so one that fails changes nothing.
    """

    steps: list[tuple[str, Any]]

    @property
    def named_steps(self) -> dict[str, Any]:
        """The steps by name."""
        return dict(self.steps)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The steps and, if `deep`, each one's options."""
        params: dict[str, Any] = {"steps": self.steps}
        for name, step in self.steps if deep and isinstance(self.steps, list) else ():
            params |= {name: step} | {f"{name}__{option}": value for option, value in step.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Replaces steps, or changes their options."""
        self.steps = params.pop("steps", self.steps)
        for key in sorted(params, key=len):  # a step comes before its options
            name, _, option = key.partition("__")
            if name not in self.named_steps:
                raise InvalidArgumentError(f"The pipeline has no step {name}. It has: {', '.join(self.named_steps)}.")
            if option:
                self.named_steps[name].set_params(**{option: params[key]})
            else:
                self.steps = [(own, params[key] if own == name else step) for own, step in self.steps]
        return self

    def fit(self, X: Table, y: Table = None) -> Self:
        """Fits each step on what `fit_transform` of the one before it gives."""
        self._fit_steps(X, y, "fit")
        return self

    def _fit_steps(self, X: Table, y: Table, last: str) -> Any:
        if not self.steps or len(self.named_steps) < len(self.steps):
            raise InvalidArgumentError("A pipeline needs at least one step, and a name of its own for each.")
        steps = [(name, copy.copy(step)) for name, step in self.steps]
        for _, step in steps[:-1]:
            # An encoder of targets keeps a row's own target out of it only in `fit_transform`.
            X = step.fit_transform(X, y) if hasattr(step, "fit_transform") else step.fit(X, y).transform(X)
        result = getattr(steps[-1][1], last)(X, y)
        self.steps = steps
        return result

    def _prepared(self, X: Table) -> Table:
        for _, step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def _through(self, method: str) -> Callable[..., Any]:
        last = getattr(self.steps[-1][1], method)

        @functools.wraps(last)
        def call(X: Table, *arguments: Any, **options: Any) -> Any:
            return last(self._prepared(X), *arguments, **options)

        return call

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return self._through(name)
        if name in _ATTRIBUTES:
            return getattr(self.steps[_ATTRIBUTES[name]][1], name)
        if name in ("fit_transform", "fit_predict") and hasattr(self.steps[-1][1], name):
            return lambda X, y=None: self._fit_steps(X, y, name)
        raise AttributeError(f"A pipeline has no attribute {name!r}.")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self.steps[-1][1], "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        tags = [step.__sklearn_tags__() for _, step in self.steps]
        tags[-1].input_tags.allow_nan = all(own.input_tags.allow_nan for own in tags)
        return tags[-1]


def make_pipeline(*steps: Any) -> Pipeline:
    """A pipeline whose steps are named for their classes, in lower case, with a number where one repeats."""
    names = [type(step).__name__.lower() for step in steps]
    counts = collections.Counter(names)
    unique = [f"{name}-{names[: at + 1].count(name)}" if counts[name] > 1 else name for at, name in enumerate(names)]
    return Pipeline(list(zip(unique, steps, strict=True)))
