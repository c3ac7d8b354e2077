"""Load `treadle serve`, and llama.cpp's server in turn with it, on a file from shape_model.py, over loopback.

Clients start together, each with its own prompt of random ids, and stream a fixed number of greedy tokens. Then one
client sends a long prefix twice, with different endings. Neither server drafts tokens.

    serving.py 1b-q4_k_m.gguf --llama LLAMA/bin/llama-server --threads 2
"""

import argparse
import contextlib
import http.client
import itertools
import json
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from programs import BUILD

Figures = dict[str, float]
THROUGHPUT = "output tokens/s"
PATIENCE_S = 600
ENDING_TOKENS = 16
# The special and byte tokens of shape_model.py. llama.cpp fails a request whose text is not UTF-8.
BANNED = {str(token): -100 for token in range(259)}


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False


@contextlib.contextmanager
def serving(command: list[object]) -> Iterator[int]:
    """Runs a server on a free port, which it yields."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [str(word) for word in [*command, "--host", "127.0.0.1", "--port", port]]
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(words, stdout=log, stderr=log) as process:
        try:
            while not is_healthy(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{command[0]} failed:\n{log.read()[-2000:]}")
                time.sleep(0.05)
            yield port
        finally:
            process.terminate()


def complete(port: int, prompt: list[int], tokens: int) -> list[float]:
    """The seconds from the request to each chunk with text."""
    body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    body |= {"stream_options": {"include_usage": True}, "logit_bias": BANNED}
    usage: dict[str, object] = {}
    start, times = time.perf_counter(), []
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
        for line in connection.getresponse():
            if line.startswith(b"data: {"):
                chunk = json.loads(line.removeprefix(b"data: "))
                if "error" in chunk:
                    sys.exit(f"The server failed: {chunk['error']}")
                usage = chunk.get("usage") or usage
                if any(choice["text"] for choice in chunk["choices"]):
                    times.append(time.perf_counter() - start)
    if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (len(prompt), tokens):
        sys.exit(f"Asked for {len(prompt)} tokens in and {tokens} out, but the server counted {usage}.")
    return times or [time.perf_counter() - start]


def percentiles(name: str, seconds: list[float]) -> Figures:
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return {f"{name}, median ms": 1000 * cuts[49], f"{name}, p99 ms": 1000 * cuts[98]}


def measure(port: int, arguments: argparse.Namespace, seed: int) -> Figures:
    draw = random.Random(seed)

    def ids(count: int) -> list[int]:
        return [draw.randrange(300, 2000) for _ in range(count)]

    complete(port, ids(8), 2)  # touches the weights
    figures = {}
    if arguments.clients > 0:
        prompts = [ids(arguments.prompt_tokens) for _ in range(arguments.clients)]
        start = time.perf_counter()
        with ThreadPoolExecutor(arguments.clients) as pool:
            answers = list(pool.map(lambda prompt: complete(port, prompt, arguments.output_tokens), prompts))
        figures[THROUGHPUT] = arguments.clients * arguments.output_tokens / (time.perf_counter() - start)
        figures |= percentiles("first token", [times[0] for times in answers])
        figures |= percentiles("between tokens", [b - a for times in answers for a, b in itertools.pairwise(times)])
    if arguments.prefix_tokens > 0:
        prefix = ids(arguments.prefix_tokens)
        cold, warm = [complete(port, prefix + ids(ENDING_TOKENS), 1)[0] for _ in range(2)]
        figures |= {"new prefix, ms": 1000 * cold, "repeated prefix, ms": 1000 * warm, "new / repeated": cold / warm}
    return figures


def commands_of(arguments: argparse.Namespace) -> dict[str, list[object]]:
    model, threads, slots = arguments.model, arguments.threads, max(arguments.clients, 1)
    context = max(arguments.prompt_tokens + arguments.output_tokens, arguments.prefix_tokens + ENDING_TOKENS) + 32
    ours = ["--device", "cpu", "--threads", threads, "--context", context, "--draft", "none"]
    commands: dict[str, list[object]] = {"treadle": [arguments.treadle, "serve", model, *ours]}
    for mode in arguments.llama_attention.split(",") if arguments.llama else []:
        theirs = ["-t", threads, "-tb", threads, "-np", slots, "-c", slots * context, "-fa", mode]
        commands[f"llama.cpp -fa {mode}"] = [arguments.llama, "-m", model, *theirs]
    return commands


def report(rounds: list[dict[str, Figures]]) -> None:
    print(f"{f'median of {len(rounds)} rounds':28}" + "".join(f"{name:>20}" for name in rounds[0]))
    for figure in rounds[0]["treadle"]:
        medians = [statistics.median(one[name][figure] for one in rounds) for name in rounds[0]]
        print(f"{figure:28}" + "".join(f"{median:20.1f}" for median in medians))
    if len(rounds[0]) > 1 and THROUGHPUT in rounds[0]["treadle"]:
        ratios = [
            one["treadle"][THROUGHPUT] / max(one[name][THROUGHPUT] for name in one if name != "treadle")
            for one in rounds
        ]
        print(f"ratio to the fastest: {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--llama", type=Path, help="llama.cpp's llama-server, built for this processor")
    parser.add_argument("--llama-attention", default="on,off", help="the values of its -fa to try")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--clients", type=int, default=16, help="0 skips the load")
    parser.add_argument("--prompt-tokens", type=int, default=128)
    parser.add_argument("--output-tokens", type=int, default=128)
    parser.add_argument("--prefix-tokens", type=int, default=2000, help="0 skips the repeated prefix")
    arguments = parser.parse_args()
    if arguments.clients == 1 or arguments.output_tokens < 2:
        parser.error("percentiles need at least two clients and two output tokens")

    commands = commands_of(arguments)
    rounds: list[dict[str, Figures]] = []
    for index in range(arguments.rounds):
        rounds.append({})
        for name in list(commands) if index % 2 == 0 else reversed(commands):
            with serving(commands[name]) as port:
                rounds[-1][name] = measure(port, arguments, index)
        print(f"round {index + 1}: {rounds[-1]}", file=sys.stderr)
    report(rounds)


if __name__ == "__main__":
    main()
