"""Starts the binary that TREADLE_BINARY names on a free loopback port, and talks to it with the standard library."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

BINARY = os.environ["TREADLE_BINARY"]
FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
CHAT = FIXTURES / "models/chat"
EXPECTED = json.loads((CHAT / "expected.json").read_text())  # from transformers
QUESTION = [{"role": "user", "content": EXPECTED["question"]}]
PATIENCE_S = 60
GENERATING_ROUTES = ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"]

os.environ["no_proxy"] = os.environ["NO_PROXY"] = "*"  # a client must reach the server itself
os.environ.pop("TREADLE_API_KEY", None)


def wait_until(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"{what} did not happen")
        time.sleep(0.01)
    return result


def request_for(route, **more):
    """A short question in the dialect of any of GENERATING_ROUTES."""
    if route == "/v1/responses":
        return {"input": QUESTION, "max_output_tokens": 4, **more}
    if route == "/api/chat":
        return {"messages": QUESTION, "options": {"num_predict": 4}, "stream": False, **more}
    return {"messages": QUESTION, "max_tokens": 4, **more}


def endless(**more):
    """For /v1/completions. On `long_chat` it takes minutes."""
    return {"prompt": "Once", "max_tokens": 400_000, "ignore_eos": True, "seed": 1, **more}


def error_message(route, body):
    """The message of an error, which must have its dialect's shape."""
    if route.startswith("/api/"):
        assert list(body) == ["error"] and isinstance(body["error"], str), body
        return body["error"]
    if route.startswith("/v1/messages"):
        assert body["type"] == "error" and set(body["error"]) == {"type", "message"}, body
    else:
        assert set(body["error"]) == {"message", "type", "param", "code"}, body
    return body["error"]["message"]


def events_of(text):
    """The data of server-sent events."""
    lines = [line.removeprefix("data: ") for line in text.split("\n") if line.startswith("data: ")]
    return [json.loads(line) for line in lines if line != "[DONE]"]


def long_chat(folder, template=None):
    """The tiny chat model with a context of 500,000 tokens."""
    model = Path(shutil.copytree(CHAT, Path(folder) / "long-chat"))
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 500_000}))
    if template:
        settings = json.loads((model / "tokenizer_config.json").read_text())
        (model / "tokenizer_config.json").write_text(json.dumps({**settings, "chat_template": template}))
    return model


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.text = response.status, response.headers, response.read().decode()

    @property
    def json(self):
        return json.loads(self.text)


class Server:
    """A context manager. Leaving it checks that the server ends with status 0."""

    def __init__(self, *arguments, command=None, environment=None, patience_s=PATIENCE_S):
        threads = [] if "--threads" in arguments else ["--threads", "1"]
        command = command or [BINARY, "serve", "--port", "0", "--device", "cpu", *threads]
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)], stderr=self.log_file, env={**os.environ, **(environment or {})}
        )
        try:
            self.port = int(wait_until(self.announced_port, "The server's start", patience_s)[1])
        except BaseException:
            self.process.kill()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def announced_port(self):
        assert self.process.poll() is None, self.log()
        return re.search(r"Listening on http://127\.0\.0\.1:(\d+)\n", self.log())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            assert self.process.wait(PATIENCE_S) == 0, self.log()[-20_000:]
        finally:
            self.process.kill()
            self.log_file.close()

    def log(self):
        return Path(self.log_file.name).read_text()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)

    def begin(self, route, body=None, headers=None, method=None):
        """Sends a request, and returns its connection without reading."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method or ("GET" if body is None else "POST"), route, data, headers or {})
        return connection

    def request(self, route, body=None, headers=None, method=None):
        connection = self.begin(route, body, headers, method)
        try:
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def ok(self, route, body=None, headers=None):
        reply = self.request(route, body, headers)
        assert reply.status == 200, reply.text
        return reply.json

    def stream(self, route, body):
        reply = self.request(route, {**body, "stream": True})
        assert reply.status == 200, reply.text
        return events_of(reply.text)

    def metric(self, name, labels=""):
        """The sum of the series of this name whose labels hold `labels`."""
        series = re.findall(rf"^treadle_{name}(\{{.*\}})? (\S+)$", self.request("/metrics").text, re.MULTILINE)
        assert series or labels, name
        return sum(float(value) for found, value in series if labels in found)

    def wait_for(self, name, value):
        wait_until(lambda: self.metric(name) == value, f"{name} = {value}")

    def wait_until_idle(self):
        for name in ["sequences_waiting", "sequences_running", "kv_pages_used"]:
            self.wait_for(name, 0)


class ServerTest(unittest.TestCase):
    @classmethod
    def shared_folder(cls):
        return Path(cls.enterClassContext(tempfile.TemporaryDirectory()))

    def serve(self, *arguments, **options):
        return self.enterContext(Server(*arguments, **options))

    def hold(self, server, route, body):
        """A request that stays open until it is closed or the test ends."""
        connection = server.begin(route, body)
        self.addCleanup(connection.close)
        return connection

    def assert_refused(self, server, route, body, *parts, status=400, headers=None):
        reply = server.request(route, body, headers)
        self.assertEqual(reply.status, status, reply.text)
        for part in parts:
            self.assertIn(part, error_message(route, reply.json))
        return reply
