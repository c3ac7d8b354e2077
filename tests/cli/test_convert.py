"""convert, to GGUF. The expected answers are those of transformers and PEFT."""

import json
import resource
import shutil
import struct
from pathlib import Path

from harness import CHAT, EXPECTED, FIXTURES, GREEDY, TreadleTest

PIRATE = FIXTURES / "adapters/pirate"
PEFT = json.loads((FIXTURES / "adapters/expected.json").read_text())


class Convert(TreadleTest):
    def setUp(self) -> None:
        super().setUp()
        self.output = self.folder / "out/chat.gguf"

    def answer(self, model: Path, *flags: object) -> list[int]:
        return self.json("run", model, "--prompt", EXPECTED["question"], "--max-tokens", 8, *flags)["tokens"]

    def test_a_folder_keeps_its_answers_template_and_sampling(self) -> None:
        result = self.json("convert", CHAT, self.output)
        self.assertEqual(result["bytes"], self.output.stat().st_size)
        self.assertAlmostEqual(result["bits_per_weight"], 16, delta=0.1)
        self.assertEqual(self.answer(self.output, *GREEDY), EXPECTED["tokens"][:8])
        self.assertEqual(self.answer(self.output, "--seed", 3), self.answer(CHAT, "--seed", 3))

    def test_a_round_trip_through_gguf_keeps_answers_and_needs_a_format_for_blocks(self) -> None:
        back = self.folder / "back"
        self.json("convert", CHAT, self.output)
        self.json("convert", self.output, back)
        self.assertEqual(self.answer(back, *GREEDY), EXPECTED["tokens"][:8])
        self.assertEqual(self.answer(back, "--seed", 3), self.answer(CHAT, "--seed", 3))
        self.assertEqual(json.loads((back / "generation_config.json").read_text())["eos_token_id"], [0, 2])
        self.json("convert", CHAT, self.output, "--quantize", "q8_0")
        self.assert_refused(["convert", self.output, back, "--replace"], "q8_0", "--quantize")
        self.assertEqual(
            self.json("convert", self.output, back, "--quantize", "f32", "--replace")["bits_per_weight"], 32
        )

    def test_a_stop_token_of_the_generation_config_alone_is_kept(self) -> None:
        model = self.copy_of_chat("generation_config.json", eos_token_id=[2, 0, EXPECTED["tokens"][2]])
        self.json("convert", model, self.output)
        self.assertLessEqual(len(self.answer(model, *GREEDY)), 3)
        self.assertEqual(self.answer(self.output, *GREEDY), self.answer(model, *GREEDY))

    def test_more_stop_tokens_than_gguf_has_keys_for_are_kept(self) -> None:
        stops = [0, 2, 10, 11, 12, 13]
        result = self.treadle("convert", self.copy_of_chat("generation_config.json", eos_token_id=stops), self.output)
        self.assertIn(b"Only Treadle will stop at the token 13", result.stderr)
        self.json("convert", self.output, self.folder / "back")
        self.assertEqual(json.loads((self.folder / "back/generation_config.json").read_text())["eos_token_id"], stops)

    def test_an_adapter_merges_from_either_source(self) -> None:
        self.json("convert", CHAT, self.output)
        for source in CHAT, self.output:
            result = self.json("convert", source, self.folder / "merged.gguf", "--adapter", PIRATE)
            self.assertLess(result["kl_divergence"], 1e-3 * result["base_kl_divergence"])
            self.assertEqual(self.answer(self.folder / "merged.gguf", *GREEDY), PEFT["pirate"]["tokens"])

    def test_a_gguf_adapter_runs_and_merges_and_fits_no_other_model(self) -> None:
        adapter = self.folder / "pirate.gguf"
        self.json("convert", CHAT, adapter, "--adapter", PIRATE, "--adapter-only")
        self.json("convert", CHAT, self.output, "--adapter", adapter)
        for model in [CHAT, "--adapter", adapter], [self.output]:
            self.assertEqual(self.answer(*model, *GREEDY), PEFT["pirate"]["tokens"])
        for row, problem in ("qwen2", "is for llama"), ("llama", "another model"):
            self.assert_refused(
                ["eval", FIXTURES / "families" / row, "--token-ids", "1,2", "--adapter", adapter], problem
            )
        self.assert_refused(["run", CHAT, "--prompt", "Hi", "--adapter", self.output], "is no adapter")
        self.assert_refused(["run", adapter, "--prompt", "Hi"], "--adapter")
        self.assert_refused(["convert", CHAT, adapter, "--adapter", adapter], "adapter's own file")

    def test_training_goes_on_from_a_gguf_adapter_as_from_its_folder(self) -> None:
        data, adapter = self.folder / "text.txt", self.folder / "adapter.gguf"
        data.write_text("ABRACADABRA,0123456789." * 8)  # whose tokens are in every fixture's vocabulary
        model = shutil.copytree(FIXTURES / "families/llama", self.folder / "model")
        for file in CHAT.glob("tokenizer*"):
            shutil.copy(file, model)
        start = FIXTURES / "adapters/llama"  # whose layers differ in rank and alpha
        self.json("convert", model, adapter, "--adapter", start, "--adapter-only")
        flags = ["--data", data, "--steps", 1, "--batch-tokens", 64, "--learning-rate", 1e-9, "--threads", 1]
        losses = [
            self.json("train", model, "--adapter", own, "--output", self.folder / name, *flags)["losses"][0]
            for own, name in [(start, "first"), (adapter, "saved"), (self.folder / "saved", "again")]
        ]
        for loss in losses[1:]:
            self.assertAlmostEqual(loss, losses[0], places=4)

    def test_a_full_disk_leaves_nothing_of_an_apr_file(self) -> None:
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
        self.assert_refused(["convert", CHAT, self.output.with_suffix(".apr")], "Cannot write", preexec_fn=limit)
        self.assertEqual(list(self.output.parent.iterdir()), [])

    def test_quantizing_names_each_fallback_and_the_true_bits(self) -> None:
        result = self.treadle("convert", CHAT, self.output, "--quantize", "q4_k_m", "--json")
        self.assertRegex(result.stderr.decode(), r"q4_k needs .* 256\. Using q5_0 for \d+ tensors .*blk\.\*\.attn_q")
        written = json.loads(result.stdout)
        bits = {"f32": 32, "q5_0": 5.5, "q8_0": 8.5}
        total = sum(bits[name] * count for name, count in written["weights"].items())
        self.assertAlmostEqual(written["bits_per_weight"], total / sum(written["weights"].values()))
        compared = self.json("eval", self.output, "--token-ids", "1,50,60,70", "--reference", CHAT)
        self.assertTrue(0 < compared["kl_divergence"] < 0.1, compared)

    def test_only_what_an_interrupted_run_left_is_replaced_unasked(self) -> None:
        folder = self.folder / "cut"
        self.treadle("convert", CHAT, folder)
        names = sorted(folder.iterdir())
        (folder / "config.json").unlink()
        self.assert_refused(["convert", CHAT, folder], "--replace")
        (folder / ".treadle-unfinished").touch()
        self.treadle("convert", CHAT, folder)
        self.assertEqual(sorted(folder.iterdir()), names)

    def test_an_ending_in_capitals_makes_no_folder(self) -> None:
        self.assert_refused(["convert", CHAT, self.folder / "MODEL.GGUF"], "End it in .gguf")
        self.assertFalse((self.folder / "MODEL.GGUF").exists())

    def test_the_model_itself_is_never_replaced(self) -> None:
        self.json("convert", CHAT, self.output)
        link = self.folder / "link.gguf"
        link.symlink_to(self.output)
        self.assert_refused(["convert", self.output, link, "--quantize", "q8_0"], "own file")
        self.assert_refused(["convert", self.output, self.output.parent / "new/.." / self.output.name], "own file")

    def test_no_file_of_the_model_or_the_adapter_is_replaced_through_a_link(self) -> None:
        model, links = self.copy_of_chat(), self.folder / "links"
        adapter = shutil.copytree(PIRATE, self.folder / "adapter")
        links.mkdir()
        for file in model.iterdir():
            (links / file.name).symlink_to(file)
        (self.folder / "a.gguf").symlink_to(model / "tokenizer.json")
        (self.folder / "a.apr").symlink_to(adapter / "adapter_model.safetensors")
        for source, output, problem in [
            (model, "links", "model's own file"),
            (links, "model", "model's own file"),
            (model, "model/new/..", "model's own folder"),
            (model, "a.gguf", "model's own file"),
            (model, "a.apr", "adapter's own file"),
        ]:
            self.assert_refused(["convert", source, self.folder / output, "--adapter", adapter, "--replace"], problem)
        self.assert_refused(["convert", CHAT, model / "new/.."], "already has")
        for _ in range(2):  # a file beside the model is none of its own
            self.json("convert", model, model / "model.gguf")

    def test_a_full_disk_or_a_weight_that_is_not_finite_leaves_the_older_file(self) -> None:
        self.json("convert", CHAT, self.output, "--quantize", "q8_0")
        before = self.output.read_bytes()
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
        self.assert_refused(["convert", CHAT, self.output], "Cannot write", preexec_fn=limit)
        weights = self.copy_of_chat() / "model.safetensors"
        data = bytearray(weights.read_bytes())
        (length,) = struct.unpack_from("<Q", data)
        start = 8 + length + json.loads(data[8 : 8 + length])["model.layers.1.mlp.up_proj.weight"]["data_offsets"][0]
        data[start + 14 : start + 16] = b"\xff\x7f"
        weights.write_bytes(data)
        for flags in [], ["--quantize", "q4_0"]:
            self.assert_refused(["convert", weights.parent, self.output, *flags], "blk.1.ffn_up", "nan at index 7")
        self.assertEqual({file.name: file.read_bytes() for file in self.output.parent.iterdir()}, {"chat.gguf": before})

    def test_ollama_gets_the_template_and_no_other_modelfile_is_replaced(self) -> None:
        for _ in range(2):
            self.json("convert", CHAT, self.output, "--ollama")
        text = (self.output.parent / "Modelfile").read_text()
        for part in [
            'FROM "./chat.gguf"\n',
            "<|im_start|>system\n{{ .System }}<|im_end|>\n<|im_start|>user\n",
            "{{ if $last }}<|im_end|>\n<|im_start|>assistant\n",
            'PARAMETER stop "<|im_end|>"\n',
            "PARAMETER temperature 0.7\n",
        ]:
            self.assertIn(part, text)
        self.assert_refused(["convert", CHAT, self.output.with_stem("other"), "--ollama"], "Modelfile", "Move it")
        self.assert_refused(["convert", CHAT, self.folder / "folder", "--ollama"], ".gguf")
