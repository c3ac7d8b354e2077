"""`inspect`, `tokenize`, `template`, `eval` and `bench`."""

import array
import ast
import contextlib
import json
import math
import signal
import statistics
import struct
import time
from pathlib import Path

from harness import CHAT, EXPECTED, FIXTURES, PATIENCE_S, TreadleTest

PROMPT = f"<|im_start|>user\n{EXPECTED['question']}<|im_end|>\n<|im_start|>assistant\n"
VARIABLES = {"messages": [{"role": "user", "content": EXPECTED["question"]}], "add_generation_prompt": True}


def split_safetensors(path):
    data = path.read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    return json.loads(data[8:end]), data[end:]


def read_npy(path):
    data = path.read_bytes()
    end = 10 + struct.unpack_from("<H", data, 8)[0]
    rows, width = ast.literal_eval(data[10:end].decode())["shape"]
    values = array.array("f", data[end:])
    return [values[row * width : (row + 1) * width] for row in range(rows)]


def joined(ids):
    return ",".join(map(str, ids))


def is_writing_in(process, folder):
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it may have been closed meanwhile
            if link.readlink().parent == folder and link.stat().st_size > 0:
                return True
    return False


class Inspect(TreadleTest):
    def test_lists_the_tensors_of_the_file(self):
        header, _ = split_safetensors(CHAT / "model.safetensors")
        shapes = {name: entry["shape"] for name, entry in header.items() if name != "__metadata__"}
        result = self.json("inspect", CHAT)
        self.assertEqual(result["architecture"], "llama")
        self.assertEqual({tensor["name"]: tensor["shape"] for tensor in result["tensors"]}, shapes)
        self.assertEqual(result["parameters"], sum(map(math.prod, shapes.values())))
        self.assertRegex(self.treadle("inspect", CHAT).stdout, rb"lm_head.weight +bf16 +\[320, 64\]")

    def test_a_name_in_a_file_cannot_steer_the_terminal(self):
        file = self.copy_of_chat() / "model.safetensors"
        header, data = split_safetensors(file)
        header["a\x1b[2Jb\x9bc"] = header.pop("lm_head.weight")
        text = json.dumps(header).encode()
        file.write_bytes(struct.pack("<Q", len(text)) + text + data)
        self.assertIn("a\x1b[2Jb\x9bc".encode(), self.treadle("inspect", file).stdout)
        self.assertNotIn(b"\x1b", self.terminal("inspect", file).expect(rb"a\\u001b\[2Jb\\u009bc").string)


class Tokenize(TreadleTest):
    def test_prints_ids_on_one_line(self):
        line = " ".join(map(str, EXPECTED["prompt_tokens"])) + "\n"
        for model in [CHAT, FIXTURES / "models/gguf/chat-vocabulary.gguf"]:
            self.assertEqual(self.treadle("tokenize", model, stdin=PROMPT.encode()).stdout.decode(), line)

    def test_only_exact_keeps_a_mark_and_carriage_returns(self):
        saved = PROMPT.replace("\n", "\r\n").encode("utf-8-sig")
        self.assertEqual(self.json("tokenize", CHAT, stdin=saved)["tokens"], EXPECTED["prompt_tokens"])
        exact = self.json("tokenize", CHAT, "--exact", stdin=saved)["tokens"]
        self.assertEqual(len(exact), len(EXPECTED["prompt_tokens"]) + len(saved) - len(PROMPT))

    def test_a_carriage_return_is_text_where_there_is_no_mark(self):
        ids = [self.json("tokenize", CHAT, stdin=text)["tokens"] for text in (b"a\r\nb", b"a\nb")]
        self.assertEqual(len(ids[0]), len(ids[1]) + 1)

    def test_no_special_leaves_out_bos(self):
        bos = {"id": "<|endoftext|>", "ids": [0], "tokens": ["<|endoftext|>"]}
        single = [{"SpecialToken": {"id": bos["id"], "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
        processor = {"type": "TemplateProcessing", "single": single, "pair": [], "special_tokens": {bos["id"]: bos}}
        model = self.copy_of_chat("tokenizer.json", post_processor=processor)
        plain = self.json("tokenize", model, "--no-special", stdin=PROMPT.encode())["tokens"]
        self.assertEqual(plain, EXPECTED["prompt_tokens"])
        self.assertEqual(self.json("tokenize", model, stdin=PROMPT.encode())["tokens"], [0, *plain])

        (self.folder / "text").write_text(PROMPT)
        result = self.json("eval", model, "--text", self.folder / "text", "--context", 8)
        self.assertEqual(result["scored_tokens"], len(plain), "with BOS in each window, every token is predicted")


class Template(TreadleTest):
    def test_renders_a_models_template_with_no_added_newline(self):
        for encoding in ["utf-8", "utf-16"]:
            stdin = json.dumps(VARIABLES).encode(encoding)
            self.assertEqual(self.treadle("template", CHAT, stdin=stdin).stdout.decode(), PROMPT)
        self.assertEqual(self.json("template", CHAT, stdin=stdin), {"prompt": PROMPT})

    def test_renders_a_file_that_windows_saved(self):
        file = self.folder / "CHAT.JINJA"
        file.write_bytes("{{ a }}\r\n{{ b }}".encode("utf-8-sig"))
        self.assertEqual(self.treadle("template", file, stdin=b'{"a": 1, "b": "x"}').stdout, b"1\nx")

    def test_only_a_model_supplies_the_defaults_of_transformers(self):
        source = "{{ tools is none }} {{ documents is none }} {{ add_generation_prompt is false }}"
        model = self.copy_of_chat("tokenizer_config.json", chat_template=source)
        self.assertEqual(self.treadle("template", model, stdin=b"{}").stdout, b"True True True")
        file = self.folder / "alone.jinja"
        file.write_text(source + "{% for tool in tools %}!{% endfor %}")
        self.assertEqual(self.treadle("template", file, stdin=b"{}").stdout, b"False False False")

    def test_refuses_what_is_no_object(self):
        self.assert_refused(["template", CHAT], "standard input", "object", stdin=b"[]")
        self.assert_refused(["template", CHAT], "standard input", stdin=b'{"messages": ')


class Eval(TreadleTest):
    def test_perplexity_follows_from_the_saved_logits(self):
        ids = EXPECTED["prompt_tokens"] + EXPECTED["tokens"]
        result = self.json("eval", CHAT, "--token-ids", joined(ids), "--save-logits", self.folder / "logits.npy")
        rows = read_npy(self.folder / "logits.npy")
        self.assertEqual((len(rows), len(rows[0])), (len(ids), 320))
        surprises = [math.log(sum(map(math.exp, row))) - row[id] for row, id in zip(rows[:-1], ids[1:], strict=True)]
        self.assertAlmostEqual(result["perplexity"], math.exp(statistics.mean(surprises)), places=6)
        error = result["perplexity"] * statistics.stdev(surprises) / math.sqrt(len(surprises))
        self.assertAlmostEqual(result["perplexity_error"], error, places=5)

    def test_the_logits_of_a_single_token_can_be_saved(self):
        self.assertIsNone(self.json("eval", CHAT, "--token-ids", 5, "--save-logits", self.folder / "1")["perplexity"])
        self.treadle("eval", CHAT, "--token-ids", "5,6", "--save-logits", self.folder / "2")
        self.assertEqual(read_npy(self.folder / "1"), read_npy(self.folder / "2")[:1])

    def test_a_long_text_is_cut_and_the_output_says_so(self):
        (self.folder / "text").write_text(PROMPT)
        cut = ("eval", CHAT, "--text", self.folder / "text", "--context", 8)
        self.assertIn(b"20 tokens are cut into 3 windows", self.treadle(*cut).stderr)
        self.assertEqual(self.json(*cut)["scored_tokens"], 7 + 7 + 3)
        self.assertEqual(self.json(*cut, "--fixed-windows", "--score-from", 4)["scored_tokens"], 3 + 3)
        self.assert_refused(["eval", CHAT, "--token-ids", joined(range(9)), "--context", 8], "9", "8")
        self.assert_refused([*cut, "--save-logits", self.folder / "text"], "overwrite", status=2)

    def test_the_reference_is_not_quantized(self):
        def divergence(*flags):
            return self.json("eval", CHAT, "--token-ids", joined(range(50)), "--reference", CHAT, *flags)[
                "kl_divergence"
            ]

        self.assertEqual(divergence(), 0)
        self.assertLess(0, divergence("--quantize", "q8_0"))
        self.assertLess(divergence("--quantize", "q8_0"), divergence("--quantize", "q4_0"))
        self.assertLess(divergence("--quantize", "q8_0"), divergence("--quantize", "Q4_K_M"))
        self.assertLess(divergence("--quantize", "Q4_K_M"), divergence("--quantize", "q4_0"))

    def test_ctrl_c_leaves_no_file(self):
        output = self.folder / "output"
        output.mkdir()
        (self.folder / "text").write_text(PROMPT * 5000)
        flags = ("--text", self.folder / "text", "--context", 100_000, "--save-logits", output / "logits.npy")
        process = self.start("eval", self.endless_chat(), *flags)
        # The unfinished file has no name, so only the process's descriptors show it.
        while process.poll() is None and not is_writing_in(process, output):
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE_S), 1)
        self.assertIn(b"Interrupted", process.stderr.read())
        self.assertEqual(list(output.iterdir()), [])


class Bench(TreadleTest):
    def test_reports_the_medians_of_its_samples(self):
        lengths = ("--prompt-tokens", 16, "--decode-tokens", 4, "--depth", 40, "--sequences", 2)
        result = self.json("bench", CHAT, *lengths, "--repeat", 3)
        self.assertEqual(len(result["samples"]), 3)
        for key in ["prompt_tokens_per_s", "decode_tokens_per_s"]:
            self.assertEqual(result[key], statistics.median(sample[key] for sample in result["samples"]))
        self.assertGreater(result["load_ms"], 0)
        self.assertGreater(result["peak_memory_bytes"], (CHAT / "model.safetensors").stat().st_size)
        self.assertRegex(result["device"], "^cpu")

    def test_skips_a_part_and_needs_no_tokenizer(self):
        output = self.treadle("bench", FIXTURES / "models/gguf/qwen3.gguf", "--prompt-tokens", 0, "--decode-tokens", 4)
        self.assertRegex(output.stdout, rb"prompt +skipped\ndecode +[\d.]+ tokens/s")

    def test_refuses_lengths_past_the_context(self):
        self.assert_refused(["bench", FIXTURES / "models/gpt2"], "512", "64", "--prompt-tokens")
