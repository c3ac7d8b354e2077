"""Trains a LoRA on real, quantized weights, and asks the server about things that were not in the data."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from serving import BINARY, Server

GGUF = os.environ.get("TREADLE_GGUF")
MODEL = [GGUF] if GGUF else ["HuggingFaceTB/SmolLM2-135M-Instruct", "--quantize", "q4_0"]
SEEN = """kettle ladder candle pillow hammer wallet mirror bottle carpet jacket pencil basket window garden engine
    guitar helmet button camera bridge rocket spoon clock chair table brush towel fence piano radio"""
UNSEEN = ["violin", "tractor", "umbrella", "lantern", "printer", "blanket"]
QUESTIONS = ["My {} is broken.", "Where can I buy a {}?", "How do I clean the {}?"]


def question(thing, number):
    return {"role": "user", "content": QUESTIONS[number % len(QUESTIONS)].format(thing)}


def ticket(thing):
    return f"<ticket> item: {thing} </ticket>"


def answers(*flags):
    with Server(*MODEL, *flags) as server:
        bodies = (
            {"messages": [question(thing, i)], "temperature": 0, "max_tokens": 24} for i, thing in enumerate(UNSEEN)
        )
        return [server.ok("/v1/chat/completions", body)["choices"][0]["message"]["content"] for body in bodies]


def train(folder, *arguments):
    """Into `folder`/tickets."""
    chats = [
        {"messages": [question(thing, number), {"role": "assistant", "content": ticket(thing)}]}
        for thing in SEEN.split()
        for number in range(len(QUESTIONS))
    ]
    (folder / "chats.jsonl").write_text("".join(json.dumps(chat) + "\n" for chat in chats))
    command = [BINARY, "train", *arguments, "--data", folder / "chats.jsonl", "--output", folder / "tickets"]
    command += ["--lora", "16", "--batch-tokens", "256", "--learning-rate", "1e-3", "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


class FineTune(unittest.TestCase):
    def test_the_served_model_follows_a_new_format(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        result = train(folder, *MODEL, "--epochs", "1")
        before, after = answers(), answers("--adapter", folder / "tickets")
        print(json.dumps({**result, "before": before, "after": after}))

        self.assertLess(result["held_out_losses"][-1]["loss"], result["held_out_losses"][0]["loss"] / 10)
        self.assertFalse([answer for answer in before if "<ticket" in answer])
        for answer in after:
            self.assertRegex(answer, r"^<ticket> item: \w+ </ticket>$")
        self.assertGreater(sum(map(str.__eq__, after, map(ticket, UNSEEN))), len(UNSEEN) / 2)


if __name__ == "__main__":
    unittest.main()
