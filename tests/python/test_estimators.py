"""treadle.ml: under scikit-learn's checks, beside its estimators, and inside its pipelines."""

import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import base, compose, config_context, datasets, exceptions, model_selection, pipeline
from sklearn.utils import all_estimators, estimator_checks

import treadle
from treadle import ml

KINDS = [kind for kind in vars(ml).values() if isinstance(kind, type) and hasattr(kind, "_method")]
THEIRS = dict(all_estimators())
X, LABELS = datasets.load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[LABELS]
FRAME = pd.DataFrame(X, columns=["a", "b", "c", "d"], index=range(100, 250))


def small(kind):
    """With few trees, and one thread."""
    estimator = kind()
    wanted = {"n_estimators": 5, "n_jobs": 1} | ({"max_iter": 30} if "Boosting" in kind.__name__ else {})
    return estimator.set_params(**{name: wanted[name] for name in wanted.keys() & estimator.get_params().keys()})


def fitted(kind):
    return small(kind).fit(FRAME, NAMES if base.is_classifier(kind()) else X @ [1, 2, 3, 4])


def answer(estimator, x=FRAME):
    return np.asarray(estimator.predict(x) if hasattr(estimator, "predict") else estimator.transform(x)).tolist()


def test_every_estimator_of_the_library_has_a_class():
    assert sorted((kind._method, kind._task) for kind in KINDS) == sorted(treadle._core.estimator_names())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [*KINDS, ml.LabelEncoder])
def test_check_estimator(kind):
    results = estimator_checks.check_estimator(small(kind), on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert failed == {}
    # That one runs only where SciPy was started for the array API.
    assert {each["check_name"] for each in results if each["status"] == "skipped"} <= {"check_array_api_input"}
    assert len(results) > 35 or kind is ml.LabelEncoder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("last", [ml.LogisticRegression, ml.Ridge, ml.PCA])
def test_check_estimator_of_a_pipeline(last):
    # The only exceptions: `steps` is a parameter, and holds the fitted steps. scikit-learn's Pipeline fails them too.
    exceptions = {"check_estimators_overwrite_params", "check_dont_overwrite_parameters"}
    results = estimator_checks.check_estimator(ml.make_pipeline(ml.StandardScaler(), last()), on_fail=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert failed.keys() == exceptions, failed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_the_checks_that_scikit_learn_keeps_for_its_own(kind):
    checks = ["dataframe_column_names_consistency"]
    if hasattr(kind, "transform"):
        checks += ["transformer_get_feature_names_out", "transformer_get_feature_names_out_pandas"]
        checks += ["get_feature_names_out_error", "set_output_transform", "set_output_transform_pandas"]
    if kind is ml.KMeans:
        checks += ["clustering", "clusterer_compute_labels_predict"]
    for check in checks:
        getattr(estimator_checks, f"check_{check}")(kind.__name__, small(kind))


@pytest.mark.parametrize("kind", KINDS)
def test_options_have_scikit_learns_names_and_defaults(kind):
    ours, theirs = kind().get_params(), THEIRS[kind.__name__]().get_params()
    assert ours.keys() - theirs.keys() <= {"n_jobs"}
    different = {name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]}
    allowed = {"Ridge": {"tol", "max_iter"}, "LogisticRegression": {"penalty", "l1_ratio"}}
    assert different == (allowed | {"OneHotEncoder": {"sparse_output"}}).get(kind.__name__, set())


WEIGHTS = {"versicolor": 3, "virginica": 0.5}
BESIDE = [
    ("LinearRegression", {}, "coef_ intercept_ predict"),
    ("Ridge", {"alpha": 3}, "coef_ intercept_ score"),
    ("Lasso", {"alpha": 0.1, "tol": 1e-10}, "coef_ intercept_"),
    ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3, "tol": 1e-10}, "coef_ intercept_"),
    ("LogisticRegression", {"class_weight": WEIGHTS, "tol": 1e-10, "max_iter": 9000}, "coef_ predict_proba score"),
    ("SVC", {"class_weight": WEIGHTS, "tol": 1e-8}, "decision_function score"),
    ("SVC", {"decision_function_shape": "ovo", "tol": 1e-8}, "decision_function"),
    ("SVR", {"tol": 1e-8}, "predict"),
    ("DecisionTreeClassifier", {"class_weight": WEIGHTS, "max_depth": 1}, "predict_proba"),
    ("DecisionTreeClassifier", {"class_weight": WEIGHTS, "min_weight_fraction_leaf": 0.3}, "predict_proba"),
    ("DecisionTreeRegressor", {"min_weight_fraction_leaf": 0.15}, "predict feature_importances_"),
    ("HistGradientBoostingRegressor", {"max_iter": 7}, "n_iter_"),
    ("GaussianNB", {"priors": [0.2, 0.3, 0.5]}, "theta_ var_ class_prior_ predict_log_proba"),
    ("KNeighborsClassifier", {"n_neighbors": 1}, "predict_proba"),
    ("DummyClassifier", {}, "predict_proba score"),
    ("DummyRegressor", {}, "predict"),
    ("KMeans", {"n_clusters": 3, "random_state": 4}, "cluster_centers_ labels_ inertia_ n_iter_ transform score"),
    ("PCA", {"n_components": 0.95}, "components_ mean_ explained_variance_ratio_ noise_variance_ transform score"),
    ("StandardScaler", {}, "mean_ scale_ transform inverse_transform"),
    ("MinMaxScaler", {"feature_range": (-1, 2)}, "min_ scale_ transform"),
    ("RobustScaler", {"quantile_range": (10, 80)}, "center_ scale_ transform"),
    ("SimpleImputer", {"strategy": "median"}, "statistics_"),
]


@pytest.mark.parametrize(("name", "options", "parts"), BESIDE, ids=[row[0] for row in BESIDE])
def test_results_are_scikit_learns(name, options, parts):
    ours, theirs = getattr(ml, name)(**options), THEIRS[name](**options)
    y = NAMES if base.is_classifier(theirs) else np.sin(X).sum(1)
    ours.fit(X, y), theirs.fit(X, y)
    for part in parts.split():
        found, expected = getattr(ours, part), getattr(theirs, part)
        if callable(expected):
            found, expected = (method(X, y) if part == "score" else method(X) for method in (found, expected))
        assert np.shape(found) == np.shape(expected), part
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=part)


@pytest.mark.parametrize("kind", KINDS)
def test_pickles_and_files_answer_identically(kind, tmp_path):
    estimator = fitted(kind)
    estimator.save(tmp_path / "model.apr")
    pickled = pickle.dumps(estimator)
    assert b"treadle.estimator" in pickled
    for restored in (pickle.loads(pickled), ml.load(tmp_path / "model.apr")):
        assert (type(restored), restored.get_params()) == (kind, estimator.get_params())
        assert answer(restored) == answer(estimator)
        assert restored.feature_names_in_.tolist() == ["a", "b", "c", "d"]


def test_a_damaged_pickle_is_an_error():
    pickled = bytearray(pickle.dumps(fitted(ml.RandomForestClassifier)))
    pickled[len(pickled) // 2] ^= 1
    with pytest.raises(treadle.InvalidDataError, match="checksum"):
        pickle.loads(pickled)


@pytest.mark.parametrize(
    "labels",
    [NAMES, pd.Series(NAMES), pd.Categorical(NAMES), list(NAMES), LABELS > 0, LABELS + 2**60, LABELS * 2.0],
    ids=["array", "series", "categorical", "list", "booleans", "huge", "floats"],
)
def test_labels_come_back_as_they_were_given(labels, tmp_path):
    ml.DecisionTreeClassifier().fit(X, labels).save(tmp_path / "tree.apr")
    tree = ml.load(tmp_path / "tree.apr")
    assert tree.predict(X).tolist() == np.asarray(labels).tolist()
    assert tree.predict(X).dtype == np.asarray(labels).dtype and tree.score(X, labels) == 1


def test_tables_of_any_kind_are_alike():
    gaps = np.where(np.arange(X.size).reshape(X.shape) % 7 == 0, np.nan, X)
    expected = ml.SimpleImputer().fit_transform(gaps).tolist()
    nothing = [[None if value != value else value for value in row] for row in gaps]
    nullable, masked = pd.DataFrame(gaps).astype("Float64"), np.ma.array(X, mask=np.isnan(gaps))
    for table in (nothing, nullable, masked, np.asfortranarray(gaps), gaps.astype(">f8"), treadle.tensor(gaps)):
        assert ml.SimpleImputer().fit_transform(table).tolist() == expected


def test_nothing_keeps_the_callers_memory():
    for kind in KINDS:
        x = X.copy()
        estimator = small(kind).fit(x, LABELS)
        before = answer(estimator, X)
        assert not hasattr(kind, "transform") or not np.shares_memory(estimator.transform(x), x)
        x[:] = 0
        assert answer(estimator, X) == before


@pytest.mark.parametrize("options", [{}, {"drop": "first"}, {"drop": "if_binary"}, {"handle_unknown": "ignore"}])
def test_categories_may_be_texts(options):
    table = pd.DataFrame({"city": ["Oslo", "Łódź", None, "Oslo"], "size": [3, 1, 3, 1]})
    ours = pickle.loads(pickle.dumps(ml.OneHotEncoder(**options).fit(table)))
    theirs = THEIRS["OneHotEncoder"](sparse_output=False, **options).fit(table)
    new = pd.concat([table, pd.DataFrame({"city": ["Rome"], "size": [1]})]) if "handle_unknown" in options else table
    assert ours.transform(new).tolist() == theirs.transform(new).tolist()
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


def test_labels_are_encoded():
    encoder = ml.LabelEncoder()
    assert encoder.fit_transform(NAMES[::-1]).tolist() == LABELS[::-1].tolist()
    assert encoder.inverse_transform(LABELS).tolist() == NAMES.tolist()


@pytest.mark.parametrize("chain", [pipeline.make_pipeline, ml.make_pipeline])
def test_a_grid_search_chooses_as_with_scikit_learns_steps(chain):
    def search(model):
        grid = {"pca__n_components": [1, 3], "logisticregression__C": np.array([0.001, 10])}
        return model_selection.GridSearchCV(model, grid, cv=3, scoring="neg_log_loss").fit(FRAME, NAMES)

    steps = [("StandardScaler", {}), ("PCA", {}), ("LogisticRegression", {"tol": 1e-8})]
    ours = search(chain(*(getattr(ml, name)(**options) for name, options in steps)))
    theirs = search(pipeline.make_pipeline(*(THEIRS[name](**options) for name, options in steps)))
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"], rel=1e-4)
    assert pickle.loads(pickle.dumps(ours)).predict(FRAME).tolist() == theirs.predict(FRAME).tolist()


def test_columns_of_a_frame_go_through_other_processes():
    table = FRAME.assign(kind=NAMES)
    columns = compose.make_column_transformer((ml.OneHotEncoder(), ["kind"]), (ml.StandardScaler(), ["a"]))
    model = pipeline.make_pipeline(columns, ml.Ridge()).set_output(transform="pandas")
    search = model_selection.GridSearchCV(
        model, {"ridge__alpha": [1e4, 0.1]}, cv=model_selection.KFold(2, shuffle=True, random_state=0), n_jobs=2
    )
    assert search.fit(table, LABELS).best_params_ == {"ridge__alpha": 0.1}
    assert search.best_estimator_[-1].feature_names_in_[0] == "onehotencoder__kind_setosa"


def test_warnings_and_errors_are_also_scikit_learns():
    with pytest.warns(exceptions.ConvergenceWarning, match="did not converge"):
        ml.LogisticRegression(max_iter=1).fit(X, NAMES)
    with pytest.raises(exceptions.NotFittedError) as raised:
        ml.Ridge().predict(X)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), ml.NotFittedError)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ml.SVC(kernel="poly").fit(X, NAMES), "kernel must be one of rbf, linear"),
        (lambda: ml.SVC(class_weight={"iris": 2}).fit(X, NAMES), "class_weight names"),
        (lambda: ml.SVC(class_weight={"setosa": -2}).fit(X, NAMES), "class_weight must be"),
        (lambda: ml.SVC().set_params(degree=2), "no option degree"),
        (lambda: ml.SVC().fit(X, NAMES[1:]), "150 rows, but y has 149"),
        (lambda: ml.SVC().fit(X[:2], ["a", None]), "missing"),
        (lambda: ml.SVC().fit(X[:2], ["a", 1]), "mixes texts"),
        (lambda: ml.Ridge().fit(FRAME.assign(kind=NAMES), LABELS), "OneHotEncoder"),
        (lambda: ml.Ridge().fit(X, NAMES), "y must hold numbers"),
        (lambda: ml.Ridge().fit(FRAME, LABELS).predict(FRAME[["b", "a", "c", "d"]]), "same order"),
        (lambda: ml.SVC().fit(X, NAMES).score(X, LABELS), "another kind"),
        (lambda: ml.PCA(1.0).fit(X), "n_components"),
        (lambda: ml.OneHotEncoder().fit([["a"]]).transform([["b"]]), '"b" in row 0, column 0'),
        (lambda: ml.LabelEncoder().fit(["a"]).transform(["b"]), '"b" in row 0'),
    ],
)
def test_a_mistake_is_explained(call, words):
    with pytest.raises(ValueError, match=words) as raised:
        call()
    assert isinstance(raised.value, treadle.Error)


def test_threads_fit_and_use_one_estimator():
    forest = ml.RandomForestClassifier(10, bootstrap=False).fit(X, NAMES)
    choices = [NAMES.tolist(), (LABELS > 0).tolist()]

    def use(turn):
        if turn % 3 == 0:
            forest.fit(X, choices[turn % 2])
        return forest.predict(X).tolist() in choices

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(150)))


def run(program):
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_neither_scikit_learn_nor_pandas_is_needed():
    program = """
import pickle, sys
sys.modules.update(sklearn=None, pandas=None, scipy=None)
from treadle import ml
model = ml.make_pipeline(ml.OneHotEncoder(), ml.LogisticRegression()).fit([["a"], ["b"]], ["x", "y"])
print(*pickle.loads(pickle.dumps(model)).predict([["b"], ["a"]]))
"""
    assert run(program) == "y x\n"


def test_ctrl_c_stops_a_fit_and_leaves_the_last_one():
    """Each of these calls would run for minutes or hours. The thread that sends the signal needs the GIL."""
    program = """
import os, signal, threading, numpy
from treadle import ml
signal.signal(signal.SIGINT, signal.default_int_handler)
random = numpy.random.default_rng(0)
x, y = random.normal(size=(30_000, 20)), random.integers(3, size=30_000)
for estimator, slow in [
    (ml.RandomForestClassifier(2), dict(n_estimators=10**6)),
    (ml.HistGradientBoostingRegressor(), dict(max_iter=10**9, early_stopping=False)),
    (ml.SVC(n_jobs=2), dict(C=1e9, kernel="linear", max_iter=10**15)),
    (ml.KMeans(), dict(n_init=10**9)),
]:
    before = estimator.fit(x[:50], y[:50]).predict(x[:50])
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        estimator.set_params(**slow).fit(x, y)
    except KeyboardInterrupt:
        print((estimator.predict(x[:50]) == before).all())

rows = numpy.tile(x, (10, 1))
neighbors = ml.KNeighborsRegressor(metric="manhattan").fit(rows, rows[:, 0])
threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    neighbors.predict(rows)
except KeyboardInterrupt:
    print(True)
"""
    assert run(program) == "True\n" * 5


def test_the_manuals_snippets_run():
    page = (Path(__file__).parents[2] / "docs/python-tensors.md").read_text()
    snippets = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(snippets) == 2
    for snippet in snippets:
        exec(snippet, {})


def test_whole_numbers_beside_floats_stay_distinct_categories():
    frame = pd.DataFrame({"id": [2**60, 2**60 + 1, 3], "share": [0.5, 0.5, np.nan]})
    ours, theirs = ml.OneHotEncoder().fit(frame), THEIRS["OneHotEncoder"]().fit(frame)
    assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()
    assert ours.transform(frame).tolist() == theirs.transform(frame).toarray().tolist()


def test_columns_that_are_only_partly_named_are_refused():
    with pytest.raises(TypeError, match="Name them all"):
        ml.Ridge().fit(FRAME, LABELS).predict(FRAME.rename(columns={"a": 0}).iloc[:, ::-1])


def test_boosting_takes_no_unordered_categories_for_numbers():
    with pytest.raises(treadle.UnsupportedError, match="OneHotEncoder"):
        ml.HistGradientBoostingRegressor().fit(FRAME.assign(kind=pd.Categorical(LABELS)), LABELS)


def test_a_pipeline_leaks_no_target_through_an_encoder():
    rows, noise = np.arange(60).reshape(-1, 1) // 2, np.random.RandomState(0).normal(size=60)
    ours, theirs = (
        chain(THEIRS["TargetEncoder"](cv=model_selection.KFold(7)), ml.LinearRegression()).fit(rows, noise)
        for chain in (ml.make_pipeline, pipeline.make_pipeline)
    )
    np.testing.assert_allclose(ours.predict(rows), theirs.predict(rows))


def test_labels_and_categories_are_read_only():
    classifier = pickle.loads(pickle.dumps(ml.GaussianNB().fit(X, NAMES)))
    for array in (classifier.classes_, ml.OneHotEncoder().fit([["a"]]).categories_[0], ml.KMeans(2).fit(X).labels_):
        assert not array.flags.writeable


def test_scikit_learns_own_setting_asks_for_frames_too():
    with config_context(transform_output="pandas"):
        assert list(ml.StandardScaler().fit_transform(FRAME).index) == list(FRAME.index)
        assert isinstance(ml.StandardScaler().set_output(transform="default").fit_transform(FRAME), np.ndarray)
