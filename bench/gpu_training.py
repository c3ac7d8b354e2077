"""Check and time training on this machine's GPU. It needs numpy, and is also the `train` part of gpu_check.py.

    gpu_training.py                            everything
    gpu_training.py gpt2 --pytorch             GPT-2 124M, and then the same in PyTorch: see pytorch_training.py
    gpu_training.py lora --shape 1b            a LoRA on that shape in Q4_K_M, plain and with recomputation

The text is the source of Python's library, which any machine that runs this has. No speed fails it.
"""

import argparse
import json
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any

import shape_model
from programs import BUILD, json_of

PARTS = ("losses", "runs", "gpt2", "lora")
PYTORCH_CASES = {"gpt2": ("eager", "compiled"), "lora": ("peft", "peft-checkpointing")}
LLAMA_SHAPES = [name for name, shape in shape_model.SHAPES.items() if shape.architecture == "llama"]
ONE_RANK = ["mpirun", "--allow-run-as-root", "-n", "1", "--mca", "oob_tcp_if_include", "lo", "--mca", "btl", "self"]
FIXTURES = BUILD.parent / "tests" / "fixtures"
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": 50257,
    "n_positions": 1024,
    "n_embd": 768,
    "n_layer": 12,
    "n_head": 12,
    "eos_token_id": 50256,
}
# The model's file, its flags, the precision, and the most by which a step's loss may differ from the CPU's.
RUNS = [
    ("config.json", "", "f32", 0.001),
    ("config.json", "", "bf16", 0.01),
    ("", "--lora 4 --quantize q8_0", "bf16", 0.03),
]


def compare_losses(build: Path, folder: Path, steps: int = 20) -> bool:
    agree = True
    for index, (file, flags, precision, tolerance) in enumerate(RUNS):
        command = [build / "treadle", "train", FIXTURES / "models" / "chat" / file, *flags.split(), "--json"]
        command += ["--data", FIXTURES / "train" / "chats.jsonl", "--held-out", "0", "--batch-tokens", "200"]
        command += ["--steps", str(steps), "--learning-rate", "2e-3", "--output"]
        on_cpu = json_of(*command, folder / f"cpu-{index}", "--device", "cpu")["losses"]
        on_gpu = json_of(*command, folder / f"gpu-{index}", "--device", "cuda", "--precision", precision)["losses"]
        worst = max(abs(one - other) for one, other in zip(on_cpu, on_gpu, strict=True))
        verdict = "" if worst <= tolerance else f", which FAILS the limit of {tolerance}"
        print(f"{flags or 'pretraining'} in {precision}: losses within {worst:.5f} of the CPU's{verdict}")
        agree &= worst <= tolerance
    return agree


def compare_runs(build: Path, folder: Path, steps: int = 150) -> bool:
    """A run that Ctrl-C stops and that is resumed, and one under mpirun, must end with the bits of a plain one."""
    flags = ["--data", FIXTURES / "train" / "chats.jsonl", "--batch-tokens", "200", "--steps", str(steps), "--json"]
    command = [build / "treadle", "train", FIXTURES / "models" / "chat", *flags, "--output"]
    device = json_of(*command, folder / "whole")["device"]
    print(f"--device auto takes {device}")
    metrics = folder / "resumed" / "metrics.jsonl"
    with subprocess.Popen([str(word) for word in (*command, metrics.parent)], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (metrics.exists() and metrics.read_text().count("\n") > 3):
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        stopped = b"Interrupted after step" in process.communicate()[1]
    json_of(*command, metrics.parent, "--resume")
    names = {"resumed": "after Ctrl-C and --resume" if stopped else "but Ctrl-C FAILED to stop it"}
    if shutil.which("mpirun") and (build / "libtreadle_mpi.so").exists():
        json_of(*ONE_RANK, *command, folder / "rank")
        names["rank"] = "with one rank of Open MPI and NCCL"
    else:
        print("NCCL is not checked, since mpirun or libtreadle_mpi.so is missing")
    weights = (folder / "whole" / "model.safetensors").read_bytes()
    same = {name: (folder / name / "model.safetensors").read_bytes() == weights for name in names}
    for name, how in names.items():
        print(f"{'the same bits' if same[name] else 'other bits, which FAILS,'} {how}")
    return device.startswith("cuda") and stopped and all(same.values())


def time_run(build: Path, model: Path, output: Path, steps: int, step_tokens: int, *more: object) -> tuple[str, Any]:
    """A line on the speed, and the run's JSON. Each step is one pass."""
    text = output.with_name("python.txt")
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text.write_text("".join(source.read_text("utf-8") for source in sources), "utf-8")
    flags: list[object] = ["--data", text, "--held-out", 0, "--steps", steps, "--device", "cuda", "--json"]
    flags += ["--batch-tokens", step_tokens, "--pass-tokens", step_tokens, "--output", output]
    result = json_of(build / "treadle", "train", model, *flags, *more)
    lines = [json.loads(line) for line in (output / "metrics.jsonl").read_text().splitlines()]
    median = statistics.median(line["tokens"] / line["seconds"] for line in lines)
    shutil.rmtree(output)
    speed = f"{median:,.0f} tokens/s in the median step, {result['tokens_per_s']:,.0f} over all {steps}"
    return f"{speed}, in {result['peak_memory_bytes'] / 2**30:.1f} GiB", result


def time_pretraining(build: Path, folder: Path, steps: int = 60) -> bool:
    """Says whether the loss fell."""
    config = folder / "config.json"
    config.write_text(json.dumps(GPT2))
    flags = []
    if (packed := build / "gpt2-tokenizer.json").exists():
        shutil.copy(packed, folder / "tokenizer.json")
    else:
        flags += ["--tokenizer", "openai-community/gpt2"]
    line, result = time_run(build, config, folder / "gpt2", steps, 32 * 1024, *flags)
    first, last = result["losses"][0], result["losses"][-1]
    print(f"GPT-2 124M: {line}")
    print(f"its loss went from {first:.3f} to {last:.3f}{'' if last < first - 1 else ', which FAILS to fall by 1'}")
    return bool(last < first - 1)


def time_lora(build: Path, folder: Path, model: Path, steps: int = 8) -> None:
    for recompute in ("off", "on"):
        flags = ["--lora", 16, "--context", 2048, "--recompute", recompute]
        line, _ = time_run(build, model, folder / "lora", steps, 2 * 2048, *flags)
        print(f"LoRA on {model.stem}, recomputation {recompute}: {line}")


def run_parts(
    build: Path, folder: Path, parts: tuple[str, ...] = PARTS, shape: str = "8b", models: Path | None = None
) -> bool:
    results = []
    if "losses" in parts:
        results.append(compare_losses(build, folder))
    if "runs" in parts:
        results.append(compare_runs(build, folder))
    if "gpt2" in parts:
        results.append(time_pretraining(build, folder))
    if "lora" in parts:
        time_lora(build, folder, shape_model.model_file(models or folder, shape))
    return all(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS))
    parser.add_argument("--shape", choices=LLAMA_SHAPES, default="8b", help="of the LoRA's model")
    parser.add_argument("--models", type=Path, help="a folder that keeps that model's file")
    parser.add_argument("--build", type=Path, default=BUILD, help="the folder of treadle")
    parser.add_argument("--pytorch", action="store_true", help="also time PyTorch on those parts")
    arguments = parser.parse_args()
    parts = tuple(arguments.parts) or PARTS
    if not set(parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as folder:
        passed = run_parts(arguments.build.resolve(), Path(folder), parts, arguments.shape, arguments.models)
    cases = [case for part in parts for case in PYTORCH_CASES.get(part, ())]
    if arguments.pytorch and cases:
        sys.stdout.flush()
        script = Path(__file__).with_name("pytorch_training.py")
        subprocess.run([sys.executable, script, *cases, "--shape", arguments.shape], check=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
