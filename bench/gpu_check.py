"""Check and time the CUDA backend on this machine's GPU. It needs numpy, and compute-sanitizer for that part.

    gpu_check.py                    everything
    gpu_check.py speed --only 8b    the timings of the files whose names begin so

The status is 1 if a test, a sanitizer or a benchmark failed, or found no device. No speed fails it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import shape_model
from programs import BUILD, json_of

PARTS = ("tests", "sanitizers", "speed")
TESTS = {"ops_test": "Cuda*", "backends_cuda_test": "*", "families_test": "*Cuda*"}


class Timing(NamedTuple):
    shape: str
    mix: str = "q4_k_m"
    flags: str = "--device cuda"


TIMINGS = [
    *(Timing(shape) for shape in ("1b", "7b", "8b", "13b")),
    Timing("8b", flags="--device cuda --prompt-tokens 0 --depth 16384"),
    Timing("8b", flags="--device cuda --prompt-tokens 0 --depth 512 --sequences 4"),
    Timing("8b", "bf16"),
    Timing("qwen3.5-4b"),
    Timing("30b-a3b"),
    Timing("30b-a3b", flags="--gpu-memory 8G --prompt-tokens 0 --decode-tokens 64"),
    Timing("30b-a3b", flags="--device cpu --prompt-tokens 0 --decode-tokens 64"),
]


def run_tests(build: Path, program: str, checker: list[str]) -> bool:
    """Prints the output of a run that fails. One runs at a time, since processes that share a GPU take slow turns."""
    environment = os.environ | {"TREADLE_SOURCE_DIR": str(BUILD.parent), "GTEST_FILTER": TESTS[program]}
    if (build / "cut-model").is_dir():
        environment["TREADLE_CUT_MODEL"] = str(build / "cut-model")
    command = [*checker, str(build / "tests" / program)]
    result = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    passed = result.stdout.count("[       OK ]")
    is_clean = result.returncode == 0 and passed > 0 and "[  SKIPPED ]" not in result.stdout
    if not is_clean:
        print(result.stdout)
    label = f"{program} under {checker[-1]}" if checker else program
    print(f"{label}: {passed} tests passed{'' if is_clean else ', but it FAILED or skipped some'}")
    return is_clean


def run_sanitizers(build: Path) -> bool:
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin")
    if sanitizer is None:
        print("compute-sanitizer is missing. It comes with the CUDA toolkit.")
        return False
    checkers = [[sanitizer, "--error-exitcode", "1", "--tool", tool] for tool in ("memcheck", "racecheck")]
    results = [run_tests(build, "ops_test", checker) for checker in checkers]
    return all(results)


def time_models(build: Path, folder: Path, timings: list[Timing]) -> None:
    """Each file is deleted after its last use."""
    print("file                   prompt    decode  GB/s read  peak GiB  weights GiB  flags")
    for shape, mix in dict.fromkeys(timing[:2] for timing in timings):
        path = shape_model.model_file(folder, shape, mix)
        for timing in timings:
            if timing[:2] != (shape, mix):
                continue
            result = json_of(build / "treadle", "bench", path, "--repeat", 3, "--json", *timing.flags.split())
            decode = result["decode_tokens_per_s"]
            rate = shape_model.streamed_bytes(shape, shape_model.MIXES[mix]) * decode / result["sequences"]
            print(
                f"{path.stem:19}{result['prompt_tokens_per_s'] or float('nan'):10.0f}{decode:10.1f}{rate / 1e9:11.0f}"
                f"{result['peak_memory_bytes'] / 2**30:10.2f}{path.stat().st_size / 2**30:13.2f}  {timing.flags}"
            )
        path.unlink()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="as in 8b-q4_k_m")
    parser.add_argument("--build", type=Path, default=BUILD, help="the folder of treadle and tests/")
    parser.add_argument("--folder", type=Path, help="for one model at a time, up to 19 GB (default: a temporary one)")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    timings = [timing for timing in TIMINGS if f"{timing.shape}-{timing.mix}".startswith(tuple(arguments.only))]
    if not set(parts) <= set(PARTS) or not timings:
        parser.error(f"the parts are {', '.join(PARTS)}, and --only must match a file that is timed")

    model = BUILD.parent / "tests" / "fixtures" / "models" / "llama"
    lengths = ["--prompt-tokens", 8, "--decode-tokens", 8]
    print(json_of(arguments.build / "treadle", "bench", model, "--device", "cuda", *lengths, "--json")["device"])
    results = [run_tests(arguments.build, program, []) for program in TESTS if "tests" in parts]
    if "sanitizers" in parts:
        results.append(run_sanitizers(arguments.build))
    if "speed" in parts:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            time_models(arguments.build, Path(folder), timings)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
