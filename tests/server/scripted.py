"""A server whose model says what the test dictates: see scripted_server.cpp."""

import json
import os
import random
import shutil
import struct
import tempfile
from pathlib import Path

import anthropic
import ollama
import openai
from serving import CHAT, FIXTURES, Server

REPLIES = FIXTURES / "replies"
STOP_TOKENS = ["<|im_end|>", "<|eot_id|>", "</s>", "<turn|>", "<|call|>", "<|return|>"]


def write_model(folder, template):
    """The tiny chat model's shapes with random weights, and the tokenizer that has every format's markers."""
    markers = {
        token["content"]: token["id"] for token in json.loads((REPLIES / "tokenizer.json").read_text())["added_tokens"]
    }
    config = json.loads((CHAT / "config.json").read_text())
    vocabulary = max(markers.values()) + 1
    stored = (CHAT / "model.safetensors").read_bytes()
    tensors = json.loads(stored[8 : 8 + struct.unpack_from("<Q", stored)[0]])
    tensors.pop("__metadata__", None)
    header, data, numbers = {}, b"", random.Random(0)
    for name, tensor in tensors.items():
        shape = [vocabulary if size == config["vocab_size"] else size for size in tensor["shape"]]
        count = shape[0] * (shape[1] if len(shape) > 1 else 1)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [len(data), len(data) + 4 * count]}
        data += struct.pack(f"<{count}f", *(numbers.random() - 0.5 for _ in range(count)))
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    config |= {"vocab_size": vocabulary, "max_position_embeddings": 32768}
    config["eos_token_id"] = [markers[token] for token in STOP_TOKENS]
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(template)
    shutil.copy(REPLIES / "tokenizer.json", folder)


def template_of(name):
    return (REPLIES / f"{name}.jinja").read_text()


class ScriptedServer(Server):
    def __init__(self, template):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        write_model(self.folder, template)
        super().__init__(self.folder, self.folder, command=[os.environ["TREADLE_SCRIPTED_SERVER"]])
        options = {"api_key": "unused", "max_retries": 0, "_strict_response_validation": True}
        # Plain HTTP needs no certificates, and loading them is most of what making a client costs.
        self.openai = openai.OpenAI(
            base_url=self.url + "/v1", http_client=openai.DefaultHttpxClient(verify=False), **options
        )
        self.anthropic = anthropic.Anthropic(
            base_url=self.url, http_client=anthropic.DefaultHttpxClient(verify=False), **options
        )
        self.ollama = ollama.Client(self.url, verify=False)

    def __exit__(self, *details):
        with self.temporary, self.openai, self.anthropic, self.ollama:
            super().__exit__(*details)

    def will_say(self, script):
        (self.folder / "script").write_text(script)

    def last_prompt(self):
        return (self.folder / "prompt").read_text()
