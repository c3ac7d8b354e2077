"""`pull`, `list` and `rm`, against a hub on loopback that serves the tiny chat model."""

import hashlib
import json
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import CHAT, EXPECTED, GREEDY, PATIENCE_S, TreadleTest

NAME = "test/tiny"
COMMIT = "c" * 40
FILES = {path.name: path.read_bytes() for path in CHAT.iterdir()}
WEIGHTS = "model.safetensors"
HALF = len(FILES[WEIGHTS]) // 2


def listing():
    return [{"type": "file", "path": name, "size": len(data), "oid": git_hash(data)} for name, data in FILES.items()]


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        folder, _, name = self.path.partition("?")[0].rpartition("/")
        if folder == f"/api/models/{NAME}/revision":
            self.reply(json.dumps({"sha": COMMIT}).encode())
        elif folder == f"/api/models/{NAME}/tree":
            self.reply(json.dumps(listing()).encode())
        elif folder == f"/{NAME}/resolve/{COMMIT}":
            self.reply(FILES[name], stalls=name == WEIGHTS)
        else:
            self.send_error(404)

    def reply(self, data, stalls=False):
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(len(data) - first))
        if first:
            self.server.resumed_at = first
            self.send_header("Content-Range", f"bytes {first}-{len(data) - 1}/{len(data)}")
        self.end_headers()
        if stalls and not self.server.flowing.is_set():
            self.wfile.write(data[:HALF])
            self.server.flowing.wait(PATIENCE_S)
        else:
            self.wfile.write(data[first:])

    def log_message(self, *_):
        pass


class MockHub(TreadleTest):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        self.server.flowing = threading.Event()
        self.server.flowing.set()
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(self.server.shutdown)
        self.addCleanup(self.server.flowing.set)
        self.environment = {"HF_HOME": str(self.folder), "HF_ENDPOINT": f"http://127.0.0.1:{self.server.server_port}"}


class Hub(MockHub):
    def test_pull_list_run_and_rm(self):
        self.assertEqual(self.json("list"), [])
        pulled = self.treadle("pull", NAME)
        self.assertEqual((Path(pulled.stdout.decode().strip()) / WEIGHTS).read_bytes(), FILES[WEIGHTS])
        self.assertIn(b"100%", pulled.stderr)
        self.assertNotIn(b"\r", pulled.stderr)
        self.assertRegex(self.treadle("list").stdout, rb"\ntest/tiny +[\d.]+ KiB +complete\n")

        self.server.shutdown()
        self.server.socket.close()
        answer = self.json("run", NAME, "--prompt", EXPECTED["question"], *GREEDY, "--max-tokens", 4)
        self.assertEqual(answer["tokens"], EXPECTED["tokens"][:4])

        self.assertGreater(self.json("rm", NAME)["freed_bytes"], len(FILES[WEIGHTS]))
        self.assertEqual(self.json("list"), [])
        self.assert_refused(["rm", NAME], NAME)

    def test_a_model_that_the_hub_lacks(self):
        self.assert_refused(["pull", "test/absent"], "test/absent")

    def test_ctrl_c_keeps_what_was_downloaded(self):
        self.server.flowing.clear()
        process = self.start("pull", NAME)
        while process.poll() is None and HALF not in [part.stat().st_size for part in self.large_parts()]:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE_S), 1)

        self.server.flowing.set()
        self.assertTrue(self.json("pull", NAME)["complete"])
        self.assertEqual(self.server.resumed_at, HALF)

    def large_parts(self):
        return self.folder.glob(f"hub/*/blobs/{git_hash(FILES[WEIGHTS])}*")

    def test_a_terminal_gets_a_bar(self):
        self.server.flowing.clear()
        self.terminal("pull", NAME).expect(rb"\r\[#* *\] +\d+% of")
