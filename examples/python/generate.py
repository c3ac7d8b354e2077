"""Streams a model's answer."""

import treadle

model = treadle.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
for piece in model.chat("Why is the sky blue?", stream=True, max_tokens=40, temperature=0):
    print(piece.text, end="", flush=True)
print()
