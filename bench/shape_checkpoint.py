#!/usr/bin/env python3
"""Write a quantized Hugging Face folder with the shapes of a Llama of shape_model.py, and random weights.

As in published checkpoints, groups have 128 columns, and the embedding and the head are f16. It has no tokenizer,
which `treadle bench` does not need.

    shape_checkpoint.py 1b awq 1b-awq
"""

import argparse
import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from shape_blocks import random_blocks, rng
from shape_model import SHAPES, Shape

GROUP = 128
SETTINGS: dict[str, dict[str, object]] = {
    "awq": {"quant_method": "awq", "bits": 4, "group_size": GROUP, "version": "gemm", "zero_point": True},
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": True, "desc_act": False},
    "gptq-order": {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "sym": True, "desc_act": True},
    "nf4": {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
    "fp8": {"quant_method": "fp8", "weight_block_size": [GROUP, GROUP]},
}
NF4_LEVELS = [-1, -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.18477343, -0.0910500363, 0]
NF4_LEVELS += [0.0795802996, 0.160930201, 0.246112302, 0.337915242, 0.440709829, 0.562617004, 0.722956836, 1]
DTYPES = {"int32": "I32", "float16": "F16", "float32": "F32", "uint8": "U8", "int8": "F8_E4M3"}


def module(scheme: str, out: int, width: int) -> dict[str, np.ndarray]:
    groups, size = width // GROUP, width**-0.5
    if scheme == "fp8":
        codes = (random_blocks(out, width) & 0xF7).view(np.int8)  # which leaves no NaN
        return {"weight": codes, "weight_scale_inv": np.full((out // GROUP, groups), size / 64, np.float32)}
    if scheme == "nf4":
        state = json.dumps({"quant_type": "nf4", "blocksize": 64, "shape": [out, width]}).encode()
        return {
            "weight": random_blocks(out * width // 2, 1),
            "weight.absmax": np.full(out * width // 64, size, np.float32),
            "weight.quant_map": np.array(NF4_LEVELS, np.float32),
            "weight.quant_state.bitsandbytes__nf4": np.frombuffer(state, np.uint8),
        }
    words = random_blocks(width // 8, 4 * out).view(np.int32)
    scales = np.full((groups, out), size / 8, np.float16)
    if scheme == "awq":
        zeros = random_blocks(groups, out // 2).view(np.int32)
        return {"qweight": words.reshape(width, -1), "qzeros": zeros, "scales": scales}
    order = rng.permutation(width) if scheme == "gptq-order" else np.arange(width)
    zeros = np.full((groups, out // 8), 0x77777777, np.int32)
    return {"qweight": words, "qzeros": zeros, "scales": scales, "g_idx": (order // GROUP).astype(np.int32)}


def tensors(shape: Shape, scheme: str) -> Iterator[tuple[str, np.ndarray]]:
    hidden, keys = shape.hidden, shape.kv_heads * shape.head
    for name in ("model.embed_tokens", "lm_head"):
        yield f"{name}.weight", ((random_blocks(shape.vocab, 2 * hidden).view(np.uint16) & 0x83FF) | 0x2400).view("f2")
    yield "model.norm.weight", np.ones(hidden, np.float16)
    linears = {f"self_attn.{part}": (keys if part in "kv" else hidden, hidden) for part in "qkvo"}
    linears |= {"mlp.gate": (shape.ffn, hidden), "mlp.up": (shape.ffn, hidden), "mlp.down": (hidden, shape.ffn)}
    for layer in range(shape.layers):
        for norm in ("input", "post_attention"):
            yield f"model.layers.{layer}.{norm}_layernorm.weight", np.ones(hidden, np.float16)
        for name, (out, width) in linears.items():
            for ending, values in module(scheme, out, width).items():
                yield f"model.layers.{layer}.{name}_proj.{ending}", values


def write_safetensors(path: Path, named: dict[str, np.ndarray]) -> None:
    header, end = {}, 0
    for name, values in named.items():
        begin, end = end, end + values.nbytes
        header[name] = {"dtype": DTYPES[values.dtype.name], "shape": values.shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for values in named.values():
            file.write(values.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shape", choices=[name for name, shape in SHAPES.items() if shape.architecture == "llama"])
    parser.add_argument("scheme", choices=SETTINGS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    shape = SHAPES[arguments.shape]
    config = {
        "model_type": "llama",
        "vocab_size": shape.vocab,
        "hidden_size": shape.hidden,
        "intermediate_size": shape.ffn,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "max_position_embeddings": 8192,
        "quantization_config": SETTINGS[arguments.scheme],
    }
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (arguments.folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    write_safetensors(arguments.folder / "model.safetensors", dict(tensors(shape, arguments.scheme)))


if __name__ == "__main__":
    main()
