"""Compares the error and the time of Treadle's quantizers with llama-quantize's, on a checkpoint's own matrices.

Both get the same f32 values and one thread, and the `gguf` package decodes what both write. Needs gguf, numpy,
safetensors and torch. PATTERN picks the tensors; GPT-2 stores its matrices transposed.

    quantizers.py build/bench/encode_matrix llama-quantize model.safetensors PATTERN [--transposed]
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType, GGUFReader, GGUFWriter, dequantize  # type: ignore[import-not-found]

FORMATS = ["q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k", "q2_k", "q3_k", "iq4_nl", "iq4_xs"]


def write_model(path: Path, tensors: dict[str, np.ndarray], layers: int, kv_heads: int = 4) -> None:
    """A Llama file with no more in it than llama-quantize asks for."""
    writer = GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(64)
    writer.add_embedding_length(256)
    writer.add_feed_forward_length(256)
    writer.add_head_count(4)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def by_peer(program: str, name: str, values: np.ndarray, folder: Path) -> tuple[np.ndarray, float]:
    """The values as llama-quantize leaves them, and its own count of milliseconds, which includes writing."""
    write_model(folder / "in.gguf", {"blk.0.ffn_up.weight": values}, 1)
    command = [program, "--pure", str(folder / "in.gguf"), str(folder / "out.gguf"), name, "1"]
    log = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    tensor = GGUFReader(folder / "out.gguf").tensors[0]
    assert tensor.tensor_type.name == name.upper()
    return dequantize(tensor.data, tensor.tensor_type), float(re.findall(r"quantize time = *([\d.]+)", log)[0])


def by_treadle(program: str, name: str, values: np.ndarray, folder: Path) -> tuple[np.ndarray, float]:
    values.tofile(folder / "in.f32")
    command = [program, name, str(folder / "in.f32"), str(folder / "out.blocks")]
    milliseconds = float(subprocess.run(command, check=True, capture_output=True).stdout)
    blocks = np.fromfile(folder / "out.blocks", np.uint8).reshape(len(values), -1)
    return dequantize(blocks, GGMLQuantizationType[name.upper()]), milliseconds


def relative_error(rounded: np.ndarray, values: np.ndarray) -> float:
    """The squared error over the squared values."""
    return float(np.square(rounded - values).sum(dtype=np.float64) / np.square(values).sum(dtype=np.float64))


def read_rows(path: str, pattern: str, transposed: bool) -> np.ndarray:
    """The chosen matrices as rows of 256, which keeps every block as it is."""
    from safetensors import safe_open  # type: ignore[import-not-found]

    with safe_open(path, "pt") as file:
        matrices = [file.get_tensor(key).float().numpy() for key in sorted(file.keys()) if re.search(pattern, key)]
    matrices = [matrix.T if transposed else matrix for matrix in matrices if matrix.ndim == 2]
    if not matrices or any(matrix.shape[1] % 256 for matrix in matrices):
        raise SystemExit("The pattern must pick matrices whose rows are a multiple of 256.")
    return np.concatenate([matrix.reshape(-1, 256) for matrix in matrices])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for argument in ["encode_matrix", "llama_quantize", "safetensors", "pattern"]:
        parser.add_argument(argument)
    parser.add_argument("--transposed", action="store_true")
    args = parser.parse_args()
    values = read_rows(args.safetensors, args.pattern, args.transposed)
    print(f"{values.size} weights. Format, squared error (Treadle, llama.cpp, ratio), ns a weight (Treadle, llama.cpp)")
    with tempfile.TemporaryDirectory() as folder:
        for name in FORMATS:
            ours, our_ms = by_treadle(args.encode_matrix, name, values, Path(folder))
            theirs, their_ms = by_peer(args.llama_quantize, name, values, Path(folder))
            errors = relative_error(ours, values), relative_error(theirs, values)
            times = (f"{ms * 1e6 / values.size:.1f}" for ms in (our_ms, their_ms))
            print(name, *(f"{error:.3e}" for error in errors), f"{errors[0] / errors[1]:.3f}", *times)


if __name__ == "__main__":
    main()
