"""Teaches a model a format with a LoRA, and asks it with and without that."""

import json
import tempfile
from pathlib import Path

import treadle

name = "HuggingFaceTB/SmolLM2-135M-Instruct"

with tempfile.TemporaryDirectory() as folder:
    chats, adapter = Path(folder, "chats.jsonl"), Path(folder, "tickets")
    with chats.open("w") as file:
        for thing in ["kettle", "ladder", "candle", "pillow", "hammer", "wallet"]:
            turns = [("user", f"My {thing} is broken."), ("assistant", f"TICKET: {thing}")]
            print(json.dumps({"messages": [{"role": role, "content": text} for role, text in turns]}), file=file)

    treadle.train(name, chats, adapter, lora=8, steps=12, batch_tokens=32, learning_rate=2e-3)
    model = treadle.Model(name, adapter=adapter, device="cpu")
    print("before:", model.chat("My violin is broken.", adapter="", max_tokens=8, temperature=0))
    print("after:", model.chat("My violin is broken.", max_tokens=8, temperature=0))
