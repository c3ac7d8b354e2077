"""Time Treadle's estimators beside scikit-learn's, and its boosting beside LightGBM's.

Both sides get the same f64 data, options and threads, and take turns. A case's result is the median of the rounds'
ratios. Scores are on held-out rows: accuracy, R², k-means's negative inertia, or the mean square of PCA's output.

    estimators.py --threads 2 --rounds 5    the ten algorithms
    estimators.py lightgbm knn-wide         chosen cases
    estimators.py --growth                  ours alone, at a tenth of the rows and at all of them
"""

import argparse
import importlib
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from programs import BUILD, json_of

# The peers are imported by name, since only this script needs them.
numpy = importlib.import_module("numpy")

Figures = dict[str, float]  # fit_s, predict_s, score, and for us peak_bytes
Options = dict[str, object]


@dataclass(frozen=True)
class Case:
    algorithm: str
    task: str
    data: str
    rows: int
    columns: int
    peer: str
    options: Options = field(default_factory=dict)
    peer_options: Options | None = None  # where they have other names
    test_rows: int = 20_000


BOOSTING = "sklearn.ensemble.HistGradientBoostingClassifier"
NEIGHBORS = "sklearn.neighbors.KNeighborsClassifier"
ALL_ITERATIONS: Options = {"early_stopping": False}
TEN = {
    case.algorithm: case
    for case in [
        Case("linear", "regress", "plane", 400_000, 100, "sklearn.linear_model.LinearRegression"),
        Case("logistic", "classify", "classes", 200_000, 50, "sklearn.linear_model.LogisticRegression"),
        Case("tree", "classify", "curved", 50_000, 20, "sklearn.tree.DecisionTreeClassifier"),
        Case("forest", "classify", "curved", 12_000, 20, "sklearn.ensemble.RandomForestClassifier"),
        Case("boosting", "classify", "curved", 200_000, 28, BOOSTING, ALL_ITERATIONS),
        Case("naive-bayes", "classify", "classes", 2_000_000, 50, "sklearn.naive_bayes.GaussianNB"),
        Case("knn", "classify", "curved", 600_000, 6, NEIGHBORS),
        Case("svm", "classify", "curved", 12_000, 20, "sklearn.svm.SVC", test_rows=2_000),
        Case("kmeans", "cluster", "blobs", 300_000, 32, "sklearn.cluster.KMeans", {"n_clusters": 32}),
        Case("pca", "transform", "plane", 300_000, 400, "sklearn.decomposition.PCA", {"n_components": 20}),
    ]
}
LIGHTGBM: Options = {"n_estimators": 100, "num_leaves": 31, "max_bin": 255, "min_child_samples": 20, "verbose": -1}
CASES = TEN | {
    "lightgbm": Case("boosting", "classify", "curved", 10**6, 28, "lightgbm.LGBMClassifier", ALL_ITERATIONS, LIGHTGBM),
    "knn-wide": Case("knn", "classify", "curved", 50_000, 50, NEIGHBORS),
    "svm-linear": Case("svm", "classify", "curved", 6_000, 20, "sklearn.svm.SVC", {"kernel": "linear"}),
    "svm-regress": Case("svm", "regress", "plane", 6_000, 20, "sklearn.svm.SVR", test_rows=2_000),
    "forest-regress": Case("forest", "regress", "plane", 3_000, 20, "sklearn.ensemble.RandomForestRegressor"),
}


def make_data(kind: str, rows: int, columns: int) -> tuple[Any, Any]:
    """Normal columns, and a noisy target. The rule behind them is the same for any number of rows."""
    rule, random = numpy.random.default_rng(0), numpy.random.default_rng(1)
    x = random.standard_normal((rows, columns))
    noise = random.standard_normal(rows)
    if kind == "curved":
        bends = x[:, 0] * x[:, 1] + numpy.sin(2 * x[:, 2]) + numpy.abs(x[:, 3]) - 0.8
        return x, (bends + x @ rule.standard_normal(columns) / columns**0.5 + 0.3 * noise > 0).astype(float)
    if kind == "blobs":
        y = random.integers(32, size=rows)
        x += 0.5 * rule.standard_normal((32, columns))[y]
        return x, y.astype(float)
    x[:, 1:] += 0.9 * x[:, :-1]  # real columns are correlated
    if kind == "classes":
        return x, (x @ rule.standard_normal((columns, 10)) + 3 * random.gumbel(size=(rows, 10))).argmax(axis=1) * 1.0
    return x, x @ rule.standard_normal(columns) / columns**0.5 + 0.5 * noise


def write_data(case: Case, rows: int, folder: Path) -> dict[str, Any]:
    x, y = make_data(case.data, rows + case.test_rows, case.columns)
    arrays = {"x": x[:rows], "y": y[:rows], "test_x": x[rows:], "test_y": y[rows:]}
    for name, array in arrays.items():
        array.tofile(folder / f"{name}.f64")
    return arrays


def time_treadle(case: Case, folder: Path, arguments: argparse.Namespace) -> Figures:
    settings = [f"{name}={value}" for name, value in case.options.items()]
    figures: Figures = json_of(arguments.driver, case.algorithm, case.task, folder, arguments.threads, *settings)
    return figures


def time_peer(case: Case, arrays: dict[str, Any], threads: int) -> Figures:
    module, _, name = case.peer.rpartition(".")
    model = getattr(importlib.import_module(module), name)(**(case.peer_options or case.options))
    if case.algorithm in ("forest", "knn") or module == "lightgbm":  # the others' threads are OpenMP's or the BLAS's
        model.set_params(n_jobs=threads)
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    with importlib.import_module("threadpoolctl").threadpool_limits(threads):
        start = time.perf_counter()
        model.fit(arrays["x"], arrays["y"])
        fitted = time.perf_counter()
        if case.task == "transform":
            score = (model.transform(arrays["test_x"]) ** 2).mean()
        else:
            score = model.score(arrays["test_x"], arrays["test_y"])
        figures = {"fit_s": fitted - start, "predict_s": time.perf_counter() - fitted, "score": float(score)}
    time.sleep(0.15)  # until its threads stop spinning
    return figures


def compare(name: str, folder: Path, arguments: argparse.Namespace) -> float:
    """Prints a row of the table, and returns how many times as fast our fit is."""
    case = CASES[name]
    arrays = write_data(case, case.rows, folder)
    rounds = [
        (time_treadle(case, folder, arguments), time_peer(case, arrays, arguments.threads))
        for _ in range(arguments.rounds)
    ]
    ours, theirs = (statistics.median(pair[side]["fit_s"] for pair in rounds) for side in (0, 1))
    fits = [peer["fit_s"] / own["fit_s"] for own, peer in rounds]
    both = [(peer["fit_s"] + peer["predict_s"]) / (own["fit_s"] + own["predict_s"]) for own, peer in rounds]
    print(
        f"| {name} | {case.rows:,} × {case.columns} | {ours:.3f} | {theirs:.3f} "
        f"| {statistics.median(fits):.2f} ({min(fits):.2f}-{max(fits):.2f}) | {statistics.median(both):.2f} "
        f"| {rounds[0][0]['score']:.6g} | {rounds[0][1]['score']:.6g} |",
        flush=True,
    )
    return statistics.median(fits)


def show_growth(name: str, folder: Path, arguments: argparse.Namespace) -> None:
    case = CASES[name]
    seconds, mebibytes = [], []
    for rows in (case.rows // 10, case.rows):
        write_data(case, rows, folder)
        rounds = [time_treadle(case, folder, arguments) for _ in range(arguments.rounds)]
        seconds.append(statistics.median(figures["fit_s"] for figures in rounds))
        mebibytes.append(statistics.median(figures["peak_bytes"] for figures in rounds) / 2**20)
    print(
        f"| {name} | {case.rows:,} | {seconds[0]:.4f} | {seconds[1]:.4f} | {seconds[1] / seconds[0]:.1f} "
        f"| {mebibytes[0]:.1f} | {mebibytes[1]:.1f} | {mebibytes[1] / mebibytes[0]:.1f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(TEN), help=", ".join(CASES))
    parser.add_argument("--driver", type=Path, default=BUILD / "bench" / "fit_estimator")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.growth:
            print("| Case | Rows | Fit a tenth, s | Fit all, s | Ratio | Peak, MiB | Peak, MiB | Ratio |")
            for name in arguments.cases:
                show_growth(name, Path(folder), arguments)
            return
        print("| Case | Size | Our fit, s | Peer's fit, s | Speed-up | With predict | Our score | Peer's score |")
        ratios = [compare(name, Path(folder), arguments) for name in arguments.cases]
        print(f"Fit speed-up: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
