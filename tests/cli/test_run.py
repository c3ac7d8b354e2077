"""`run`, and tracing."""

import json

from harness import CHAT, EXPECTED, GREEDY, TreadleTest

ASK = ("run", CHAT, "--prompt", EXPECTED["question"], "--max-tokens", len(EXPECTED["tokens"]))
STEPS = {"load", "tokenize", "embed", "layer", "lm_head", "sample", "decode"}


class Run(TreadleTest):
    def test_greedy_answer_equals_that_of_transformers(self):
        result = self.json(*ASK, *GREEDY)
        for key in ["prompt_tokens", "tokens", "text"]:
            self.assertEqual(result[key], EXPECTED[key])
        self.assertEqual(result["finish_reason"], "length")
        self.assertRegex(result["device"], "^cpu")
        self.assertGreater(result["decode_tokens_per_s"], 0)

    def test_drafts_change_no_token_and_are_counted(self):
        drafts = {}
        for source in ["none", "lookup", CHAT]:
            result = self.json(*ASK, *GREEDY, "--draft", source, *([] if source == "none" else ["--draft-tokens", 3]))
            self.assertEqual(result["tokens"], EXPECTED["tokens"])
            drafts[source] = result["draft"]
        self.assertEqual(drafts["none"], {"proposed": 0, "accepted": 0})
        self.assertGreater(drafts["lookup"]["proposed"], 0)
        self.assertEqual(drafts[CHAT], {"proposed": 12, "accepted": 12})

    def test_a_draft_that_cannot_serve_is_refused(self):
        other = self.copy_of_chat()
        tokenizer = other / "tokenizer.json"
        tokenizer.write_text(tokenizer.read_text().replace("<|im_start|>", "<|begin|>"))
        self.assert_refused((*ASK, "--draft", other), "token 1 ", "<|begin|>", "<|im_start|>")
        self.assert_refused((*ASK, "--draft", "none", "--draft-tokens", 3), "--draft-tokens", status=2)
        self.assert_refused((*ASK, "--draft="), "--draft", status=2)

    def test_an_answer_of_one_token_shows_no_speed(self):
        self.assertIn(b"; answer: 1 token; ended", self.treadle(*ASK, *GREEDY, "--max-tokens", 1).stderr)

    def test_an_empty_value_after_an_equals_sign_leaves_the_next_flag_alone(self):
        wanted = self.json(*ASK, "--system", "")["prompt_tokens"]
        self.assertEqual(self.json(*ASK, "--system=")["prompt_tokens"], wanted)

    def test_a_pipe_gets_the_exact_text_and_a_terminal_no_controls(self):
        self.assertIn("\x13", EXPECTED["text"])
        piped = self.treadle(*ASK, *GREEDY)
        self.assertEqual(piped.stdout.decode(), EXPECTED["text"] + "\n")
        self.assertRegex(piped.stderr, rb"answer: 16 tokens, [\d.]+/s")
        shown = self.terminal(*ASK, *GREEDY).expect(rb"answer: 16").string
        self.assertIn(rb"\u0013h5T", shown)
        self.assertNotIn(b"\x13", shown)

    def test_the_prompt_on_standard_input_reads_as_it_was_meant(self):
        wanted = self.json("run", CHAT, "--prompt", "café\nsky", "--max-tokens", 1)["prompt_tokens"]
        for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
            result = self.json("run", CHAT, "--max-tokens", 1, stdin="café\r\nsky".encode(encoding))
            self.assertEqual(result["prompt_tokens"], wanted, encoding)
        self.assert_refused(["run", CHAT], "standard input", "UTF-8", stdin="café".encode("latin-1"))
        self.assert_refused(["run", CHAT], "empty")

    def test_a_prompt_may_look_like_a_flag_or_a_list(self):
        for prompt in ["--json", "--system=", "-1", "[a,b]", "{}", "list"]:
            result = self.json("run", CHAT, "--raw", "--prompt", prompt, "--max-tokens", 0)
            self.assertEqual(result["prompt_tokens"], self.json("tokenize", CHAT, stdin=prompt.encode())["tokens"])

    def test_a_system_message_comes_first(self):
        system = self.json("tokenize", CHAT, stdin=b"<|im_start|>system\nBe brief.<|im_end|>\n")["tokens"]
        self.assertEqual(self.json(*ASK, "--system", "Be brief.")["prompt_tokens"], system + EXPECTED["prompt_tokens"])

    def test_the_earliest_stop_string_ends_the_text(self):
        result = self.json(*ASK, *GREEDY, "--stop", "gh", "--stop", "|lu", "--stop", "never")
        self.assertEqual((result["text"], result["finish_reason"]), (EXPECTED["text"].split("|lu")[0], "stop"))

    def test_a_reported_seed_gives_the_answer_again(self):
        first = self.json(*ASK)
        self.assertEqual(self.json(*ASK, "--seed", first["seed"], "--threads", 1)["tokens"], first["tokens"])
        self.assertNotEqual(self.json(*ASK, "--seed", 1)["tokens"], self.json(*ASK, "--seed", 2)["tokens"])

    def test_each_filter_can_leave_only_the_best_token(self):
        for flag, value in [("--top-k", 1), ("--top-p", 0.001), ("--min-p", 1)]:
            self.assertEqual(self.json(*ASK, "--seed", 1, flag, value)["tokens"], EXPECTED["tokens"], flag)

    def test_each_penalty_ends_repetition(self):
        self.assertLess(len(set(EXPECTED["tokens"])), len(EXPECTED["tokens"]))
        for flag in ["--repetition-penalty", "--frequency-penalty", "--presence-penalty"]:
            tokens = self.json(*ASK, *GREEDY, flag, 100)["tokens"]
            self.assertEqual(len(set(tokens)), len(tokens), flag)

    def test_logit_bias_and_ignore_eos(self):
        favour_eos = ("--logit-bias", "2=100", "--logit-bias", "7=-100")
        result = self.json(*ASK, *favour_eos)
        self.assertEqual((result["tokens"], result["finish_reason"]), ([2], "stop"))
        self.assertEqual(self.json(*ASK, *favour_eos, "--ignore-eos")["tokens"], [2] * 16)

    def test_a_prompt_too_long_is_refused_with_both_numbers(self):
        self.assert_refused([*ASK, "--context", 12], str(len(EXPECTED["prompt_tokens"])), "12")

    def test_a_model_without_a_template_needs_raw(self):
        model = self.copy_of_chat("tokenizer_config.json", chat_template=None)
        self.assert_refused(["run", model, "--prompt", "Hi"], "--raw")
        self.assert_refused(["chat", model], "--raw")
        self.assertEqual(len(self.json("run", model, "--prompt", "Hi", "--raw", "--max-tokens", 1)["tokens"]), 1)

    def test_a_template_that_does_not_parse_fails_only_where_it_is_used(self):
        model = self.copy_of_chat("tokenizer_config.json", chat_template="\n{% if %}")
        self.assert_refused(
            ["run", model, "--prompt", "Hi"], f"treadle: {model}/tokenizer_config.json, line 2", "--raw"
        )
        self.assertEqual(len(self.json("run", model, "--prompt", "Hi", "--raw", "--max-tokens", 1)["tokens"]), 1)


class Tracing(TreadleTest):
    def trace(self, *flags):
        result = self.treadle(*ASK, *GREEDY, "--json", *flags, "--trace-output", self.folder / "trace.json")
        self.assertEqual(json.loads(result.stdout)["tokens"], EXPECTED["tokens"])
        return json.loads((self.folder / "trace.json").read_text()), result.stderr.decode()

    def test_every_step_is_traced(self):
        events, summary = self.trace("--trace", "--draft", "none")
        self.assertEqual({event["step"] for event in events}, STEPS)
        self.assertTrue(all(event["duration_ms"] >= 0 for event in events))
        self.assertEqual([event["layer"] for event in events if event["step"] == "layer"], [0, 1] * 16)
        self.assertRegex(summary, r"\nlayer +32 ")

    def test_drafts_are_traced(self):
        events, summary = self.trace("--trace=draft,accept", "--draft", CHAT, "--draft-tokens", 3)
        self.assertEqual([(event["step"], event["tokens"]) for event in events], [("draft", 3), ("accept", 3)] * 4)
        self.assertIn("drafted tokens: 12\naccepted tokens: 12", summary)

    def test_steps_can_be_chosen(self):
        events, summary = self.trace("--trace=load,sample", "--draft", "none")
        self.assertEqual([event["step"] for event in events], ["load"] + ["sample"] * 16)
        self.assertNotIn("lm_head", summary)
