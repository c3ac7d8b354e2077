"""Time Treadle beside llama.cpp and ik_llama.cpp on one GGUF file.

A machine's speed drifts, so the engines take turns and each round gives one ratio: ours to that round's fastest
peer. The result is the median of those ratios. Peers must be built for this processor.

    compare.py 1b-q4_k_m.gguf --llama LLAMA/bin --ik IK/bin --threads 2
"""

import argparse
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from programs import BUILD, json_of

Speeds = dict[str, float]  # tokens a second, for "prompt" and "decode"


@dataclass(frozen=True)
class Workload:
    model: Path
    threads: int
    prompt: int
    decode: int
    depth: int
    sequences: int


def time_treadle(binary: Path, model: Path, work: Workload) -> Speeds:
    lengths = ["--prompt-tokens", work.prompt, "--decode-tokens", work.decode, "--depth", work.depth]
    options = ["--device", "cpu", "--threads", work.threads, "--sequences", work.sequences, "--repeat", 1]
    result = json_of(binary, "bench", model, *lengths, *options, "--json")
    return {phase: result[f"{phase}_tokens_per_s"] for phase in ("prompt", "decode") if getattr(work, phase) > 0}


def time_llama_bench(folder: Path, work: Workload, *options: object) -> Speeds:
    rows = json_of(folder / "llama-bench", "-m", work.model, "-t", work.threads, "-r", 1, "-o", "json", *options)
    return {"decode" if row["n_gen"] > 0 else "prompt": row["avg_ts"] for row in rows}


def time_llama(folder: Path, flash_attention: str, work: Workload) -> Speeds:
    if work.sequences == 1:
        lengths = ["-p", work.prompt, "-n", work.decode, "-d", work.depth]
        return time_llama_bench(folder, work, *lengths, "-fa", flash_attention)
    depth = max(work.depth, 1)
    context = work.sequences * (depth + work.decode + 256)
    lengths = ["-c", context, "-npp", depth, "-ntg", work.decode, "-npl", work.sequences]
    options = ["-t", work.threads, "-tb", work.threads, "-fa", flash_attention, "--output-format", "jsonl"]
    return {"decode": json_of(folder / "llama-batched-bench", "-m", work.model, *lengths, *options)["speed_tg"]}


def time_ik(folder: Path, repack: str, work: Workload) -> Speeds:
    if work.depth == 0:
        return time_llama_bench(folder, work, "-p", work.prompt, "-n", work.decode, "-rtr", repack)
    return time_llama_bench(folder, work, "-p", 0, "-n", 0, "-gp", f"{work.depth},{work.decode}", "-rtr", repack)


def engines_of(arguments: argparse.Namespace) -> dict[str, Callable[[Workload], Speeds]]:
    own = partial(time_treadle, arguments.treadle, arguments.own_model or arguments.model)
    engines: dict[str, Callable[[Workload], Speeds]] = {"treadle": own}
    if arguments.llama:
        for mode in arguments.llama_attention.split(","):
            engines[f"llama.cpp -fa {mode}"] = partial(time_llama, arguments.llama, mode)
    if arguments.ik:
        for repack in arguments.ik_repack.split(","):
            engines[f"ik_llama.cpp -rtr {repack}"] = partial(time_ik, arguments.ik, repack)
    return engines


def report(rounds: list[dict[str, Speeds]]) -> None:
    for phase in rounds[0]["treadle"]:
        print(f"{phase}, median tokens/s of {len(rounds)} rounds")
        for name in rounds[0]:
            speeds = [one[name][phase] for one in rounds]
            print(f"  {name:24}{statistics.median(speeds):9.1f}   ({min(speeds):.1f} to {max(speeds):.1f})")
        ratios = [
            one["treadle"][phase] / max(speeds[phase] for name, speeds in one.items() if name != "treadle")
            for one in rounds
        ]
        print(
            f"  {'ratio to the fastest':24}{statistics.median(ratios):9.2f}   ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--own-model", type=Path, help="for Treadle, where the peers cannot read its format")
    parser.add_argument("--llama", type=Path, help="the folder of llama.cpp's llama-bench and llama-batched-bench")
    parser.add_argument("--llama-attention", default="on,off", help="the values of its -fa to try")
    parser.add_argument("--ik", type=Path, help="the folder of ik_llama.cpp's llama-bench")
    parser.add_argument("--ik-repack", default="0,1", help="the values of its -rtr to try")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--decode-tokens", type=int, default=128)
    parser.add_argument("--depth", type=int, default=0)
    parser.add_argument("--sequences", type=int, default=1)
    arguments = parser.parse_args()
    if not arguments.llama and not arguments.ik:
        parser.error("name a peer with --llama or --ik")
    if (arguments.depth > 0 or arguments.sequences > 1) and arguments.prompt_tokens > 0:
        parser.error("--depth and --sequences compare decode alone: add --prompt-tokens 0")
    if arguments.sequences > 1 and arguments.ik:
        parser.error("--sequences compares with llama.cpp alone")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    lengths = arguments.prompt_tokens, arguments.decode_tokens, arguments.depth, arguments.sequences
    work = Workload(arguments.model, arguments.threads, *lengths)
    engines = engines_of(arguments)
    rounds = []
    for index in range(arguments.rounds):
        order = list(engines) if index % 2 == 0 else list(reversed(engines))
        rounds.append({name: engines[name](work) for name in order})
        print(f"round {index + 1}: {rounds[-1]}", file=sys.stderr)
    report(rounds)


if __name__ == "__main__":
    main()
