"""Check and time the CUDA backend on this machine's GPU.

It needs numpy, and also compute-sanitizer for `sanitizers` and PyTorch for `kernels`.

    gpu_check.py                    everything
    gpu_check.py --device webgpu    the tests and the timings of that backend instead
    gpu_check.py speed --only 8b    the timings of the files whose names begin so
    gpu_check.py serve              the server beside the engine, with 64 clients
    gpu_check.py tests formats      checks every weight format, and times those of few bits and of checkpoints

The status is 1 if a test, a sanitizer or a benchmark failed, or found no device. No speed fails it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import gpu_kernels
import gpu_layers
import gpu_serving
import gpu_training
import shape_blocks
import shape_model
from programs import BUILD, json_of

PARTS = ("tests", "sanitizers", "speed", "serve", "split", "formats", "kernels", "train")
TESTS = {
    "cuda": {"ops_test": "Cuda*", "backends_cuda_test": "*", "families_test": "*Cuda*", "encoders_test": "*Cuda*"},
    "webgpu": {"ops_test": "WebGpu*", "backends_webgpu_test": "*", "families_test": "*WebGpu*"},
}


class Timing(NamedTuple):
    shape: str
    mix: str = "q4_k_m"
    flags: str = "--device cuda"


def at_depth(sequences: int) -> str:
    return f"--device cuda --prompt-tokens 0 --depth 512 --sequences {sequences}"


LONG_PROMPT = "--device cuda --prompt-tokens 4096 --decode-tokens 0"
SERVED = Timing("8b", flags=at_depth(gpu_serving.Load.clients))
TIMINGS = [
    *(Timing(shape) for shape in ("1b", "7b", "8b", "13b")),
    Timing("8b", flags="--device cuda --prompt-tokens 0 --depth 16384"),
    Timing("8b", flags="--device cuda --prompt-tokens 0 --depth 16384 --kv-type fp8"),
    *(Timing("8b", flags=flags) for flags in (LONG_PROMPT, at_depth(4), at_depth(16))),
    SERVED,
    Timing("8b", flags=f"{at_depth(64)} --kv-type fp8"),
    Timing("8b", "bf16"),
    *(Timing("8b", "bf16", flags) for flags in (LONG_PROMPT, at_depth(64))),
    Timing("qwen3.5-4b"),
    Timing("30b-a3b"),
    Timing("30b-a3b", flags="--gpu-memory 8G --prompt-tokens 0 --decode-tokens 64"),
    Timing("30b-a3b", flags="--device cpu --prompt-tokens 0 --decode-tokens 64"),
]
WEBGPU_TIMINGS = [Timing(shape, flags="--device webgpu") for shape in ("1b", "7b", "8b", "13b")]


def run_tests(build: Path, program: str, checker: list[str], shards: int = 1, device: str = "cuda") -> bool:
    """Prints the output of a shard that fails. Processes take slow turns on a GPU, so shards seldom help."""
    environment = os.environ | {"TREADLE_SOURCE_DIR": str(BUILD.parent), "GTEST_FILTER": TESTS[device][program]}
    environment["TREADLE_TEST_WEBGPU"] = "1"
    if (build / "cut-model").is_dir():
        environment["TREADLE_CUT_MODEL"] = str(build / "cut-model")
    if checker:
        environment["TREADLE_SKIP_REPLAYS"] = "1"

    def run_shard(index: int) -> subprocess.CompletedProcess[str]:
        command = [*checker, str(build / "tests" / program)]
        own = environment | {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)}
        return subprocess.run(command, env=own, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    with ThreadPoolExecutor(shards) as pool:
        results = list(pool.map(run_shard, range(shards)))
    failed = [result.stdout for result in results if result.returncode != 0 or "[  SKIPPED ]" in result.stdout]
    passed = sum(result.stdout.count("[       OK ]") for result in results)
    label = f"{program} under {checker[-1]}" if checker else program
    print(*failed, f"{label}: {passed} tests passed{', but it FAILED or skipped some' if failed else ''}", sep="\n")
    return passed > 0 and not failed


def run_sanitizers(build: Path) -> bool:
    sanitizer = shutil.which("compute-sanitizer", path=f"{os.environ.get('PATH', '')}:/usr/local/cuda/bin")
    if sanitizer is None:
        print("compute-sanitizer is missing. It comes with the CUDA toolkit.")
        return False
    checker = [sanitizer, "--error-exitcode", "1", "--tool"]
    keeps_bounds = run_tests(build, "ops_test", [*checker, "memcheck"])
    # racecheck does most of its work on the host.
    return run_tests(build, "ops_test", [*checker, "racecheck"], min(len(os.sched_getaffinity(0)), 11)) and keeps_bounds


def time_models(build: Path, folder: Path, timings: list[Timing], serves: bool) -> bool:
    """A file that it had to write is deleted after its last use. Returns whether the server, if any, was right."""
    is_right = True
    print("file                   prompt    decode  GB/s read  peak GiB  weights GiB  flags")
    for shape, mix in dict.fromkeys(timing[:2] for timing in timings):
        were_there = set(folder.iterdir())
        path = shape_model.model_file(folder, shape, mix)
        for timing in timings:
            if timing[:2] != (shape, mix):
                continue
            result = json_of(build / "treadle", "bench", path, "--repeat", 3, "--json", *timing.flags.split())
            decode = result["decode_tokens_per_s"] or float("nan")
            rate = shape_model.streamed_bytes(shape, shape_model.MIXES[mix]) * decode / result["sequences"]
            print(
                f"{path.stem:19}{result['prompt_tokens_per_s'] or float('nan'):10.0f}{decode:10.1f}{rate / 1e9:11.0f}"
                f"{result['peak_memory_bytes'] / 2**30:10.2f}{path.stat().st_size / 2**30:13.2f}  {timing.flags}"
            )
            if serves and timing == SERVED:
                is_right = gpu_serving.check_serving(build / "treadle", path, gpu_serving.Load(), engine_speed=decode)
        if path not in were_there:
            path.unlink()
    return is_right


def check_split(build: Path, folder: Path) -> bool:
    were_there = set(folder.iterdir())
    path = shape_model.model_file(folder, "30b-a3b")
    agrees = gpu_layers.compare_split(build, path)
    if path not in were_there:
        path.unlink()
    return agrees


def time_formats(build: Path, folder: Path) -> None:
    """Q4_0 comes first, to compare with. The head is Q6_K in a GGUF file, and f16 in a checkpoint."""
    print("format     prompt    decode  peak GiB")
    for name in ("q4_0", *shape_blocks.LOW_BITS, "awq", "nf4", "fp8"):
        with tempfile.TemporaryDirectory(dir=folder) as own:
            if name in shape_model.MIXES:
                path = shape_model.model_file(Path(own), "1b", name)
            else:
                path = Path(own)
                subprocess.run(
                    [sys.executable, Path(__file__).with_name("shape_checkpoint.py"), "1b", name, own], check=True
                )
            result = json_of(build / "treadle", "bench", path, "--repeat", 3, "--json", "--device", "cuda")
        print(
            f"{name:7}{result['prompt_tokens_per_s']:10.0f}{result['decode_tokens_per_s']:10.1f}"
            f"{result['peak_memory_bytes'] / 2**30:10.2f}"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--device", choices=TESTS, default="cuda")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help="as in 8b-q4_k_m")
    parser.add_argument("--build", type=Path, default=BUILD, help="the folder of treadle and tests/")
    parser.add_argument("--folder", type=Path, help="for one model at a time, up to 19 GB (default: a temporary one)")
    parser.add_argument("--models", type=Path, help="a folder in which shape_model.py's files may be ready to time")
    arguments = parser.parse_args()
    parts = arguments.parts or PARTS
    device = arguments.device
    known = TIMINGS if device == "cuda" else WEBGPU_TIMINGS
    timings = [timing for timing in known if f"{timing.shape}-{timing.mix}".startswith(tuple(arguments.only))]
    if not set(parts) <= set(PARTS) or not timings:
        parser.error(f"the parts are {', '.join(PARTS)}, and --only must match a file that is timed")
    if {"sanitizers", "serve", "split", "kernels", "train"} & set(arguments.parts) and device != "cuda":
        parser.error("only cuda has the parts sanitizers, serve, split, kernels and train")

    model = BUILD.parent / "tests" / "fixtures" / "models" / "llama"
    lengths = ["--prompt-tokens", 8, "--decode-tokens", 8]
    print(json_of(arguments.build / "treadle", "bench", model, "--device", device, *lengths, "--json")["device"])
    results = [run_tests(arguments.build, program, [], device=device) for program in TESTS[device] if "tests" in parts]
    if "sanitizers" in parts and device == "cuda":
        results.append(run_sanitizers(arguments.build))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        serves = "serve" in parts and device == "cuda"
        if "speed" not in parts:
            timings = [SERVED] if serves else []
        if timings:
            results.append(time_models(arguments.build, arguments.models or Path(folder), timings, serves))
        if "split" in parts and device == "cuda":
            results.append(check_split(arguments.build, arguments.models or Path(folder)))
        if "formats" in parts and device == "cuda":
            time_formats(arguments.build, Path(folder))
    if "kernels" in parts and device == "cuda":
        gpu_kernels.compare(arguments.build)
    if "train" in parts and device == "cuda":
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            results.append(gpu_training.run_parts(arguments.build, Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
