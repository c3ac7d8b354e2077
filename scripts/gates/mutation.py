"""Mutation testing: do a folder's tests notice a wrong operator in its .cpp files?

It works on a copy of the sources, so the checkout is never changed. Verdicts are kept for each seed, and a run that
was interrupted goes on.
"""

import argparse
import filecmp
import functools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from mutants import Mutant, mutants_of

ROOT = Path(__file__).resolve().parent.parent.parent
WORK = ROOT / "build-mutation"
COPY = WORK / "source"
BUILD = COPY / "build"
LEAST_SCORE = 0.8
SECONDS_FOR_A_TEST = 900
# A mutant that never ends is stopped by processor time, which other work on the machine does not lengthen.
SLOWDOWN = 4
SERVER = ("treadle_cli scripted_server", "server_.*")
# For each folder, the targets to build and the tests that are its own.
FOLDERS = {
    "src/treadle/base": ("base_test", "base"),
    "src/treadle/quant": ("quant_test", "quant|quant_portable"),
    "src/treadle/text": ("text_test", "text"),
    "src/treadle/core": ("core_test ops_test", "core|ops"),
    "src/treadle/ops": ("ops_test numerics_test", "ops|numerics|ops_gradients"),
    "src/treadle/backends/cpu": ("backends_cpu_test ops_test numerics_test", "backends_cpu|ops|numerics"),
    "src/treadle/backends/webgpu": ("backends_webgpu_test ops_test", "backends_webgpu|ops_webgpu"),
    "src/treadle/devices": ("core_test treadle_cli", "core|cli_usage|cli_webgpu"),
    "src/treadle/io": ("io_test", "io"),
    "src/treadle/nn": ("nn_test families_test", "nn|families"),
    "src/treadle/optim": ("optim_test", "optim"),
    "src/treadle/sci": ("sci_test", "sci"),
    "src/treadle/models": (
        "models_test families_test encoders_test treadle_cli",
        "models|families|encoders|cli_(adapters|apr|convert|packed)",
    ),
    "src/treadle/engine": ("engine_test encoders_test", "engine|encoders"),
    "src/treadle/chat": ("chat_test treadle_cli scripted_server", "chat|server_.*"),
    "src/treadle/measure": ("measure_test treadle_cli", "measure|cli_(adapters|convert|profiling|tools)"),
    "src/treadle/train": ("train_test treadle_cli", "train|cli_train"),
    "src/treadle/compress": ("compress_test treadle_cli", "compress|cli_calibration"),
    "src/treadle/ml": ("ml_test treadle_cli", "ml|ml_portable|cli_tables"),
    "src/treadle/server": SERVER,
    "cli": ("treadle_cli", "cli_.*"),
}


def succeeds(*command: object) -> bool:
    """Whatever the command leaves running is ended with it."""
    with (WORK / "last.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, start_new_session=True)
        try:
            return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT).si_status == 0  # type: ignore[union-attr]
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def copy_sources() -> list[str]:
    listing = ["git", "-C", str(ROOT), "ls-files", "--cached", "--others", "--exclude-standard"]
    files = sorted(name for name in subprocess.check_output(listing, text=True).splitlines() if (ROOT / name).is_file())
    for name in files:
        if not (COPY / name).exists() or not filecmp.cmp(ROOT / name, COPY / name, shallow=False):
            (COPY / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, COPY / name)
    for path in [*COPY.glob("src/**/*.cpp"), *COPY.glob("cli/**/*.cpp"), *COPY.glob("tests/**/*.cpp")]:
        if not (ROOT / path.relative_to(COPY)).exists():
            path.unlink()
    return files


def folder_of(file: str) -> str | None:
    return next((folder for folder in FOLDERS if file.startswith(f"{folder}/")), None)


def builds(folder: str) -> bool:
    return succeeds("ninja", "-C", BUILD, "-j", len(os.sched_getaffinity(0)), *FOLDERS[folder][0].split())


def passes(folder: str, processor_seconds: int | None = None) -> bool:
    limits = ["prlimit", f"--data={16 << 30}", "--core=0", f"--cpu={processor_seconds or 'unlimited'}"]
    ctest = ["ctest", "--test-dir", BUILD, "--stop-on-failure", "--no-tests=error", "--timeout", SECONDS_FOR_A_TEST]
    return succeeds(*limits, "env", "GTEST_FAIL_FAST=1", *ctest, "-R", f"^({FOLDERS[folder][1]})$")


@functools.cache
def allowed_seconds(folder: str) -> int:
    """Runs the folder's tests without a mutant."""
    if builds(folder):
        before = sum(os.times()[2:4])
        if passes(folder):
            return 10 + round(SLOWDOWN * (sum(os.times()[2:4]) - before))
    sys.exit(f"The tests of {folder} fail without a mutant: see {WORK / 'last.log'}")


def judge(mutant: Mutant) -> str:
    folder = folder_of(mutant.file)
    assert folder is not None
    seconds = allowed_seconds(folder)
    path = COPY / mutant.file
    text = path.read_text()
    path.write_text(mutant.applied(text))
    try:
        if not builds(folder):
            return "does not compile"
        return "lives" if passes(folder, seconds) else "killed"
    finally:
        path.write_text(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=80, help="of mutants that compile")
    arguments = parser.parse_args()
    files = [name for name in copy_sources() if name.endswith(".cpp") and folder_of(name)]
    subprocess.run(["cmake", "-S", COPY, "-B", BUILD, "-GNinja", "-DTREADLE_CUDA=OFF", "--log-level=ERROR"], check=True)
    mutants = [mutant for name in files for mutant in mutants_of(COPY, name)]
    random.Random(arguments.seed).shuffle(mutants)

    record = WORK / f"verdicts-{arguments.seed}.json"
    verdicts: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
    sample: list[str] = []
    for mutant in mutants:
        if len(sample) == arguments.count:
            break
        if str(mutant) not in verdicts:
            verdicts[str(mutant)] = judge(mutant)
            record.with_suffix(".new").write_text(json.dumps(verdicts, indent=0))
            record.with_suffix(".new").replace(record)
        print(f"{verdicts[str(mutant)]:17}{mutant}", flush=True)
        if verdicts[str(mutant)] != "does not compile":
            sample.append(verdicts[str(mutant)])
    score = sample.count("killed") / len(sample)
    print(f"{sample.count('killed')} of {len(sample)} killed ({score:.0%}), out of {len(mutants):,} possible mutants")
    return 0 if score >= LEAST_SCORE else 1


if __name__ == "__main__":
    sys.exit(main())
