"""Compare `treadle serve` on a GPU with the engine alone, on a file from shape_model.py, over loopback.

Streaming clients do the work of `treadle bench --depth 512 --sequences 64`: each has its own prefix in the cache, adds
a token, and takes greedy tokens. Then the same clients send one new prompt after another, of random lengths.

    gpu_serving.py 8b-q4_k_m.gguf

The status is 1 if the server's answer is not that of `treadle run`. No speed fails it.
"""

import argparse
import itertools
import json
import random
import selectors
import socket
import statistics
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from programs import BUILD, json_of
from serving import PATIENCE_S, percentiles, serving

DEPTH = 512
QUESTION = "Why is the sky blue?"
ANSWER_TOKENS = 32


@dataclass
class Completion:
    """One streamed request. Its bytes are parsed only once the clock has stopped, so that the client limits nothing."""

    prompt: list[int] | str
    tokens: int
    received: list[bytes] = field(default_factory=list)
    sent_at: float = 0
    times: list[float] = field(default_factory=list)  # at which chunks arrived

    def send(self, port: int) -> socket.socket:
        options = {"max_tokens": self.tokens, "temperature": 0, "ignore_eos": True, "stream": True}
        body = json.dumps({"prompt": self.prompt, **options, "stream_options": {"include_usage": True}})
        head = f"POST /v1/completions HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n"
        self.sent_at = time.perf_counter()
        connection = socket.create_connection(("127.0.0.1", port))
        connection.sendall(f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode())
        return connection

    def chunks(self) -> list[Any]:
        """The server writes each event whole, so HTTP's own framing falls between the lines."""
        lines = b"".join(self.received).split(b"\n")
        chunks = [json.loads(line.removeprefix(b"data: ")) for line in lines if line.startswith(b"data: {")]
        if not chunks or (chunks[-1].get("usage") or {}).get("completion_tokens") != self.tokens:
            sys.exit(f"Asked for {self.tokens} tokens, but the answer ends: {b''.join(self.received)[-500:]!r}")
        return chunks

    def cached_tokens(self) -> int:
        return int(self.chunks()[-1]["usage"]["prompt_tokens_details"]["cached_tokens"])


def run_clients(port: int, clients: Sequence[Sequence[Completion]]) -> float:
    """Each client sends its requests one after another. Returns the seconds until the last has ended."""
    start = time.perf_counter()
    with selectors.DefaultSelector() as selector:

        def send_next(requests: Iterator[Completion]) -> None:
            if request := next(requests, None):
                connection = request.send(port)
                selector.register(connection, selectors.EVENT_READ, (connection, request, requests))

        for requests in clients:
            send_next(iter(requests))
        while selector.get_map():
            for key, _ in selector.select(PATIENCE_S) or sys.exit("The server has stopped answering."):
                connection, request, rest = key.data
                if block := connection.recv(1 << 16):
                    request.received.append(block)
                    if b"data: {" in block:
                        request.times.append(time.perf_counter())
                    continue
                selector.unregister(connection)
                connection.close()
                send_next(rest)
    return time.perf_counter() - start


def random_ids(draw: random.Random, count: int) -> list[int]:
    return [draw.randrange(300, 2000) for _ in range(count)]


def captures(port: int) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
        return next(int(line.split()[-1]) for line in page if line.startswith(b"treadle_captures_total"))


@dataclass
class Load:
    clients: int = 64
    tokens: int = 128  # of each answer
    rounds: int = 3


def time_decoding(port: int, load: Load, engine_speed: float) -> None:
    draw = random.Random(1)
    prefixes = [[300 + client, *random_ids(draw, DEPTH - 1)] for client in range(load.clients)]
    run_clients(port, [[Completion(prefix, 1)] for prefix in prefixes])
    speeds, busy = [], []
    for index in range(load.rounds + 1):  # the first warms up, as in `treadle bench`
        requests = [Completion([*prefix, 300 + index], load.tokens if index else 8) for prefix in prefixes]
        before = time.process_time()
        seconds = run_clients(port, [[request] for request in requests])
        busy.append((time.process_time() - before) / seconds)
        speeds.append(load.clients * load.tokens / seconds)
        if any(request.cached_tokens() != DEPTH for request in requests):
            sys.exit(f"A request did not find just its {DEPTH} tokens cached, so its time means nothing.")
    speed = statistics.median(speeds[1:])
    print(
        f"{load.clients} clients at depth {DEPTH}: {speed:.0f} tokens/s ({min(speeds[1:]):.0f} to "
        f"{max(speeds[1:]):.0f}), {speed / engine_speed:.1%} of the engine's {engine_speed:.0f}; "
        f"the client was busy {statistics.median(busy[1:]):.0%} of the time"
    )


def time_traffic(port: int, load: Load, seed: int) -> None:
    draw = random.Random(seed)
    clients = [
        [Completion(random_ids(draw, draw.randint(16, DEPTH)), draw.randint(16, 128)) for _ in range(2)]
        for _ in range(load.clients)
    ]
    before = captures(port)
    seconds = run_clients(port, clients)
    requests = list(itertools.chain(*clients))
    figures = {
        "prompt tokens/s": sum(len(request.prompt) - request.cached_tokens() for request in requests) / seconds,
        "output tokens/s": sum(request.tokens for request in requests) / seconds,
        **percentiles("first token of a second request", [second.times[0] - second.sent_at for _, second in clients]),
        **percentiles("between tokens", [b - a for one in requests for a, b in itertools.pairwise(one.times)]),
        "captures": captures(port) - before,
    }
    print("mixed traffic:", "; ".join(f"{name} {value:.1f}" for name, value in figures.items()))


def answers_alike(port: int, expected: str, neighbours: int) -> bool:
    draw = random.Random(0)
    question = Completion(QUESTION, ANSWER_TOKENS)
    others = [Completion(random_ids(draw, draw.randint(1, 64)), ANSWER_TOKENS) for _ in range(neighbours)]
    run_clients(port, [[request] for request in [*others[::2], question, *others[1::2]]])
    served = "".join(choice["text"] for chunk in question.chunks() for choice in chunk["choices"])
    verdict = "the same as" if served == expected else f"{served!r}, which DIFFERS from {expected!r} of"
    print(f"among {neighbours} others, the served answer is {verdict} `treadle run`")
    return served == expected


def check_serving(
    treadle: Path, model: Path, load: Load, flags: Sequence[str] = ("--device", "cuda"), engine_speed: float = 0
) -> bool:
    """`flags` go to every command. The engine is timed here, unless its speed is given."""
    common = [model, *flags, "--draft", "none"]
    work = ["--prompt-tokens", 0, "--decode-tokens", load.tokens, "--depth", DEPTH, "--sequences", load.clients]
    if not engine_speed:
        engine_speed = json_of(treadle, "bench", *common, *work, "--repeat", load.rounds, "--json")[
            "decode_tokens_per_s"
        ]
    common += ["--context", DEPTH + max(load.tokens, 128) + 1]
    asked = ["--raw", "--prompt", QUESTION, "--max-tokens", ANSWER_TOKENS, "--temperature", 0, "--ignore-eos"]
    expected = json_of(treadle, "run", *common, *asked, "--json")["text"]
    with serving([treadle, "serve", *common, "--max-sequences", load.clients, "--no-log"]) as port:
        is_alike = answers_alike(port, expected, load.clients - 1 if "--deterministic" in flags else 0)
        time_decoding(port, load, engine_speed)
        for seed in (2, 3):  # the second finds most of its programs captured
            time_traffic(port, load, seed)
    return is_alike


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--deterministic", action="store_true", help="then the answer is checked among other requests")
    parser.add_argument("--clients", type=int, default=Load.clients)
    parser.add_argument("--output-tokens", type=int, default=Load.tokens)
    parser.add_argument("--rounds", type=int, default=Load.rounds)
    arguments = parser.parse_args()
    if min(arguments.clients, arguments.output_tokens) < 2 or arguments.rounds < 1:
        parser.error("it needs at least two clients, two output tokens and one round")
    load = Load(arguments.clients, arguments.output_tokens, arguments.rounds)
    flags = ["--device", arguments.device, *(["--deterministic"] if arguments.deterministic else [])]
    return 0 if check_serving(arguments.treadle, arguments.model, load, flags) else 1


if __name__ == "__main__":
    sys.exit(main())
