"""Time LoRA training in Treadle beside transformers with PEFT, on the CPU.

Both train a LoRA on every linear layer of the blocks, with AdamW and clipping, on one sample of the text in each step.
They take turns, each in a process of its own, and each round gives one ratio. The result is the median of those.
This script needs torch, transformers and peft.

    training.py MODEL_FOLDER book.txt --threads 2
"""

import argparse
import importlib
import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from programs import BUILD, json_of

Result = dict[str, float]  # "tokens_per_s" and "peak_memory_bytes"


def train_with_peft(options: argparse.Namespace) -> Result:
    """In f32 and with PyTorch's fused attention and optimizer. Its first step, which warms it up, is not timed."""
    torch, transformers, peft = (importlib.import_module(name) for name in ("torch", "transformers", "peft"))
    torch.set_num_threads(options.threads)
    ids = transformers.AutoTokenizer.from_pretrained(options.model)(options.text.read_text())["input_ids"]
    model = transformers.AutoModelForCausalLM.from_pretrained(
        options.model, dtype=torch.float32, attn_implementation="sdpa"
    )
    lora = peft.LoraConfig(r=options.rank, lora_alpha=2 * options.rank, target_modules="all-linear")
    model = peft.get_peft_model(model, lora).train()
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=3e-4, weight_decay=0, fused=True)
    ends = []
    for sample in torch.tensor(ids[: (options.steps + 1) * options.tokens]).view(options.steps + 1, 1, options.tokens):
        model(input_ids=sample, labels=sample, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        optimizer.zero_grad()
        ends.append(time.perf_counter())
    return {
        "tokens_per_s": options.steps * options.tokens / (ends[-1] - ends[0]),
        "peak_memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def train_with_treadle(options: argparse.Namespace) -> Result:
    """All its steps are timed, the first too."""
    lengths = [word for flag in ("--context", "--batch-tokens", "--pass-tokens") for word in (flag, options.tokens)]
    run = ["--data", options.text, "--lora", options.rank, "--steps", options.steps, "--held-out", 0, *lengths]
    with tempfile.TemporaryDirectory() as output:
        device = ["--device", "cpu", "--threads", options.threads]
        result = json_of(options.treadle, "train", options.model, *run, *device, "--output", output, "--json")
    return {key: result[key] for key in ("tokens_per_s", "peak_memory_bytes")}


def describe(result: Result) -> str:
    return f"{result['tokens_per_s']:.0f} tokens/s in {result['peak_memory_bytes'] / 2**20:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("text", type=Path, help="plain text, with tokens enough for one more than the steps")
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--tokens", type=int, default=512, help="in a step")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer", action="store_true", help="run PEFT alone, once, and print JSON")
    options = parser.parse_args()
    if options.peer:
        print(json.dumps(train_with_peft(options)))
        return

    rounds = []
    for _ in range(options.rounds):
        rounds.append((train_with_treadle(options), json_of(sys.executable, *sys.argv, "--peer")))
        print(f"Treadle {describe(rounds[-1][0])}; PEFT {describe(rounds[-1][1])}", flush=True)
    for key in ("tokens_per_s", "peak_memory_bytes"):
        ratios = [ours[key] / theirs[key] for ours, theirs in rounds]
        print(f"{key}: {statistics.median(ratios):.2f} times PEFT's ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
