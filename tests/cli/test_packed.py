"""Checkpoints in AWQ, GPTQ, NF4 and FP8. Their own libraries packed and dequantized them: see fixtures/packed."""

import json
import math
import shutil
import struct
import zlib
from array import array
from pathlib import Path

from harness import CHAT, FIXTURES, GREEDY, TreadleTest

PACKED = FIXTURES / "packed"
NAMES = sorted(file.parent.name for file in PACKED.glob("*/case.json"))
DOWN = "model.layers.0.mlp.down_proj"
SMALL = ("--threads", 1, "--context", 64)


def read_tensors(folder):
    """Each tensor's dtype, shape and bytes."""
    data = (folder / "model.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: [own["dtype"], own["shape"], bytearray(data[start:][slice(*own["data_offsets"])])]
        for name, own in header.items()
    }


def write_tensors(folder, tensors):
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_logits(path):
    data = path.read_bytes()
    return array("f", data[10 + struct.unpack_from("<H", data, 8)[0] :])


def case_of(name):
    return json.loads((PACKED / name / "case.json").read_text())


def tolerance_of(name):
    """Integer weights round their input to 8 bits. Any quantized model has a cache in f16."""
    return 0.003 if name.startswith(("nf4", "fp8")) else 0.04


class PackedTest(TreadleTest):
    def copy(self, name, **settings):
        """With the chat model's tokenizer, and these members set in quantization_config."""
        model = self.folder / name
        shutil.copytree(PACKED / name, model, dirs_exist_ok=True)
        for file in CHAT.glob("tokenizer*"):
            shutil.copy(file, model)
        config = json.loads((model / "config.json").read_text())
        config["quantization_config"] |= settings
        (model / "config.json").write_text(json.dumps(config))
        return model

    def error(self, name, model, *flags):
        """Of the worst position's logits, relative to transformers'."""
        tokens = case_of(name)["tokens"]
        file = self.folder / "logits.npy"
        self.evaluation = self.treadle(
            "eval", model, "--token-ids", ",".join(map(str, tokens)), "--save-logits", file, *SMALL, *flags
        )
        own, expected = read_logits(file), read_logits(PACKED / name / "logits.npy")
        width = len(expected) // len(tokens)
        rows = [slice(at, at + width) for at in range(0, len(expected), width)]
        errors = [math.dist(own[row], expected[row]) / math.hypot(*expected[row]) for row in rows]
        return max(errors) if all(map(math.isfinite, errors)) else math.inf

    def assert_unloadable(self, model, *parts):
        self.assert_refused(["eval", model, "--token-ids", "1,2", *SMALL], *parts)


class Reading(PackedTest):
    def test_every_weight_is_the_librarys_bit_for_bit(self):
        self.assertGreater(len(NAMES), 10)
        for name in NAMES:
            with self.subTest(name):
                self.json("convert", PACKED / name, self.folder / name, "--quantize", "f32", "--threads", 1)
                tensors = read_tensors(self.folder / name)
                for weight, digest in case_of(name)["crc32"].items():
                    values = array("f", (value + 0 for value in array("f", tensors[weight][2])))
                    self.assertEqual(zlib.crc32(values), digest, weight)
                self.assertNotIn("quantization", (self.folder / name / "config.json").read_text())

    def test_logits_are_transformers_and_no_tensor_is_left_over(self):
        for name in NAMES:
            with self.subTest(name):
                self.assertLess(self.error(name, PACKED / name), tolerance_of(name))
                self.assertNotIn(b"unused", self.evaluation.stderr)
                self.assertEqual(b"Using f32" in self.evaluation.stderr, name in ("nf4", "fp8_tensor"))

    def test_the_convention_for_zeros_matters(self):
        self.assertGreater(self.error("gptq4_v2_order", self.copy("gptq4_v2_order", checkpoint_format="gptq")), 0.2)

    def test_settings_read_as_other_repositories_spell_them(self):
        old_awq = {"version": "GEMM", "bits": None, "w_bit": 4, "group_size": None, "q_group_size": 64}
        for name, settings in [
            ("awq", old_awq | {"modules_to_not_convert": ["k_proj"], "backend": "autoawq"}),
            ("gptq4_v2_order", {"checkpoint_format": None, "format": "gptq_v2", "sym": True}),
            ("gptq8", {"bits": 4, "group_size": 32, "dynamic": {"+:.*": {"bits": 8, "group_size": -1}}}),
        ]:
            with self.subTest(name):
                self.assertLess(self.error(name, self.copy(name, **settings)), tolerance_of(name))

    def test_gptq_needs_g_idx_only_for_activation_order(self):
        for name in "gptq4", "gptq4_old_order":
            model = self.copy(name)
            write_tensors(model, {key: own for key, own in read_tensors(model).items() if "g_idx" not in key})
        self.assertLess(self.error("gptq4", self.folder / "gptq4"), tolerance_of("gptq4"))
        self.assert_unloadable(self.folder / "gptq4_old_order", "has no tensor", ".g_idx")

    def test_quantizing_at_load_shrinks_only_what_it_can(self):
        self.assertLess(self.error("gptq4_old_order", PACKED / "gptq4_old_order", "--quantize", "q8_0"), 0.04)
        self.assertRegex(self.evaluation.stderr, rb"Keeping the format of 7 tensors .*q8_0 is no smaller")
        for name in "gptq8_zeros_order", "fp8_channel":
            error = self.error(name, PACKED / name, "--quantize", "q5_0")
            self.assertTrue(0.04 < error < 0.25, error)


class Refusals(PackedTest):
    def test_other_schemes_and_variants_are_named(self):
        def group(**weights):
            return {"config_groups": {"group_0": {"weights": weights}}}

        for name, settings, named in [
            ("awq", {"quant_method": "hqq"}, 'quant_method is "hqq"'),
            ("awq", {"quant_method": "fp8"}, "stores no weight that way"),
            ("awq", {"quant_method": "gptq"}, "qweight is i32"),
            ("awq", {"version": "gemv"}, 'version is "gemv"'),
            ("awq", {"bits": 8}, "bits is 8"),
            ("awq", {"group_size": 16}, "group_size is 16"),
            ("gptq4", {"bits": 3}, "bits is 3"),
            ("gptq4", {"checkpoint_format": "marlin"}, '"marlin"'),
            ("gptq4", {"is_marlin_format": True}, "is_marlin_format"),
            ("gptq4", {"rotation": "hadamard"}, '"hadamard"'),
            ("nf4", {"bnb_4bit_quant_type": None}, '"fp4"'),
            ("nf4", {"load_in_8bit": True}, "load_in_8bit"),
            ("fp8_blocks", {"fmt": "e5m2"}, '"e5m2"'),
            ("fp8_blocks", {"weight_block_size": [64, 64]}, "weight_scale_inv is f32"),
            ("fp8_blocks", {"weight_block_size": [1, 32]}, "weight_block_size"),
            ("fp8_blocks", {"weight_block_size": [0, 128]}, "two sizes"),
            ("fp8_channel", {"format": "int-quantized"}, '"int-quantized"'),
            ("fp8_channel", {"format": "pack-quantized"}, 'type is "float"'),
            ("pack4", group(num_bits=3), "num_bits is 3"),
            ("pack4", group(num_bits=4, strategy="tensor"), '"tensor"'),
            ("pack4", group(num_bits=4, group_size=16), "group_size is 16"),
            ("pack4", group(num_bits=4, group_size=32), "no such groups"),
            ("pack4", group(num_bits=8, group_size=64), "no such groups"),
            ("fp8_channel", group(type="int"), 'type is "int"'),
            ("fp8_channel", group(strategy="tensor_group"), '"tensor_group"'),
            ("fp8_channel", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
            ("fp8_channel", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ]:
            with self.subTest(named):
                self.assert_unloadable(self.copy(name, **settings), named)

    def test_packed_tensors_without_a_configuration_are_refused(self):
        model = self.copy("gptq4")
        config = json.loads((model / "config.json").read_text())
        del config["quantization_config"]
        (model / "config.json").write_text(json.dumps(config))
        self.assert_unloadable(model, "has no quantization_config", "quantize_config.json")

    def test_a_packed_embedding_is_refused(self):
        model = self.copy("gptq4")
        tensors = read_tensors(model)
        del tensors["model.embed_tokens.weight"]
        packed = {key.replace(DOWN, "model.embed_tokens"): own for key, own in tensors.items() if key.startswith(DOWN)}
        write_tensors(model, tensors | packed)
        self.assert_unloadable(model, "the embedding model.embed_tokens.weight", "only for linear layers")

    def test_damage_names_its_tensor(self):
        for name, ending, start, named in [
            ("awq", ".qzeros", None, "has no tensor"),
            ("awq", ".scales", struct.pack("<e", math.inf), "must be finite"),
            ("gptq4_old_order", ".g_idx", struct.pack("<i", 3), "names group 3"),
            ("gptq4_old_order", ".g_idx", struct.pack("<i", -1), "names group -1"),
            ("gptq4_old_order", ".g_idx", bytes(80), "no multiple of 32"),
            ("pack4_zeros", ".weight_zero_point", None, "has no tensor"),
            ("pack8_zeros_order", ".weight_g_idx", None, "has no tensor"),
            ("pack4", ".weight_shape", struct.pack("<q", 2**62), "no layer is"),
            ("pack4", ".weight_scale", b"\x80\x7f", "must be finite"),
            ("nf4_nested", ".weight.nested_absmax", None, "has no tensor"),
            ("nf4_nested", ".weight.quant_map", struct.pack("<f", -2), "NF4's levels"),
            ("nf4_nested", ".weight.quant_state.bitsandbytes__nf4", b"]", "quant_state"),
            ("fp8_blocks", ".weight", b"\xff", "holds nan"),
            ("fp8_blocks", ".weight_scale_inv", struct.pack("<f", math.nan), "must be finite"),
            ("fp8_blocks", ".weight_scale_inv", None, "has no tensor"),
        ]:
            with self.subTest(name=name, named=named):
                model = self.copy(name)
                tensors = read_tensors(model)
                if start is None:
                    del tensors[DOWN + ending]
                else:
                    tensors[DOWN + ending][2][: len(start)] = start
                write_tensors(model, tensors)
                self.assert_unloadable(model, DOWN, named)

    def test_a_tensor_of_another_shape_is_refused(self):
        for name in "awq", "gptq4_old_order", "nf4_nested", "fp8_blocks", "pack8_zeros_order":
            for key, (dtype, shape, values) in read_tensors(PACKED / name).items():
                if not key.startswith(DOWN) or key.endswith("bias"):
                    continue
                with self.subTest(key):
                    model = self.copy(name)
                    shorter = [dtype, [shape[0] - 1, *shape[1:]], values[: len(values) - len(values) // shape[0]]]
                    write_tensors(model, read_tensors(model) | {key: shorter})
                    self.assert_unloadable(model, DOWN)


class Commands(PackedTest):
    def test_inspect_lists_each_module_as_one_weight(self):
        for name, dtype in ("awq", "awq4"), ("gptq8", "gptq8"), ("nf4_nested", "nf4"), ("fp8_blocks", "fp8"):
            summary = self.json("inspect", PACKED / name)
            self.assertEqual(summary["parameters"], case_of(name)["parameters"])
            self.assertEqual(summary["bytes"], sum(len(own[2]) for own in read_tensors(PACKED / name).values()))
            self.assertEqual({own["name"]: own["dtype"] for own in summary["tensors"]}[DOWN + ".weight"], dtype)
        result = self.treadle("inspect", self.copy("awq", version="gemv"))
        self.assertIn(b"gemv", result.stderr)
        self.assertIn(b"qweight", result.stdout)

    def test_converting_needs_a_format_unless_nothing_changes(self):
        gguf = self.folder / "model.gguf"
        for name in "gptq4", "pack4":
            self.assertIn("q4_0", self.json("convert", self.copy(name), gguf)["weights"])
            self.assertLess(self.error(name, gguf), tolerance_of(name))
        for name in "awq", "gptq4_order_experts", "fp8_blocks":
            self.assert_refused(["convert", self.copy(name), gguf], "cannot hold", "--quantize")
            self.json("convert", self.folder / name, gguf, "--quantize", "f16")
            self.assertLess(self.error(name, gguf), 0.003)
            apr = self.folder / "model.apr"
            self.assert_refused(["convert", self.folder / name, apr], "cannot hold", "--quantize")
            self.json("convert", self.folder / name, apr, "--quantize", "f32")
            self.assertLess(self.error(name, apr), 0.003)

    def test_a_folder_without_a_format_is_a_copy(self):
        for name in "awq", "gptq4_order_experts", "nf4_nested", "fp8_tensor", "pack4_zeros":
            self.json("convert", PACKED / name, self.folder / name)
            self.assertEqual(read_tensors(self.folder / name), read_tensors(PACKED / name))
            self.assertLess(self.error(name, self.folder / name), tolerance_of(name))
        self.assert_refused(["convert", PACKED / "nf4", self.folder / "nf4"], "--quantize")  # whose bytes pose as bf16

    def test_calibrating_for_a_size_takes_them_too(self):
        text, gguf = self.folder / "text.txt", self.folder / "model.gguf"
        text.write_text("The quick brown fox jumps over the lazy dog. " * 20)
        self.json("convert", self.copy("awq"), gguf, "--calibration", text, "--target-size", 200_000, "--threads", 1)
        self.assertLess(gguf.stat().st_size, 200_000)
        self.assertLess(self.error("awq", gguf), 0.1)

    def test_run_answers_as_the_dequantized_model_does(self):
        model = self.copy("fp8_blocks")
        self.json("convert", model, self.folder / "plain", "--quantize", "f32")
        answers = [
            self.json("run", own, "--prompt", "Hi", "--max-tokens", 8, *GREEDY)
            for own in (model, model.parent / "plain")
        ]
        self.assertEqual(answers[0]["tokens"], answers[1]["tokens"])

    def test_a_lora_learns_as_on_the_dequantized_model(self):
        data = self.folder / "text.txt"
        data.write_text("ABRACADABRA,0123456789." * 8)  # whose tokens are in every fixture's vocabulary

        def losses(model: Path) -> list[float]:
            flags = ["--lora", 4, "--steps", 6, "--batch-tokens", 64, "--learning-rate", 0.01, *SMALL]
            return self.json("train", model, "--data", data, "--output", f"{model}-lora", *flags)["losses"]

        for name in "awq", "gptq4_v2_order", "gptq4_order_experts", "gptq8_zeros_order", "nf4_nested", "fp8_latent":
            with self.subTest(name):
                model, plain = self.copy(name), self.folder / f"{name}-plain"
                self.json("convert", model, plain, "--quantize", "f32")
                own, expected = losses(model), losses(plain)
                self.assertLess(own[-1], 0.9 * own[0])
                self.assertLess(math.dist(own, expected), 0.01 * math.hypot(*expected))
