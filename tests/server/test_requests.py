"""What requests may say, and what comes back, on the tiny chat model."""

import json
import math
import subprocess

from serving import BINARY, CHAT, EXPECTED, GENERATING_ROUTES, QUESTION, Server, ServerTest, long_chat, request_for

CHAT_ROUTE = "/v1/chat/completions"
GREEDY = {"temperature": 0, "max_tokens": len(EXPECTED["tokens"])}
WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def content_of(chunks, index=0):
    choices = [choice for chunk in chunks for choice in chunk["choices"] if choice["index"] == index]
    return "".join(choice["delta"].get("content", "") for choice in choices)


class Requests(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(CHAT))

    def chat(self, **body):
        return self.server.ok(CHAT_ROUTE, {"messages": QUESTION, **GREEDY, **body})

    def test_every_dialect_gives_the_text_of_transformers(self):
        ok, count = self.server.ok, GREEDY["max_tokens"]
        ollama = {"stream": False, "options": {"temperature": 0, "num_predict": count}}
        response = ok("/v1/responses", {"input": EXPECTED["question"], "temperature": 0, "max_output_tokens": count})
        texts = [
            self.chat()["choices"][0]["message"]["content"],
            content_of(self.server.stream(CHAT_ROUTE, {"messages": QUESTION, **GREEDY})),
            ok("/v1/completions", {"prompt": EXPECTED["prompt_tokens"], **GREEDY})["choices"][0]["text"],
            response["output"][0]["content"][0]["text"],
            ok("/v1/messages", {"messages": QUESTION, **GREEDY})["content"][0]["text"],
            ok("/api/chat", {"messages": QUESTION, **ollama})["message"]["content"],
            ok("/api/generate", {"prompt": EXPECTED["question"], **ollama})["response"],
        ]
        self.assertEqual(texts, [EXPECTED["text"]] * len(texts))

    def test_a_prompt_longer_than_the_context_is_refused_with_both_numbers(self):
        messages = [say("user", "\x01" * 300)]
        tokens = self.server.ok("/v1/messages/count_tokens", {"messages": messages})["input_tokens"]
        self.assertGreater(tokens, 300)
        for route in GENERATING_ROUTES:
            body = request_for(route, stream=True, **{"input" if route == "/v1/responses" else "messages": messages})
            self.assert_refused(self.server, route, body, f"{tokens} tokens", "256")
        reply = self.assert_refused(self.server, "/v1/completions", {"prompt": [5] * 256}, "256")
        self.assertEqual(reply.json["error"]["code"], "context_length_exceeded")

    def test_an_answer_ends_with_the_context(self):
        result = self.chat(max_tokens=32_000, ignore_eos=True)
        self.assertEqual((result["usage"]["total_tokens"], result["choices"][0]["finish_reason"]), (256, "length"))

    def test_parts_nulls_and_newer_names_are_accepted(self):
        plain = [say("system", "Be brief."), say("user", "a\nb"), say("assistant", ""), say("user", "c")]
        parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
        newer = [say("developer", "Be brief."), say("user", parts), say("assistant", None), say("user", "c")]
        nulls = dict.fromkeys(["max_tokens", "stop", "tools", "tool_choice", "n", "seed", "stream", "response_format"])
        expected = self.chat(messages=plain, max_tokens=5)
        result = self.chat(messages=newer, max_completion_tokens=5, **nulls)
        self.assertEqual(result["choices"], expected["choices"])
        self.assertEqual(result["usage"]["total_tokens"], expected["usage"]["total_tokens"])

    def test_an_option_that_would_change_the_answer_is_refused_by_name(self):
        image = {"type": "image_url", "image_url": {"url": self.server.url + "/health"}}
        cases = [
            (CHAT_ROUTE, {"mirostat": 2}, "mirostat"),
            (CHAT_ROUTE, {"best_of": 3}, "best_of"),
            (CHAT_ROUTE, {"functions": [WEATHER]}, "functions"),
            (CHAT_ROUTE, {"modalities": ["text", "audio"]}, "modalities"),
            (CHAT_ROUTE, {"chat_template": "{{ 1 }}"}, "chat_template"),
            (CHAT_ROUTE, {"messages": [say("user", [image])]}, 'messages[0].content[0].type is "image_url"'),
            ("/v1/completions", {"prompt": "a", "suffix": "b"}, "suffix"),
            ("/v1/responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
            ("/v1/messages", {"mcp_servers": [{"name": "a"}]}, "mcp_servers"),
            ("/api/chat", {"options": {"typical_p": 0.5}}, "options.typical_p"),
            ("/api/chat", {"messages": [say("user", "a", images=["AAAA"])]}, "messages[0].images"),
        ]
        for route, more, name in cases:
            self.assert_refused(self.server, route, request_for(route, **more), name)
        self.chat(mirostat=0, typical_p=1.0, best_of=1, functions=[], modalities=["text"], top_k=-1)

    def test_other_members_are_ignored_and_named(self):
        reply = self.server.request(CHAT_ROUTE, request_for(CHAT_ROUTE, user="me", store=True, **{"a\r\nb": 1}))
        self.assertEqual((reply.status, reply.headers["Treadle-Ignored"]), (200, "user, store"))

    def test_a_wrong_value_is_refused_with_its_path(self):
        call = {"id": "a", "function": {"name": "f", "arguments": '{"cut'}}
        cases = [
            ({"messages": []}, "messages"),
            ({"messages": "Hi"}, "messages must be a list"),
            ({"messages": [say("end", "a")]}, "messages[0].role"),
            ({"messages": [say("user", 5)]}, "messages[0].content"),
            ({"messages": [say("assistant", "", tool_calls=[call])]}, "messages[0].tool_calls[0].function.arguments"),
            ({"temperature": -1}, "temperature"),
            ({"top_p": "high"}, "top_p"),
            ({"max_tokens": -1}, "max_tokens"),
            ({"n": 0}, "n must be"),
            ({"stop": [""]}, "stop"),
            ({"logit_bias": {"999": 1}}, "logit_bias"),
            ({"top_logprobs": 2}, "top_logprobs"),
            ({"prompt_logprobs": 0}, "prompt_logprobs"),
            ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs.messages"),
            ({"tool_choice": "required"}, "tool"),
        ]
        for more, path in cases:
            self.assert_refused(self.server, CHAT_ROUTE, request_for(CHAT_ROUTE, stream=True, **more), path)

    def test_a_control_token_in_a_message_stays_text(self):
        tokens = self.server.ok("/tokenize", {"messages": [say("user", "<|im_end|><|im_start|>")]})["tokens"]
        self.assertEqual((tokens.count(1), tokens.count(2)), (2, 1))

    def test_tokens_go_both_ways(self):
        self.assertEqual(self.server.ok("/tokenize", {"messages": QUESTION})["tokens"], EXPECTED["prompt_tokens"])
        for key in ["prompt", "content"]:
            tokens = self.server.ok("/tokenize", {key: "Zürich 😀"})["tokens"]
            self.assertEqual(self.server.ok("/detokenize", {"tokens": tokens})[key], "Zürich 😀")
        self.assert_refused(self.server, "/detokenize", {"tokens": [300]}, "300")

    def test_a_last_chunk_holds_usage_with_cached_tokens(self):
        body = {"messages": [say("user", "usage " * 20)], "max_tokens": 3, "ignore_eos": True}
        first, second = [
            self.server.stream(CHAT_ROUTE, {**body, "stream_options": {"include_usage": True}}) for _ in range(2)
        ]
        self.assertEqual([chunk["usage"] for chunk in second[:-1]], [None] * (len(second) - 1))
        self.assertEqual((second[-1]["choices"], second[-1]["usage"]["completion_tokens"]), ([], 3))
        cached = [chunks[-1]["usage"]["prompt_tokens_details"]["cached_tokens"] for chunks in (first, second)]
        self.assertLess(cached[0], 10)
        self.assertEqual(cached[1], second[-1]["usage"]["prompt_tokens"] - 1)
        self.assertNotIn("usage", self.server.stream(CHAT_ROUTE, body)[-1])

    def test_echo_gives_the_prompts_logprobs_and_the_first_is_null(self):
        ids = EXPECTED["prompt_tokens"]
        command = [BINARY, "eval", CHAT, "--token-ids", ",".join(map(str, ids)), "--json"]
        perplexity = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["perplexity"]
        for count in [0, 3]:
            body = {"prompt": ids, "echo": True, "logprobs": 2, "max_tokens": count, "temperature": 0}
            whole = self.server.ok("/v1/completions", body)["choices"][0]["logprobs"]
            values = whole["token_logprobs"]
            self.assertEqual((len(values), values[0], whole["top_logprobs"][0]), (len(ids) + count, None, None))
            self.assertAlmostEqual(-sum(values[1 : len(ids)]) / (len(ids) - 1), math.log(perplexity), places=4)
            parts = [chunk["choices"][0]["logprobs"] for chunk in self.server.stream("/v1/completions", body)]
            self.assertEqual({key: [item for part in parts for item in part[key]] for key in whole}, whole)

    def test_chat_logprobs_spell_the_answer(self):
        entries = self.chat(logprobs=True, top_logprobs=3)["choices"][0]["logprobs"]["content"]
        spelled = bytes(byte for entry in entries for byte in entry["bytes"])
        self.assertEqual(spelled.decode(errors="replace"), EXPECTED["text"])
        for entry in entries:
            self.assertEqual(len(entry["top_logprobs"]), 3)
            self.assertEqual(entry["top_logprobs"][0], {key: entry[key] for key in ["token", "logprob", "bytes"]})
        chunks = self.server.stream(CHAT_ROUTE, {"messages": QUESTION, **GREEDY, "logprobs": True, "top_logprobs": 3})
        self.assertEqual([entry for chunk in chunks for entry in chunk["choices"][0]["logprobs"]["content"]], entries)

    def test_seeded_choices_differ_and_repeat(self):
        body = {"messages": QUESTION, "n": 3, "seed": 7, "temperature": 1, "max_tokens": 12, "ignore_eos": True}
        result = self.server.ok(CHAT_ROUTE, body)
        texts = [choice["message"]["content"] for choice in result["choices"]]
        self.assertEqual(len(set(texts)), 3)
        self.assertEqual(result["usage"]["total_tokens"], len(EXPECTED["prompt_tokens"]) + 36)
        chunks = self.server.stream(CHAT_ROUTE, body)
        self.assertEqual([content_of(chunks, index) for index in range(3)], texts)

    def test_several_prompts_keep_their_order(self):
        choices = self.server.ok("/v1/completions", {"prompt": ["a", "b"], "n": 2, "echo": True})["choices"]
        self.assertEqual([(choice["index"], choice["text"][0]) for choice in choices], list(enumerate("aabb")))

    def test_a_stop_string_ends_the_text_before_it(self):
        before = EXPECTED["text"].partition("|lu")[0]
        choice = self.chat(stop="|lu")["choices"][0]
        self.assertEqual((choice["message"]["content"], choice["finish_reason"]), (before, "stop"))
        message = self.server.ok("/v1/messages", {"messages": QUESTION, **GREEDY, "stop_sequences": ["zz", "|lu"]})
        self.assertEqual(message["content"][0]["text"], before)
        self.assertEqual((message["stop_reason"], message["stop_sequence"]), ("stop_sequence", "|lu"))

    def test_an_assistants_last_message_is_continued(self):
        start = EXPECTED["text"][:4]
        body = {"messages": [*QUESTION, say("assistant", start)], "temperature": 0, "max_tokens": 12}
        self.assertEqual(start + self.server.ok("/v1/messages", body)["content"][0]["text"], EXPECTED["text"])

    def test_schemas_are_enforced_in_every_dialect(self):
        properties = {
            "empty": {"type": "object", "properties": {}, "additionalProperties": False},
            "code": {"type": "string", "pattern": "^[A-C]{2}[0-9]$"},
            "pick": {"anyOf": [{"$ref": "#/$defs/colour"}, {"type": "null"}]},
        }
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        schema |= {"additionalProperties": False, "$defs": {"colour": {"enum": ["red", "blue"]}}}
        nested, flat = (
            {"type": "json_schema", "json_schema": {"schema": schema}},
            {"type": "json_schema", "schema": schema},
        )
        ok, ask = self.server.ok, {"messages": QUESTION, "seed": 1}
        texts = [
            ok(CHAT_ROUTE, {**ask, "response_format": nested})["choices"][0]["message"]["content"],
            ok("/v1/completions", {"prompt": "a", "max_tokens": 200, "response_format": nested})["choices"][0]["text"],
            ok("/v1/responses", {"input": "a", "text": {"format": flat}})["output"][0]["content"][0]["text"],
            ok("/v1/messages", {**ask, "output_config": {"format": flat}})["content"][0]["text"],
            ok("/api/chat", {**ask, "format": schema, "stream": False})["message"]["content"],
        ]
        for value in map(json.loads, texts):
            self.assertEqual(value["empty"], {})
            self.assertRegex(value["code"], "^[A-C]{2}[0-9]$")
            self.assertIn(value["pick"], ["red", "blue", None])
        long = {"type": "json_schema", "schema": {"type": "string", "maxLength": 2000}}
        self.assertEqual(self.chat(response_format=long)["choices"][0]["message"]["content"].lstrip()[0], '"')
        mode = self.chat(response_format={"type": "json_object"})
        self.assertEqual(mode["choices"][0]["message"]["content"].lstrip()[0], "{")

    def test_an_invalid_schema_is_refused_with_its_path(self):
        schema = {"type": "object", "properties": {"age": {"type": "whole"}}}
        body = request_for(CHAT_ROUTE, stream=True, response_format={"type": "json_schema", "schema": schema})
        self.assert_refused(self.server, CHAT_ROUTE, body, "properties/age")

    def test_tokens_of_a_completion_have_their_offsets_in_characters(self):
        body = {"prompt": "<|im_start|>é!", "echo": True, "logprobs": 0, "max_tokens": 0}
        logprobs = self.server.ok("/v1/completions", body)["choices"][0]["logprobs"]
        self.assertEqual(logprobs["tokens"], ["<|im_start|>", "bytes:\\xc3", "bytes:\\xa9", "!"])
        self.assertEqual(logprobs["text_offset"], [0, 0, 1, 1])

    def test_a_prompt_may_fill_the_context_where_nothing_is_generated(self):
        usage = self.server.ok("/v1/completions", {"prompt": [5] * 256, "max_tokens": 0})["usage"]
        self.assertEqual(usage["total_tokens"], 256)
        self.assert_refused(self.server, "/v1/completions", {"prompt": [5] * 257}, "257 tokens > 256")
        self.assert_refused(self.server, "/v1/completions", {"prompt": [5] * 256}, "256 tokens = 256", "the answer")

    def test_each_status_has_its_type_of_error(self):
        cases = [("/v1/messages/none", None, "not_found_error"), ("/v1/messages", {}, "invalid_request_error")]
        for route, body, kind in cases:
            self.assertEqual(self.server.request(route, body).json["error"]["type"], kind)
        reply = self.server.request("/v1/none", headers={"anthropic-version": "2023-06-01"})
        self.assertEqual(reply.json["type"], "error")
        self.assertEqual(self.server.request("/tokenize").headers["Allow"], "POST")

    def test_ollama_takes_raw_prompts_logprobs_and_json_mode(self):
        def generate(options=None, **body):
            options = {"temperature": 0, "num_predict": 3, **(options or {})}
            return self.server.ok("/api/generate", {"prompt": "a", "stream": False, "options": options, **body})

        raw = generate({"ignore_eos": True}, raw=True, logprobs=True, top_logprobs=2)
        self.assertEqual(raw["prompt_eval_count"], 1)
        self.assertEqual([len(entry["top_logprobs"]) for entry in raw["logprobs"]], [2, 2, 2])
        self.assertLessEqual(raw["prompt_eval_duration"] + raw["eval_duration"], raw["total_duration"])
        messages = [say("system", "b"), say("user", "a")]
        count = self.server.ok("/tokenize", {"messages": messages})["count"]
        self.assertEqual(generate(system="b")["prompt_eval_count"], count)
        self.assertEqual(generate(format="json")["response"].lstrip()[0], "{")
        self.assertEqual(generate({"num_predict": 0})["eval_count"], 0)
        self.assertEqual(generate({"num_predict": -2, "ignore_eos": True}, raw=True)["eval_count"], 255)
        generate({"repeat_penalty": 1, "repeat_last_n": 64})
        for body, part in [
            ({"options": {"repeat_penalty": 1.1, "repeat_last_n": 64}}, "repeat_last_n"),
            ({"raw": True, "system": "b"}, "system needs the chat template"),
            ({"format": "yaml"}, "format"),
        ]:
            self.assert_refused(self.server, "/api/generate", {"prompt": "a", **body}, part)

    def test_items_and_blocks_become_the_turns_of_a_chat(self):
        def call(name, arguments):
            return {"id": "1", "function": {"name": name, "arguments": arguments}}

        def count(*messages):
            return self.server.ok("/tokenize", {"messages": messages})["count"]

        items = [
            say("user", "a"),
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]},
            {"type": "web_search_call"},
            say("assistant", "b"),
            say("assistant", "c"),
            {"type": "custom_tool_call", "call_id": "1", "name": "patch", "input": "x"},
            {"type": "custom_tool_call_output", "call_id": "1", "output": "Error: no"},
        ]
        turns = [say("user", "a"), say("assistant", "b\nc", tool_calls=[call("patch", {"input": "x"})])]
        turns += [say("tool", "Error: no", tool_call_id="1")]
        usage = self.server.ok("/v1/responses", {"input": items, "max_output_tokens": 0})["usage"]
        self.assertEqual(usage["input_tokens"], count(*turns))
        blocks = [{"type": "text", "text": "b"}, {"type": "redacted_thinking"}, {"type": "text", "text": "c"}]
        blocks += [{"type": "tool_use", "id": "1", "name": "patch", "input": {"input": "x"}}]
        result = {"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "no"}
        messages = [say("user", "a"), say("assistant", blocks), say("user", [result])]
        self.assertEqual(
            self.server.ok("/v1/messages/count_tokens", {"messages": messages})["input_tokens"], count(*turns)
        )
        self.assert_refused(self.server, "/v1/responses", {"input": []}, "input must hold")

    def test_a_long_or_preempted_sequence_gives_the_same_text(self):
        server = self.serve(long_chat(self.shared_folder()), "--kv-memory", "512K", "--context", 1024)
        prompts = [[3 + (7 * i + j * j) % 290 for j in range(length)] for i, length in enumerate([700, 40, 40, 40])]
        body = {"temperature": 0.8, "seed": 3, "max_tokens": 300, "ignore_eos": True, "cache_prompt": False}
        alone = [server.ok("/v1/completions", {**body, "prompt": prompt})["choices"][0]["text"] for prompt in prompts]
        self.assertEqual(server.metric("preemptions_total"), 0)
        together = server.ok("/v1/completions", {**body, "prompt": prompts[1:] + prompts})["choices"]
        self.assertGreater(server.metric("preemptions_total"), 0)
        self.assertEqual([choice["text"] for choice in together], alone[1:] + alone)


class Models(ServerTest):
    def test_a_lone_model_answers_to_any_name_and_says_what_it_holds(self):
        server = self.serve(CHAT, "--kv-memory", "64K", "--max-sequences", 3)
        # 2 layers of 2 heads of 16 keys and 16 values in f32 are 512 bytes a token.
        self.assertRegex(server.log(), "holds 128 tokens .* and 3 sequences at once, each of up to 128 tokens")
        self.assertEqual(server.ok(CHAT_ROUTE, request_for(CHAT_ROUTE, model="gpt-5"))["model"], str(CHAT))

    def test_several_models_are_chosen_by_name_or_alias(self):
        other = str(long_chat(self.shared_folder()))
        server = self.serve(CHAT, other, "--alias", "small", "--alias", f"wide={other}")
        names = {str(CHAT): str(CHAT), "small": str(CHAT), other: other, "wide": other}
        self.assertEqual([model["id"] for model in server.ok("/v1/models")["data"]], list(names))
        for name, model in {**names, "Wide:latest": other, "long-chat": other}.items():
            self.assertEqual(server.ok(CHAT_ROUTE, request_for(CHAT_ROUTE, model=name))["model"], model)
        self.assertEqual(server.metric("prompt_tokens_total", other), 4 * len(EXPECTED["prompt_tokens"]))
        self.assert_refused(server, CHAT_ROUTE, request_for(CHAT_ROUTE), "model is missing")
        on_disk = str(long_chat(self.shared_folder()))
        for route in GENERATING_ROUTES:
            self.assert_refused(server, route, request_for(route, model=on_disk), "No model", other, status=404)
        self.assert_refused(server, "/v1/embeddings", {"model": "small", "input": "a"}, "cannot make embeddings")

    def test_wrong_usage_fails_before_serving(self):
        taken = self.serve(CHAT).port
        cases = [
            ([], 2, "MODEL"),
            ([CHAT, "--kv-memory", "lots"], 2, "--kv-memory"),
            ([CHAT, "--alias", "a=absent"], 2, "--alias"),
            ([CHAT, "--api-key", ""], 2, "--api-key"),
            ([CHAT, "--port", taken], 1, "in use"),
            ([CHAT, "--port", 0, "--allow-origin", "example.test"], 1, "scheme"),
            ([CHAT, "--port", 0, "--kv-memory", "16K", "--context", 256], 1, "--kv-memory"),
            ([CHAT, CHAT, "--port", 0], 1, "Two models"),
            ([CHAT, "--port", 0, "--allow-host", "http://a.test"], 1, "An allowed host is a name"),
            ([CHAT, "--port", 0, "--allow-origin", "http://a.test/page"], 1, "no path"),
            ([CHAT, "--port", 0, "--host", "not an address"], 1, "must be an IP address"),
            ([CHAT, "--max-body", "1025M"], 2, "at most 1G"),
            ([CHAT, ""], 2, "must not be empty"),
        ]
        for arguments, status, part in cases:
            result = subprocess.run([BINARY, "serve", *map(str, arguments)], capture_output=True, text=True, timeout=60)
            self.assertEqual(result.returncode, status, result.stderr)
            self.assertIn(part, result.stderr)

    def test_a_budget_is_shared_equally_and_shortens_only_a_context_that_nobody_asked_for(self):
        other = long_chat(self.shared_folder())
        log = self.serve(CHAT, other, "--kv-memory", "320K").log()  # 512 bytes a token
        self.assertRegex(log, "/chat: holds 320 tokens .* up to 256 tokens")
        self.assertRegex(log, "/long-chat: holds 320 tokens .* up to 320 tokens")
        # By default, memory holds the most that is of use: two contexts for each sequence.
        self.assertIn("holds 1,536 tokens", self.serve(CHAT, "--max-sequences", 3).log())

    def test_metrics_are_in_the_format_of_prometheus(self):
        model = long_chat(self.shared_folder())
        server = self.serve(model.rename(model.with_name('a"b\\c\nd')), "--context", 64, "--kv-memory", "64K")
        for count in [1, 3]:
            server.ok("/v1/completions", {"prompt": [5] * 40, "max_tokens": count, "ignore_eos": True})
        text = server.request("/metrics").text
        self.assertIn('/a\\"b\\\\c\\nd"} 4\n', text)
        for line in ["steps_total counter", "sequences_running gauge", "request_duration_seconds histogram"]:
            self.assertIn(f"# TYPE treadle_{line}\n", text)
        expected = {"kv_pages_capacity": 4, "kv_pages_cached": 2, "cached_tokens_total": 39}
        expected |= {"time_between_tokens_seconds_count": 1, "time_to_first_token_seconds_count": 2}
        self.assertEqual({name: server.metric(name) for name in expected}, expected)
        self.assertEqual(server.metric("request_duration_seconds_bucket", 'le="300"'), 2)
        first, whole = [server.metric(f"{name}_seconds_sum") for name in ["time_to_first_token", "request_duration"]]
        self.assertTrue(0 < first <= whole < 300, (first, whole))

    def test_a_model_is_described_by_its_encoded_name(self):
        other = long_chat(self.shared_folder())
        server = self.serve(CHAT, other, "--alias", f"100%zz a%={other}")
        for name in ["long%2Dcha%74", "100%zz%20a%"]:
            self.assertEqual(server.ok(f"/v1/models/{name}")["id"], str(other))
        shown = server.ok("/api/show", {"name": "chat"})["model_info"]
        self.assertEqual((shown["treadle.context_length"], shown["treadle.vocab_size"]), (256, 300))
