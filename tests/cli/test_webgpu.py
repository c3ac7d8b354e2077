"""`--device webgpu`, on the first adapter. Without one, these fail."""

import json

from harness import CHAT, FIXTURES, GREEDY, TreadleTest

WEBGPU = ("--device", "webgpu")
ASK = ("run", CHAT, "--prompt", "Why is the sky blue?", "--max-tokens", 12, "--ignore-eos")
SHORT = ("--prompt-tokens", 12, "--decode-tokens", 3, "--repeat", 2)


class WebGpu(TreadleTest):
    def setUp(self):
        super().setUp()
        self.environment.pop("TREADLE_WEBGPU", None)

    def test_answers_as_the_cpu_does_with_and_without_optional_features(self):
        seeded = ("--temperature", 0.8, "--top-k", 40, "--top-p", 0.9, "--seed", 3)
        for setting, sampling in [("", GREEDY), ("baseline", seeded)]:
            self.environment["TREADLE_WEBGPU"] = setting
            result = self.json(*ASK, *sampling, *WEBGPU)
            self.assertRegex(result["device"], f"^webgpu:0 .*{setting}$")
            self.assertEqual(result["tokens"], self.json(*ASK, *sampling, "--device", "cpu")["tokens"])

    def test_obeys_a_schema(self):
        schema = self.folder / "schema.json"
        schema.write_text('{"enum": ["left", "right"]}')
        result = self.json("run", CHAT, "--prompt", "Which?", "--json-schema", schema, "--seed", 1, *WEBGPU)
        self.assertIn(result["text"].strip(), ['"left"', '"right"'])

    def test_traces_the_same_layers_as_the_cpu(self):
        ours, theirs = (self.json("trace", CHAT, "--token-ids", "7,8,9", "--device", on) for on in ["webgpu", "cpu"])
        for layer, expected in zip(ours["layers"], theirs["layers"], strict=True):
            self.assertAlmostEqual(layer["std"] / expected["std"], 1, places=4)

    def test_reads_quantized_checkpoints_as_the_cpu_does(self):
        for name in ["awq", "nf4", "fp8_blocks"]:
            trace = ("trace", FIXTURES / "packed" / name, "--token-ids", "7,8,9", "--repeat", 1, "--device")
            ours, theirs = (self.json(*trace, on)["layers"][-1] for on in ["webgpu", "cpu"])
            for figure in ["min", "max", "std"]:
                self.assertAlmostEqual(ours[figure] / theirs[figure], 1, delta=0.03, msg=name)

    def test_profiles_and_benchmarks(self):
        self.assertRegex(self.treadle("profile", CHAT, *SHORT, *WEBGPU).stdout.decode(), r"(?s)webgpu:0.*projection")
        result = self.json("bench", CHAT, *SHORT, "--quantize", "q8_0", *WEBGPU)
        self.assertGreater(min(result["prompt_tokens_per_s"], result["decode_tokens_per_s"]), 0)
        self.assertLess(result["peak_memory_bytes"], result["peak_host_memory_bytes"])

    def test_trains_a_lora_with_the_losses_of_the_cpu(self):
        def losses(device, *more):
            output = self.folder / f"{device}-{len(more)}"
            run = ["--data", FIXTURES / "train/chats.jsonl", "--output", output, "--lora", 4, "--learning-rate", 0.01]
            self.treadle("train", CHAT, *run, "--steps", 6, "--batch-tokens", 128, "--device", device, *more)
            lines = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
            return [line["loss"] for line in lines if "loss" in line]

        for more, tolerance in [((), 1e-3), (("--quantize", "q8_0"), 1e-2)]:
            expected = losses("cpu", *more)
            self.assertEqual(len(expected), 6)
            for loss, wanted in zip(losses("webgpu", *more), expected, strict=True):
                self.assertAlmostEqual(loss, wanted, delta=tolerance)

    def test_names_a_missing_library_and_runs_without_it(self):
        self.environment["TREADLE_WEBGPU_PREFIX"] = str(self.folder)
        self.assert_refused([*ASK, *WEBGPU], "wgpu-native 27 is missing", str(self.folder / "lib/libwgpu_native.so"))
        self.assertRegex(self.json(*ASK)["device"], "^cpu")

    def test_names_a_missing_adapter(self):
        self.environment["VK_ICD_FILENAMES"] = self.environment["VK_DRIVER_FILES"] = str(self.folder / "none.json")
        self.assertIn(b"Vulkan finds no adapter", self.treadle(*ASK, *WEBGPU, status=1).stderr)

    def test_refuses_an_unknown_setting_and_a_model_that_does_not_fit(self):
        self.assertRegex(self.treadle(*ASK, *WEBGPU, "--gpu-memory", "1M", status=1).stderr, b"webgpu.* 1.0 MiB")
        self.environment["TREADLE_WEBGPU"] = "fast"
        self.assert_refused([*ASK, *WEBGPU], "TREADLE_WEBGPU", "baseline")
