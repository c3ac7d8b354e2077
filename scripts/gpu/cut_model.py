"""Cut a Llama-style checkpoint down to its first layers and tokens, so that trained weights travel in a few megabytes.

The result writes nonsense, but its activations have a trained model's outliers, which random weights lack.
"""

import argparse
import json
import re
import struct
from pathlib import Path

BY_TOKEN = ("model.embed_tokens.weight", "lm_head.weight")


def cut(source: Path, target: Path, layers: int, tokens: int) -> None:
    config = json.loads((source / "config.json").read_text())
    layers, tokens = min(layers, config["num_hidden_layers"]), min(tokens, config["vocab_size"])
    header = {}
    data = bytearray()
    with (source / "model.safetensors").open("rb") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        for name, entry in json.loads(file.read(header_bytes)).items():
            layer = re.match(r"model\.layers\.(\d+)\.", name)
            if name == "__metadata__" or (layer and int(layer[1]) >= layers):
                continue
            begin, end = entry["data_offsets"]
            size = end - begin
            if name in BY_TOKEN:
                size = size // entry["shape"][0] * tokens
                entry["shape"][0] = tokens
            header[name] = entry | {"data_offsets": [len(data), len(data) + size]}
            file.seek(8 + header_bytes + begin)
            data += file.read(size)

    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    target.mkdir(parents=True, exist_ok=True)
    (target / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
    (target / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers, "vocab_size": tokens}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path, help="a Hugging Face folder with one model.safetensors")
    parser.add_argument("target", type=Path)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--tokens", type=int, default=512)
    arguments = parser.parse_args()
    if min(arguments.layers, arguments.tokens) < 1:
        parser.error("--layers and --tokens must be positive")
    cut(arguments.source, arguments.target, arguments.layers, arguments.tokens)
