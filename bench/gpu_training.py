"""The `train` part of gpu_check.py: losses against the CPU's, and the speed of pretraining GPT-2 124M."""

import json
import shutil
import statistics
import sysconfig
from pathlib import Path

from programs import BUILD, json_of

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


def time_pretraining(build: Path, folder: Path, steps: int = 60, step_tokens: int = 32 * 1024) -> bool:
    """Says whether the loss fell. The text is the source of Python's library, which any machine that runs this has."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = folder / "python.txt"
    text.write_text("".join(source.read_text("utf-8") for source in sources), "utf-8")
    config = folder / "config.json"
    config.write_text(json.dumps(GPT2))
    flags: list[object] = ["--data", text, "--held-out", 0, "--steps", steps, "--device", "cuda", "--json"]
    flags += ["--batch-tokens", step_tokens, "--pass-tokens", step_tokens, "--output", folder / "gpt2"]
    if (packed := build / "gpt2-tokenizer.json").exists():
        shutil.copy(packed, folder / "tokenizer.json")
    else:
        flags += ["--tokenizer", "openai-community/gpt2"]
    result = json_of(build / "treadle", "train", config, *flags)
    lines = [json.loads(line) for line in (folder / "gpt2" / "metrics.jsonl").read_text().splitlines()]
    median = statistics.median(line["tokens"] / line["seconds"] for line in lines)
    first, last = result["losses"][0], result["losses"][-1]
    print(f"GPT-2 124M: {median:,.0f} tokens/s in the median step, {result['tokens_per_s']:,.0f} over all {steps}")
    print(f"its loss went from {first:.3f} to {last:.3f}{'' if last < first - 1 else ', which FAILS to fall by 1'}")
    return bool(last < first - 1)
