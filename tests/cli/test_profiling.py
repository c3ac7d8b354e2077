"""`trace` and `profile`."""

import array
import json
import statistics
import struct

from harness import CHAT, FIXTURES, TreadleTest

PROMPT = ("--prompt", "Why is the sky blue?")
SHORT = ("--prompt-tokens", 8, "--decode-tokens", 3, "--repeat", 2)
DOWN = "model.layers.1.mlp.down_proj.weight"


def tensor_bytes(data, name):
    """Where a tensor lies in the contents of a safetensors file."""
    end = 8 + struct.unpack_from("<Q", data)[0]
    first, last = json.loads(data[8:end])[name]["data_offsets"]
    return slice(end + first, end + last)


class Trace(TreadleTest):
    def chat_with(self, tensor, row, bf16):
        """The chat model with one row of a matrix filled with a value."""
        file = self.copy_of_chat() / "model.safetensors"
        data = bytearray(file.read_bytes())
        struct.pack_into("<64H", data, tensor_bytes(data, tensor).start + 2 * 64 * row, *[bf16] * 64)
        file.write_bytes(data)
        return file.parent

    def test_embed_has_the_statistics_of_the_rows_in_the_file(self):
        result = self.json("trace", CHAT, stdin=b"Why is the sky blue?")
        self.assertEqual([layer["name"] for layer in result["layers"]], ["embed", "layer 0", "layer 1", "lm_head"])
        self.assertIsNone(result["first_non_finite"])
        data = (CHAT / "model.safetensors").read_bytes()
        halves = array.array("H", data[tensor_bytes(data, "model.embed_tokens.weight")])
        table = array.array("f", array.array("I", (half << 16 for half in halves)).tobytes())
        values = [value for token in result["prompt_tokens"] for value in table[64 * token : 64 * (token + 1)]]
        expected = {"min": min, "max": max, "mean": statistics.fmean, "std": statistics.pstdev}
        for key, function in expected.items():
            self.assertAlmostEqual(result["layers"][0][key], function(values), places=12)

    def test_logits_that_are_not_finite_still_give_the_table(self):
        model = self.chat_with(DOWN, 5, 0x7FC0)
        text = self.treadle("trace", model, "--token-ids", "7,8,9").stdout.decode()
        self.assertRegex(text, r"\nlm_head +[\d.]+( +-){4} +320\n")
        self.assertTrue(text.endswith("The first non-finite value is nan in layer 1, at token 0 (id 7), index 5.\n"))
        result = self.json("trace", model, "--token-ids", "7,8,9")
        self.assertEqual(result["first_non_finite"], {"layer": "layer 1", "token": 0, "index": 5, "value": "nan"})
        self.assertEqual([layer["non_finite"] for layer in result["layers"]], [0, 0, 3, 320])

    def test_an_altered_layer_is_where_the_models_part(self):
        arguments = ["trace", self.chat_with(DOWN, 0, 0x4080), *PROMPT, "--reference", CHAT]
        self.assertIn(b"The models part ways in layer 1: ", self.treadle(*arguments).stdout)
        self.assertEqual(self.json(*arguments)["first_divergence"], "layer 1")
        self.assertIsNone(self.json(*arguments, "--threshold", 1000)["first_divergence"])

    def test_precision_flags_leave_the_reference_alone(self):
        arguments = ["trace", CHAT, *PROMPT, "--reference", CHAT, "--threshold", 0]
        self.assertIn(b"do not part ways", self.treadle(*arguments).stdout)
        self.assertEqual(self.json(*arguments, "--quantize", "q4_0")["first_divergence"], "layer 0")

    def test_a_prompt_may_take_several_steps(self):
        model = self.copy_of_chat(max_position_embeddings=600)
        events = self.folder / "events.json"
        ids = ",".join(["5"] * 600)
        self.json("trace", model, "--token-ids", ids, "--repeat", 1, "--trace=embed", "--trace-output", events)
        self.assertEqual([event["tokens"] for event in json.loads(events.read_text())], [512, 88] * 2)

    def test_refuses_a_reference_of_another_shape(self):
        reference = self.copy_of_chat(num_hidden_layers=1)
        file = reference / "model.safetensors"
        data = file.read_bytes()
        kept, header = b"", {}
        for name, entry in json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]]).items():
            if name != "__metadata__" and ".layers.1." not in name:
                values = data[tensor_bytes(data, name)]
                header[name] = {**entry, "data_offsets": [len(kept), len(kept) + len(values)]}
                kept += values
        text = json.dumps(header).encode()
        file.write_bytes(struct.pack("<Q", len(text)) + text + kept)
        self.assert_refused(["trace", CHAT, *PROMPT, "--reference", reference], "2 layers of width 64", "1 layer of")

    def test_refuses_a_reference_with_another_tokenizer(self):
        model = json.loads((CHAT / "tokenizer.json").read_text())["model"]
        model["vocab"]["X"], model["vocab"]["Z"] = model["vocab"]["Z"], model["vocab"]["X"]
        reference = self.copy_of_chat("tokenizer.json", model=model)
        self.assert_refused(["trace", CHAT, *PROMPT, "--reference", reference], '"X"', '"Z"', "one tokenizer")

    def test_refuses_what_it_cannot_trace(self):
        self.assert_refused(["trace", CHAT], "prompt is empty")
        self.assert_refused(["trace", FIXTURES / "models/llama", *PROMPT], "no tokenizer", "--token-ids")
        self.assert_refused(["trace", CHAT, *PROMPT, "--token-ids", "1"], "either", status=2)
        self.assert_refused(["trace", CHAT, *PROMPT, "--threshold", "1"], "needs --reference", status=2)


class Profile(TreadleTest):
    def test_json_and_both_files_describe_the_same_steps(self):
        model = self.copy_of_chat().rename(self.folder / "<b>&model")
        report, timeline = self.folder / "report.html", self.folder / "timeline.json"
        result = self.json("profile", model, *SHORT, "--sequences", 2, "--report", report, "--timeline", timeline)
        limits = result["limits"]
        self.assertEqual(limits["ops_per_s"], limits["ops_per_s_by_arithmetic"]["f32"])
        self.assertEqual([step["tokens"] for step in result["steps"].values()], [16, 2])
        for kernel in result["kernels"]:
            seconds = {
                "memory": kernel["bytes"] / limits["bytes_per_s"],
                "compute": kernel["ops"] / limits["ops_per_s_by_arithmetic"][kernel["arithmetic"]],
            }
            self.assertEqual(kernel["bound"], max(seconds, key=seconds.get))
            self.assertAlmostEqual(kernel["limit_ms"], 1000 * max(seconds.values()), places=12)
            if kernel["duration_ms"] > 0:
                self.assertAlmostEqual(kernel["fraction_of_limit"], kernel["limit_ms"] / kernel["duration_ms"])
        for phase, step in result["steps"].items():
            total = sum(kernel["duration_ms"] for kernel in result["kernels"] if kernel["phase"] == phase)
            self.assertAlmostEqual(total / result["step_ms"][phase], step["kernel_share"])

        slices = [event for event in json.loads(timeline.read_text())["traceEvents"] if event.get("cat") == "kernel"]
        self.assertEqual(len(slices), sum(kernel["calls"] for kernel in result["kernels"]))
        page = report.read_text()
        self.assertEqual(page.count("<svg"), 2)
        self.assertIn("&lt;b&gt;&amp;model", page)
        self.assertNotRegex(page, r"<b>|<script|src=|href=|url\(")
        for kernel in result["kernels"]:
            self.assertIn(f"<td>{kernel['name']}</td>", page)

    def test_the_table_ends_with_the_largest_loss(self):
        lines = self.treadle("profile", CHAT, *SHORT, "--prompt-tokens", 0).stdout.decode().splitlines()
        self.assertRegex(lines[3], r"^decode: 1 token in .* The kernels add up to [\d.]+% of that\.$")
        self.assertRegex(lines[-1], r"^The largest loss in decode is \w+/\w+ .* it loses [\d.]+ ms")

    def test_a_bad_output_fails_before_the_model_is_loaded(self):
        missing = self.folder / "missing/file"
        for flag in ["--report", "--timeline"]:
            self.assert_refused(["profile", self.folder / "absent.gguf", flag, missing], f"Cannot write {missing}")
        same = self.folder / "same"
        self.assert_refused(["profile", CHAT, "--report", same, "--timeline", same], "overwrite --timeline", status=2)
        weights = self.copy_of_chat() / "model.safetensors"
        self.assert_refused(["profile", weights, "--report", weights], "overwrite MODEL", status=2)

    def test_a_failure_keeps_an_earlier_report(self):
        report = self.folder / "report.html"
        report.write_text("earlier")
        self.assert_refused(["profile", self.folder / "absent.gguf", "--report", report], "absent.gguf")
        self.assertEqual({file.name: file.read_text() for file in self.folder.iterdir()}, {"report.html": "earlier"})
