"""Trains a LoRA, merges and quantizes it, and asks the real Ollama that TREADLE_OLLAMA names for the learned format."""

import json
import os
import socket
import subprocess
import tempfile
import unittest
import urllib.request
from pathlib import Path

import fine_tune
from serving import BINARY, PATIENCE_S, wait_until

OLLAMA = os.environ["TREADLE_OLLAMA"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class OllamaChain(unittest.TestCase):
    def start_ollama(self, home):
        """On a free loopback port, with nothing of the user's own Ollama."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.host = f"127.0.0.1:{listener.getsockname()[1]}"
        home.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": home, "OLLAMA_HOST": self.host, "OLLAMA_NO_CLOUD": "1"}
        log = home / "log"
        output = self.enterContext(log.open("w"))
        server = subprocess.Popen([OLLAMA, "serve"], env=self.environment, stdout=output, stderr=output)
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        wait_until(lambda: f"Listening on {self.host}" in log.read_text(), "Ollama's start")

    def answers(self, folder, *flags):
        convert = [BINARY, "convert", MODEL, folder / "model.gguf", "--quantize", "q4_k_m", "--ollama", *flags]
        subprocess.run(convert, check=True)
        create = [OLLAMA, "create", folder.name, "-f", folder / "Modelfile"]
        subprocess.run(create, env=self.environment, check=True, capture_output=True)
        options = {"num_predict": 24, "num_ctx": 256, "num_thread": 1}
        found = []
        for number, thing in enumerate(fine_tune.UNSEEN):
            messages = [fine_tune.question(thing, number)]
            body = json.dumps({"model": folder.name, "messages": messages, "stream": False, "options": options})
            with urllib.request.urlopen(f"http://{self.host}/api/chat", body.encode(), 5 * PATIENCE_S) as reply:
                found.append(json.load(reply)["message"]["content"])
        return found

    def test_ollama_follows_the_learned_format(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        fine_tune.train(folder, MODEL, "--quantize", "q8_0", "--steps", "8")
        self.start_ollama(folder / "home")
        before, after = self.answers(folder / "base"), self.answers(folder / "tuned", "--adapter", folder / "tickets")
        print(json.dumps({"before": before, "after": after}))

        self.assertFalse([answer for answer in before if "<ticket" in answer])
        for answer in after:
            self.assertRegex(answer, r"^<ticket> item: \w+ </ticket>$")
        right = sum(map(str.__eq__, after, map(fine_tune.ticket, fine_tune.UNSEEN)))
        self.assertGreater(right, len(after) / 2)


if __name__ == "__main__":
    unittest.main()
