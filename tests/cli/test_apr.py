"""Models in .apr. The reader and the writer here follow the format's description, and share nothing with Treadle's."""

import json
import shutil
import struct
import zlib
from pathlib import Path

from harness import CHAT, EXPECTED, FIXTURES, GREEDY, TreadleTest

F32, BF16, Q4_K, APR_Q4, APR_Q8 = 0, 30, 12, 128, 129
HEADER = "<4sBBHIQIQQ"
CONFIG = json.loads((CHAT / "config.json").read_text())
IDS = "1,50,60,70,80,90"


def padded(part: bytes) -> bytes:
    return part + bytes(-len(part) % 64)


def write_apr(path: Path, metadata: dict, tensors: dict) -> Path:
    text = json.dumps(metadata).encode()
    index = data = b""
    for name, (code, shape, values) in sorted(tensors.items()):
        index += struct.pack(f"<H{len(name)}sBB{len(shape)}Q", len(name), name.encode(), code, len(shape), *shape)
        index += struct.pack("<QQ", len(data), len(values))
        data += padded(values)
    start = 64 + len(padded(text))
    fields = struct.pack(HEADER, b"APR", 2, 0, 0x400, len(tensors), 64, len(text), start, start + len(padded(index)))
    body = padded(fields + struct.pack("<I", zlib.crc32(fields + bytes(20)))) + padded(text) + padded(index) + data
    path.write_bytes(body + struct.pack("<I", zlib.crc32(body)))
    return path


def read_apr(path: Path) -> tuple[dict, dict]:
    whole = path.read_bytes()
    *_, count, text_at, text_size, at, data_at = struct.unpack_from(HEADER, whole)
    assert whole[40:44] == struct.pack("<I", zlib.crc32(whole[:40] + whole[44:64]))
    assert whole[-4:] == struct.pack("<I", zlib.crc32(whole[:-4]))
    tensors = {}
    for _ in range(count):
        (length,) = struct.unpack_from("<H", whole, at)
        name, code, rank = struct.unpack_from(f"<{length}sBB", whole, at + 2)
        *shape, offset, size = struct.unpack_from(f"<{rank + 2}Q", whole, at + 4 + length)
        tensors[name.decode()] = (code, shape, whole[data_at + offset :][:size])
        at += 20 + length + 8 * rank
    assert list(tensors) == sorted(tensors)
    return json.loads(whole[text_at:][:text_size]), tensors


def read_safetensors(folder: Path) -> dict:
    whole = (folder / "model.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", whole)
    header = json.loads(whole[8 : 8 + length])
    header.pop("__metadata__", None)
    codes = {"F32": F32, "BF16": BF16}
    data = whole[8 + length :]
    return {name: (codes[at["dtype"]], at["shape"], data[slice(*at["data_offsets"])]) for name, at in header.items()}


def values_of(code: int, data: bytes) -> list[float]:
    wide = data if code == F32 else b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
    return list(struct.unpack(f"<{len(wide) // 4}f", wide))


def floats(values: list[float]) -> bytes:
    return struct.pack(f"<{len(values)}f", *values)


def as_q8(values: list[float]) -> tuple[bytes, list[float]]:
    """The bytes, and the values that they stand for."""
    (scale,) = struct.unpack("<f", floats([max(map(abs, values)) / 127]))
    codes = [round(value / scale) for value in values]
    return struct.pack(f"<f{len(codes)}b", scale, *codes), [scale * code for code in codes]


def as_q4(values: list[float]) -> tuple[bytes, list[float]]:
    data, decoded = b"", []
    for first in range(0, len(values), 32):
        block = values[first : first + 32]
        half = struct.pack("<e", max(map(abs, block)) / 7)
        (scale,) = struct.unpack("<e", half)
        codes = [round(value / scale) + 8 for value in block]
        data += half + bytes(low | high << 4 for low, high in zip(codes[::2], codes[1::2], strict=True))
        decoded += [scale * (code - 8) for code in codes]
    return data, decoded


def as_padded_q4_k(values: list[float]) -> tuple[bytes, list[float]]:
    """Each row of 64 begins a block of 256. Its two groups have the scales 2 and 3, and the minimums 15 and 22."""
    step = 2**-5
    data, decoded = b"", []
    for first in range(0, len(values), 64):
        groups = [(2, 15)] * 32 + [(3, 22)] * 32
        row = zip(values[first : first + 64], groups, strict=True)
        codes = [min(15, max(0, round((value / step + least) / scale))) for value, (scale, least) in row]
        data += struct.pack("<ee12B", step, step, 2, 3, 0, 0, 15, 22, *[0] * 6)
        data += bytes(low | high << 4 for low, high in zip(codes[:32], codes[32:], strict=True)) + bytes(96)
        decoded += [step * (scale * code - least) for code, (scale, least) in zip(codes, groups, strict=True)]
    return data, decoded


def foreign_metadata() -> dict:
    model = json.loads((CHAT / "tokenizer.json").read_text())["model"]
    keys = ["hidden_size", "intermediate_size", "max_position_embeddings", "rope_theta", "rms_norm_eps"]
    return {key: CONFIG[key] for key in keys} | {
        "architecture": "llama",
        "num_hidden_layers": CONFIG["num_hidden_layers"],
        "num_heads": CONFIG["num_attention_heads"],
        "n_kv_heads": CONFIG["num_key_value_heads"],
        "rope_type": 2,
        "chat_template": json.loads((CHAT / "tokenizer_config.json").read_text())["chat_template"],
        "tokenizer.vocabulary": sorted(model["vocab"], key=model["vocab"].get),
        "tokenizer.merges": [merge if isinstance(merge, str) else " ".join(merge) for merge in model["merges"]],
        "tokenizer.eos_token_id": CONFIG["eos_token_id"],
    }


class Apr(TreadleTest):
    def setUp(self) -> None:
        super().setUp()
        self.output = self.folder / "chat.apr"

    def answer(self, model: Path, *flags: object) -> list[int]:
        return self.json("run", model, "--prompt", EXPECTED["question"], "--max-tokens", 8, *flags)["tokens"]

    def divergence(self, model: Path, reference: Path) -> float:
        return self.json("eval", model, "--token-ids", IDS, "--reference", reference)["kl_divergence"]

    def test_a_written_file_follows_the_format_and_comes_back_as_it_was(self) -> None:
        self.assertEqual(self.json("convert", CHAT, self.output)["bytes"], self.output.stat().st_size)
        metadata, tensors = read_apr(self.output)
        self.assertEqual((metadata["architecture"], metadata["num_layers"], metadata["rope_type"]), ("llama", 2, 2))
        for name, (code, shape, data) in read_safetensors(CHAT).items():
            expected = (code, shape, data) if len(shape) > 1 else (F32, shape, floats(values_of(code, data)))
            self.assertEqual(tensors[name], expected, name)
        self.json("convert", self.output, self.folder / "back")
        self.assertEqual(read_safetensors(self.folder / "back"), read_safetensors(CHAT))
        for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json"]:
            self.assertEqual((self.folder / "back" / name).read_bytes(), (CHAT / name).read_bytes())

    def test_the_text_of_a_multimodal_model_keeps_the_last_bits_of_its_norms(self) -> None:
        model = Path(shutil.copytree(FIXTURES / "families/gemma3_multimodal", self.folder / "model"))
        norms = [data for name, (*_, data) in read_safetensors(model).items() if name.endswith("model.norm.weight")]
        tiny = struct.pack("<H", 0x3001) * (len(norms[0]) // 2)  # 5e-10 in bf16, which 1 + x loses
        (model / "model.safetensors").write_bytes((model / "model.safetensors").read_bytes().replace(norms[0], tiny))
        self.json("convert", model, self.output)
        self.json("convert", self.output, self.folder / "back")
        self.assertEqual(read_safetensors(self.folder / "back")["model.norm.weight"][2], tiny)

    def test_the_commands_take_one(self) -> None:
        self.json("convert", CHAT, self.output)
        self.assertEqual(self.answer(self.output, *GREEDY), EXPECTED["tokens"][:8])
        self.assertEqual(self.answer(self.output, "--seed", 3), self.answer(CHAT, "--seed", 3))
        self.assertEqual(self.json("inspect", self.output)["architecture"], "llama")
        chat = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()
        for name in "tokenize", "template":
            self.assertEqual(*(self.treadle(name, model, stdin=chat).stdout for model in (self.output, CHAT)))
        data = self.folder / "text.txt"
        data.write_text("Why is the sky blue? " * 40)
        for number, flags in enumerate([["--lora", 2], []]):
            runs = [[model, "--output", self.folder / f"{model.name}{number}", *flags] for model in (self.output, CHAT)]
            self.assertEqual(*(self.json("train", *run, "--data", data, "--steps", 2)["losses"] for run in runs))
        encoder = FIXTURES / "encoders/xlm"
        self.json("convert", encoder, self.output)
        self.assertEqual(
            *(self.json("embed", model, stdin=b"the fox\n")["embeddings"] for model in (self.output, encoder))
        )

    def test_its_own_keys_alone_describe_the_model(self) -> None:
        gguf = self.folder / "chat.gguf"
        self.json("convert", CHAT, gguf)
        for source in CHAT, gguf:
            self.json("convert", source, self.output)
            metadata, tensors = read_apr(self.output)
            del metadata["treadle"]
            self.assertEqual(self.answer(write_apr(self.output, metadata, tensors), *GREEDY), EXPECTED["tokens"][:8])

    def test_another_program_s_file_runs_and_converts(self) -> None:
        tensors = read_safetensors(CHAT) | {"__training__.step": (F32, [1], floats([3]))}
        write_apr(self.output, foreign_metadata(), tensors)
        self.json("convert", self.output, self.folder / "a.gguf")
        self.json("convert", self.output, self.folder / "a")
        for model in self.output, self.folder / "a.gguf", self.folder / "a":
            self.assertEqual(self.answer(model, *GREEDY), EXPECTED["tokens"][:8])
        tagged = foreign_metadata()
        tagged["tokenizer.vocabulary"] += ["<think>"]
        tokens = self.json("tokenize", write_apr(self.output, tagged, tensors), stdin=b"<think>")["tokens"]
        self.assertEqual(tokens, [len(tagged["tokenizer.vocabulary"]) - 1])
        write_apr(self.output, foreign_metadata() | {"rope_type": None}, tensors)
        self.assertIn(b"states no rope_type", self.treadle("eval", self.output, "--token-ids", IDS).stderr)
        for key, value in [("architecture", "whisper"), ("hidden_size", None), ("rope_type", 1)]:
            write_apr(self.output, foreign_metadata() | {key: value}, tensors)
            self.assert_refused(["eval", self.output, "--token-ids", IDS], "chat.apr", key)

    def test_its_own_formats_decode_to_the_values_that_they_stand_for(self) -> None:
        for code, encode in (APR_Q4, as_q4), (APR_Q8, as_q8), (Q4_K, as_padded_q4_k):
            stored, expected = {}, {}
            for name, (plain, shape, data) in read_safetensors(CHAT).items():
                encoded, values = encode(values_of(plain, data))
                stored[name], expected[name] = (code, shape, encoded), (F32, shape, floats(values))
            write_apr(self.output, foreign_metadata(), stored)
            self.json("convert", self.output, self.folder / "f32", "--quantize", "f32", "--replace")
            self.assertEqual(read_safetensors(self.folder / "f32"), expected)
            self.assertLess(self.divergence(self.output, self.folder / "f32"), 1e-3)

    def test_blocks_keep_their_bits_or_need_a_format(self) -> None:
        first, second = self.folder / "first.gguf", self.folder / "second.gguf"
        self.json("convert", CHAT, first, "--quantize", "q8_0")
        self.assert_refused(["convert", first, self.output], "q8_0", "--quantize")
        self.assert_refused(["convert", CHAT, self.output, "--quantize", "q8_0"], "q4_k_m", ".gguf")
        result = self.treadle("convert", CHAT, self.output, "--quantize", "q4_k_m")
        self.assertIn(b"Using q4_0 for", result.stderr)
        self.assertIn(b"bits per weight", result.stdout)
        _, tensors = read_apr(self.output)
        self.assertEqual(tensors["blk.0.ffn_up.weight"][0], APR_Q4)
        self.assertTrue(0 < self.divergence(self.output, CHAT) < 0.2)
        self.json("convert", self.output, second)
        self.json("convert", second, self.folder / "again.apr")
        self.assertEqual(read_apr(self.folder / "again.apr")[1], tensors)

    def test_damage_and_other_contents_are_refused(self) -> None:
        self.json("convert", CHAT, self.output)
        whole = self.output.read_bytes()
        for at, problem in (9, "header does not match"), (len(whole) - 999, "contents do not match"):
            self.output.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            for command in ["run", "--prompt", "Hi"], ["inspect"], ["tokenize"]:
                self.assert_refused([command[0], self.output, *command[1:]], problem)
        self.output.write_bytes(b"APRN" + whole[4:])
        self.assert_refused(["run", self.output, "--prompt", "Hi"], "APRN")
        self.assert_refused(["run", FIXTURES / "stored/churn_v1.apr", "--prompt", "Hi"], "predict")
        write_apr(self.output, {"treadle": {"version": 2}}, {})
        self.assert_refused(["run", self.output, "--prompt", "Hi"], "version", "newer")
