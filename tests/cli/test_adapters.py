"""--adapter and convert. The expected values are PEFT's."""

import json
import math
import resource
from pathlib import Path

from harness import CHAT, EXPECTED, FIXTURES, GREEDY, TreadleTest

ADAPTERS = FIXTURES / "adapters"
PEFT = json.loads((ADAPTERS / "expected.json").read_text())
PIRATE = ("--adapter", ADAPTERS / "pirate")


class Adapters(TreadleTest):
    def answer(self, model: Path, *flags: object) -> list[int]:
        return self.json("run", model, "--prompt", EXPECTED["question"], "--max-tokens", 8, *GREEDY, *flags)["tokens"]

    def test_run_answers_as_peft_does_with_or_without_a_draft_model(self) -> None:
        self.assertEqual(self.answer(CHAT, *PIRATE), PEFT["pirate"]["tokens"])
        self.assertEqual(self.answer(CHAT, *PIRATE, "--draft", CHAT, "--draft-tokens", 3), PEFT["pirate"]["tokens"])

    def test_the_measuring_commands_take_one(self) -> None:
        compared = self.json("eval", CHAT, *PIRATE, "--token-ids", "1,50,60,70", "--reference", CHAT)
        self.assertGreater(compared["kl_divergence"], 0.01)
        short = ("--prompt-tokens", 4, "--decode-tokens", 2, "--repeat", 1)
        self.assertIn("layer/low_rank", str(self.json("profile", CHAT, *PIRATE, *short)["kernels"]))
        self.assert_refused(["run", CHAT, *PIRATE, *PIRATE], "more than one --adapter", status=2)
        self.assert_refused(["run", CHAT, "--prompt", "a", "--adapter", CHAT], "adapter_config.json")
        self.assert_refused(["run", ADAPTERS / "pirate", "--prompt", "a"], "--adapter")

    def test_an_encoder_takes_one(self) -> None:
        text, expected = PEFT["bert"]["text"].encode(), PEFT["bert"]["embedding"]
        for model in ["bert", "bert.gguf"]:
            result = self.json("embed", FIXTURES / "encoders" / model, "--adapter", ADAPTERS / "bert", stdin=text)
            self.assertLess(math.dist(result["embeddings"][0], expected), 2e-3)

    def test_a_merge_is_in_16_bits_reports_its_divergence_and_keeps_the_text_files(self) -> None:
        merged = self.folder / "new/merged"
        result = self.json("convert", CHAT, merged, *PIRATE)
        self.assertAlmostEqual(result["bits_per_weight"], 16, delta=0.1)
        self.assertTrue(0 < result["kl_divergence"] < 1e-3 * result["base_kl_divergence"], result)
        self.assertEqual(self.answer(merged), PEFT["pirate"]["tokens"])
        for name in ["tokenizer.json", "tokenizer_config.json", "generation_config.json"]:
            self.assertEqual((merged / name).read_bytes(), (CHAT / name).read_bytes())
        self.assertEqual(*(json.loads((folder / "config.json").read_text()) for folder in (merged, CHAT)))
        self.assert_refused(["convert", CHAT, merged], "already has model.safetensors", "--replace")
        coarser = self.json("convert", CHAT, merged, *PIRATE, "--quantize", "bf16", "--replace", "--threads", 1)
        self.assertGreater(coarser["kl_divergence"], result["kl_divergence"])

    def test_a_full_disk_leaves_the_older_folder_whole(self) -> None:
        output = self.folder / "copy"
        self.json("convert", CHAT, output)
        before = {file.name: file.read_bytes() for file in output.iterdir()}
        limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # noqa: E731
        self.assert_refused(["convert", CHAT, output, *PIRATE, "--replace"], "Cannot write", preexec_fn=limit)
        self.assertEqual({file.name: file.read_bytes() for file in output.iterdir()}, before)
        self.assertEqual(self.answer(output), EXPECTED["tokens"][:8])

    def test_convert_refuses_what_it_cannot_write(self) -> None:
        model = self.copy_of_chat()
        self.assert_refused(["convert", model, model], "own folder")
        self.assert_refused(["convert", model, self.folder / "a.safetensors"], ".apr", "folder")
        self.assert_refused(["convert", model, self.folder / "a.gguf", "--adapter-only"], "--adapter names")
        self.assert_refused(["convert", model, self.folder / "a", "--quantize", "q4_0"], "bf16", ".gguf")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["model"])
