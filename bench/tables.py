"""Times reading and typing a CSV file beside pandas.read_csv, on equal threads, in alternating rounds."""

import argparse
import importlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np


def make_tables(rows: int) -> dict[str, dict[str, Any]]:
    draw = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + draw.integers(0, 1500, rows)
    return {
        "20 floats": {f"x{i}": draw.normal(size=rows).round(6) for i in range(20)},
        "mixed": {
            "id": np.arange(rows),
            "day": days.astype(str),
            "city": draw.choice(["Oslo", "Lima", "San Jose, CA", "Accra", "Hanoi"], rows),
            "plan": draw.choice(["free", "team", "business"], rows),
            "member": draw.random(rows) < 0.5,
            "visits": draw.integers(0, 500, rows),
            "revenue": np.where(draw.random(rows) < 0.1, np.nan, draw.uniform(0, 9000, rows).round(2)),
            "share": draw.random(rows),
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bench/read_table")
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    pandas = importlib.import_module("pandas")
    pandas.set_option("mode.max_threads", arguments.threads)  # from pandas 3.1 on

    with tempfile.TemporaryDirectory() as folder:
        for name, columns in make_tables(arguments.rows).items():
            path = Path(folder) / "table.csv"
            pandas.DataFrame(columns).to_csv(path, index=False)
            ours, theirs = [], []
            for _ in range(arguments.rounds):
                ours.append(float(subprocess.check_output([arguments.program, path, str(arguments.threads)])))
                start = time.perf_counter()
                pandas.read_csv(path)
                theirs.append(1000 * (time.perf_counter() - start))
            ratio = statistics.median(peer / own for own, peer in zip(ours, theirs, strict=True))
            print(
                f"{name}, {path.stat().st_size / 1e6:.0f} MB: {statistics.median(ours):.0f} ms, "
                f"pandas {pandas.__version__} {statistics.median(theirs):.0f} ms, {ratio:.2f} times as fast"
            )


if __name__ == "__main__":
    main()
