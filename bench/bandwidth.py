"""Measure how much of this machine's memory bandwidth decoding uses, on Q4_K_M files of the standard shapes.

Each round measures the bandwidth and then runs every shape. A fraction is the median over the rounds. Files that are
missing from the folder are written first.

    bandwidth.py 1b 7b --folder /tmp/shapes --threads 16
"""

import argparse
import re
import statistics
import sys
from pathlib import Path

import shape_model
from programs import BUILD, json_of, output_of

MIX = shape_model.MIXES["q4_k_m"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="+", choices=shape_model.SHAPES)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--read-bandwidth", type=Path, default=BUILD / "bench" / "read_bandwidth")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--decode-tokens", type=int, default=128)
    arguments = parser.parse_args()
    options = ["--device", "cpu", "--threads", arguments.threads, "--repeat", 1, "--json"]
    options += ["--prompt-tokens", arguments.prompt_tokens, "--decode-tokens", arguments.decode_tokens]
    files = {shape: shape_model.model_file(arguments.folder, shape) for shape in arguments.shapes}

    limits = []  # bytes a second
    rounds = []
    for index in range(arguments.rounds):
        figures = re.findall(r"\d+\.\d+", output_of(arguments.read_bandwidth, arguments.threads))
        limits.append(max(map(float, figures)) * 1e9)
        rounds.append({shape: json_of(arguments.treadle, "bench", path, *options) for shape, path in files.items()})
        speeds = {shape: round(result["decode_tokens_per_s"], 1) for shape, result in rounds[-1].items()}
        print(f"round {index + 1}: {limits[-1] / 1e9:.1f} GB/s, decode {speeds}", file=sys.stderr)

    print(f"{rounds[0][arguments.shapes[0]]['device']}; bandwidth {statistics.median(limits) / 1e9:.1f} GB/s")
    print("shape    prompt    decode   of the bandwidth   peak GiB")
    for shape in files:
        results = [one[shape] for one in rounds]
        decode = [result["decode_tokens_per_s"] for result in results]
        prompt = statistics.median(result["prompt_tokens_per_s"] or float("nan") for result in results)
        streamed = shape_model.streamed_bytes(shape, MIX)
        fraction = statistics.median(speed * streamed / limit for speed, limit in zip(decode, limits, strict=True))
        peak = max(result["peak_memory_bytes"] for result in results) / 2**30
        print(f"{shape:5}{prompt:10.1f}{statistics.median(decode):10.1f}{fraction:19.1%}{peak:11.2f}")


if __name__ == "__main__":
    main()
