"""Many connections send mixed requests to a tiny model. A tenth are malformed, and a tenth are abandoned.

TREADLE_BINARY=build/treadle python3 tests/server/soak.py [--requests N] [--connections N] [--skip-memory]
"""

import argparse
import collections
import contextlib
import http.client
import itertools
import json
import random
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import CHAT, EXPECTED, GENERATING_ROUTES, PATIENCE_S, QUESTION, Reply, Server, error_message, request_for

CHAT_ROUTE = "/v1/chat/completions"
KNOWN = {"messages": QUESTION, "temperature": 0, "max_tokens": len(EXPECTED["tokens"])}
SCHEMA = {"type": "object", "properties": {"a": {"enum": [1, "b"]}}, "required": ["a"]}
WRONG_VALUES = [-1, 1e30, "", "x", True, [], [[]], [None], {}, {"type": 1}, 2**63]


def good_request(draw):
    words = " ".join(draw.choices(["the", "sky", "is", "blue", "é", "😀"], k=draw.randrange(1, 24)))
    messages = [{"role": "system", "content": f"Speaker {draw.randrange(8)}."}, {"role": "user", "content": words}]
    route = draw.choice(GENERATING_ROUTES)
    chat = request_for(route, stream=draw.random() < 0.5, **{"input" if "resp" in route else "messages": messages})
    ask = {"messages": messages, "max_tokens": draw.randrange(1, 24), "stream": draw.random() < 0.5}
    tools = [{"type": "function", "function": {"name": "f"}}]
    return draw.choice(
        [
            *[(route, chat)] * 4,
            (CHAT_ROUTE, KNOWN),
            (CHAT_ROUTE, {**ask, "n": 2, "logprobs": True, "top_logprobs": 2, "stop": ["e"], "priority": 5}),
            (CHAT_ROUTE, {**ask, "response_format": {"type": "json_schema", "schema": SCHEMA}}),
            (CHAT_ROUTE, {**ask, "messages": QUESTION, "tools": tools, "tool_choice": "required", "model": "any"}),
            ("/v1/completions", {"prompt": words, "echo": True, "logprobs": 1, "max_tokens": 2}),
            ("/tokenize", {"prompt": words}),
            (draw.choice(["/metrics", "/v1/models", "/"]), None),
        ]
    )


def places_in(value):
    """Every (container, key) inside a value."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def damaged(draw, body):
    """Its bytes, and whether they are sure to be refused."""
    data = json.dumps(body).encode()
    if draw.random() < 0.3:
        return draw.choice([data[: draw.randrange(len(data))], draw.randbytes(40), b"[" * 500]), True
    body = json.loads(data)
    container, key = draw.choice(list(places_in(body)))
    container[key] = draw.choice(WRONG_VALUES)
    is_sure = draw.random() < 0.5
    return json.dumps({**body, "model": 5} if is_sure else body).encode(), is_sure


def abandon(draw, connection):
    data = json.dumps({"prompt": "Once", "max_tokens": 200, "ignore_eos": True, "stream": True}).encode()
    moment = draw.choice(["body", "queue", "stream"])
    connection.request(
        "POST", "/v1/completions", data[: 9 if moment == "body" else None], {"Content-Length": len(data)}
    )
    if moment == "stream":
        with contextlib.closing(connection.getresponse()) as response:
            assert response.readline()
    time.sleep(draw.random() / 100)
    connection.close()
    return f"abandoned in the {moment}"


def run_one(number, connection):
    draw = random.Random(number)
    if number % 10 == 0:
        return abandon(draw, connection)
    route, body = good_request(draw)
    data, is_refused = (None if body is None else json.dumps(body).encode()), False
    if number % 10 == 1:
        route, body = (route, body) if body else (CHAT_ROUTE, KNOWN)
        data, is_refused = damaged(draw, body)
    connection.request("GET" if data is None else "POST", route, data)
    reply = Reply(connection.getresponse())
    assert reply.status in ([400] if is_refused else [200, 400] if number % 10 == 1 else [200]), (data, reply.text)
    if reply.status == 400:
        error_message(route, reply.json)
    elif body is KNOWN and number % 10 != 1:
        assert reply.json["choices"][0]["message"]["content"] == EXPECTED["text"], reply.text
    return f"{'malformed' if number % 10 == 1 else 'good'}, {reply.status}"


def resident_mib(server):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--connections", type=int, default=256)
    parser.add_argument("--skip-memory", action="store_true", help="for a short run, or a sanitizer's")
    arguments = parser.parse_args()
    numbers, memory = itertools.count(), []

    # The cache is small, so that sequences are preempted and prefixes evicted.
    with Server(CHAT, "--threads", 2, "--kv-memory", "2M", "--context", 256) as server:

        def client(_):
            outcomes = []
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", server.port, timeout=5 * PATIENCE_S)
            ) as connection:
                while (number := next(numbers)) < arguments.requests:
                    outcomes.append(run_one(number, connection))
                    if number % (arguments.requests // 100) == 0:
                        memory.append(resident_mib(server))
            return outcomes

        with ThreadPoolExecutor(arguments.connections) as pool:
            outcomes = collections.Counter(itertools.chain(*pool.map(client, range(arguments.connections))))
        server.wait_until_idle()
        server.wait_for("connections", 1)
        for outcome, count in sorted(outcomes.items()):
            print(f"{count:6} {outcome}")
        assert server.metric("requests_total", 'status="5') == 0
        quarters = [statistics.median(memory[at : at + 25]) for at in range(0, 100, 25)]
        print(f"{server.metric('preemptions_total'):.0f} preemptions; no 5xx; every page returned")
        print("resident MiB in each quarter:", *(f"{size:.1f}" for size in quarters))
        assert arguments.skip_memory or quarters[3] < 1.1 * quarters[1], "memory grows"


if __name__ == "__main__":
    main()
