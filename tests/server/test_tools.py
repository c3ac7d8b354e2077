"""Tool calls and reasoning in every format and dialect, through the official clients, on a scripted model."""

import json
from typing import NamedTuple

from scripted import ScriptedServer, template_of, write_model
from serving import CHAT, ServerTest

CHAT_ROUTE = "/v1/chat/completions"
SCHEMA = {
    "type": "object",
    "properties": {"code": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["code", "days"],
}
NO_ARGUMENTS = {"type": "object", "properties": {}}
FUNCTIONS = [{"name": "forecast", "parameters": SCHEMA}, {"name": "now", "parameters": NO_ARGUMENTS}]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
CALLS = [("forecast", {"code": "02134", "days": 3}), ("now", {})]
ASK = {"role": "user", "content": "Rain?"}
THOUGHT = "A <tool_call> would help."
ARGUMENTS = '{"code": "02134", "days": 3}'
HERMES_CALLS = (
    f'<tool_call>\n{{"name": "forecast", "arguments": {ARGUMENTS}}}\n</tool_call>\n'
    '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
)


class Format(NamedTuple):
    calling: str  # what the model writes for CALLS
    answering: str  # and for "No rain."
    calls: int = 2
    thought: str = THOUGHT


FORMATS = {
    "hermes": Format(f"<think>\n{THOUGHT}\n</think>\n\n{HERMES_CALLS}<|im_end|>", "No rain.<|im_end|>"),
    "qwen_xml": Format(
        f"{THOUGHT}\n</think>\n\n<tool_call>\n<function=forecast>\n<parameter=code>\n02134\n</parameter>\n"
        "<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>\n"
        "<tool_call>\n<function=now>\n</function>\n</tool_call><|im_end|>",
        "</think>\n\nNo rain.<|im_end|>",
    ),
    "llama3": Format(f'{{"name": "forecast", "parameters": {ARGUMENTS}}}<|eot_id|>', "No rain.<|eot_id|>", 1, ""),
    "mistral_list": Format(
        f'[TOOL_CALLS][{{"name": "forecast", "arguments": {ARGUMENTS}}}, {{"name": "now", "arguments": {{}}}}]</s>',
        "No rain.</s>",
        thought="",
    ),
    "mistral": Format(
        f"[THINK]{THOUGHT}[/THINK][TOOL_CALLS]forecast[ARGS]{ARGUMENTS}[TOOL_CALLS]now[ARGS]{{}}</s>", "No rain.</s>"
    ),
    "gemma4": Format(
        f'<|channel>thought\n{THOUGHT}\n<channel|><|tool_call>call:forecast{{code:<|"|>02134<|"|>,days:3}}<tool_call|>'
        "<|tool_call>call:now{}<tool_call|><turn|>",
        "No rain.<turn|>",
    ),
    "harmony": Format(
        f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|start|>assistant<|channel|>commentary to=functions.forecast "
        f"<|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        "<|channel|>final<|message|>No rain.<|return|>",
        1,
    ),
}


class Turn(NamedTuple):
    text: str
    thought: str
    calls: list
    ending: str


# Each of these asks once. It adds the answer to the history as its client returned it, with a result for each call.


def openai_chat(server, history, streams):
    ask = {"model": "m", "messages": history, "tools": TOOLS}
    if streams:
        with server.openai.chat.completions.stream(**ask) as stream:
            choice = stream.until_done().current_completion_snapshot.choices[0]
    else:
        choice = server.openai.chat.completions.create(**ask).choices[0]
    message, calls = choice.message, choice.message.tool_calls or []
    history.append(message.model_dump())
    history += [{"role": "tool", "tool_call_id": call.id, "content": "RESULT"} for call in calls]
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
    return Turn(message.content or "", getattr(message, "reasoning_content", ""), calls, choice.finish_reason)


def openai_responses(server, history, streams):
    tools = [{"type": "function", "strict": False, **function} for function in FUNCTIONS]
    ask = {"model": "m", "input": history, "tools": tools}
    if streams:
        events = list(server.openai.responses.create(**ask, stream=True))
        response = events[-1].response
        assert [event.item for event in events if event.type == "response.output_item.done"] == response.output
        for index, item in enumerate(response.output):
            deltas = [event.delta for event in events if event.type.endswith(".delta") and event.output_index == index]
            assert "".join(deltas) == (item.arguments if item.type == "function_call" else item.content[0].text)
    else:
        response = server.openai.responses.create(**ask)
    calls = [item for item in response.output if item.type == "function_call"]
    history += response.output
    history += [{"type": "function_call_output", "call_id": call.call_id, "output": "RESULT"} for call in calls]
    thought = "".join(item.content[0].text for item in response.output if item.type == "reasoning")
    return Turn(
        response.output_text, thought, [(call.name, json.loads(call.arguments)) for call in calls], response.status
    )


def anthropic_messages(server, history, streams):
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in FUNCTIONS]
    ask = {"model": "m", "messages": history, "tools": tools, "max_tokens": 2000, "thinking": {"type": "adaptive"}}
    if streams:
        with server.anthropic.messages.stream(**ask) as stream:
            message = stream.get_final_message()
    else:
        message = server.anthropic.messages.create(**ask)
    calls = [block for block in message.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "RESULT"} for call in calls]
    history += [{"role": "assistant", "content": message.content}, {"role": "user", "content": results}]
    text, thought = ["".join(getattr(block, key, "") for block in message.content) for key in ["text", "thinking"]]
    return Turn(text, thought, [(call.name, call.input) for call in calls], message.stop_reason)


def ollama_chat(server, history, streams):
    answer = server.ollama.chat("m", history, tools=TOOLS, stream=streams)
    parts = list(answer) if streams else [answer]
    text, thought = ["".join(part.message.get(key) or "" for part in parts) for key in ["content", "thinking"]]
    calls = [call for part in parts for call in part.message.tool_calls or []]
    history.append({"role": "assistant", "content": text, "thinking": thought, "tool_calls": calls})
    history += [{"role": "tool", "tool_name": call.function.name, "content": "RESULT"} for call in calls]
    return Turn(text, thought, [(call.function.name, call.function.arguments) for call in calls], parts[-1].done_reason)


# With how each ends a turn that calls, and one that answers.
DIALECTS = [
    (openai_chat, "tool_calls", "stop"),
    (openai_responses, "completed", "completed"),
    (anthropic_messages, "tool_use", "end_turn"),
    (ollama_chat, "stop", "stop"),
]


class RoundTrips(ServerTest):
    def check(self, server, spelling):
        for ask, called, answered in DIALECTS:
            for streams in [False, True]:
                with self.subTest(dialect=ask.__name__, streams=streams):
                    history = [ASK]
                    server.will_say(spelling.calling)
                    expected = Turn("", spelling.thought, CALLS[: spelling.calls], called)
                    self.assertEqual(ask(server, history, streams), expected)
                    first = server.last_prompt()
                    self.assertIn('"days"', first)
                    server.will_say(spelling.answering)
                    self.assertEqual(ask(server, history, streams), Turn("No rain.", "", [], answered))
                    yield first, server.last_prompt()

    def test_every_format(self):
        for name, spelling in FORMATS.items():
            with self.subTest(format=name), ScriptedServer(template_of(name)) as server:
                for first, second in self.check(server, spelling):
                    # The template got objects and not strings, so it spells the calls as the model did.
                    written = spelling.calling.partition("}}, {")[0] if name == "mistral_list" else spelling.calling
                    self.assertTrue(second.startswith(first + written), second)
                    self.assertEqual(second.count("RESULT"), spelling.calls)

    def test_a_template_without_tools_is_told_of_them(self):
        template = json.loads((CHAT / "tokenizer_config.json").read_text())["chat_template"]
        with ScriptedServer(template.replace("eos_token", "'<|im_end|>'")) as server:
            for _, second in self.check(server, Format(HERMES_CALLS + "<|im_end|>", "No rain.<|im_end|>", thought="")):
                self.assertIn('<tool_call>\n{"name": "forecast"', second)
                self.assertIn("user\n<tool_response>\nRESULT\n</tool_response>", second)


class Details(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(ScriptedServer(template_of("hermes")))

    def test_streamed_calls_have_indices_and_one_id_each_and_a_cut_one_ends_in_length(self):
        one_call = HERMES_CALLS.rpartition("\n<tool_call>")[0]
        self.server.will_say(f"Let me look.\n{one_call}\n{one_call}<|im_end|>")
        body = {"messages": [ASK], "tools": TOOLS}
        whole = self.server.ok(CHAT_ROUTE, body)["usage"]["completion_tokens"]
        for most, ending in [(whole, "tool_calls"), (whole - 9, "length")]:
            choices = [chunk["choices"][0] for chunk in self.server.stream(CHAT_ROUTE, {**body, "max_tokens": most})]
            self.assertEqual([choice["finish_reason"] for choice in choices], [None] * (len(choices) - 1) + [ending])
            self.assertEqual("".join(choice["delta"].get("content", "") for choice in choices), "Let me look.")
            deltas = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
            calls = [[delta for delta in deltas if delta["index"] == index] for index in range(2)]
            self.assertEqual(calls[0] + calls[1], deltas)
            self.assertEqual([[at for at, delta in enumerate(call) if "id" in delta] for call in calls], [[0], [0]])
            self.assertNotEqual(calls[0][0]["id"], calls[1][0]["id"])
            self.assertGreater(len(calls[0]), 3)
            first, second = ["".join(delta["function"]["arguments"] for delta in call) for call in calls]
            self.assertEqual(json.loads(first), CALLS[0][1])
            self.assertTrue(second and first.startswith(second))
            self.assertEqual(first == second, ending == "tool_calls")

    def test_only_the_answer_follows_a_schema(self):
        self.server.will_say(f"<think>\nNot JSON.\n</think>\n\n{ARGUMENTS}<|im_end|>")
        body = {"messages": [ASK], "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
        result = self.server.ok(CHAT_ROUTE, body)
        message = result["choices"][0]["message"]
        self.assertEqual((message["reasoning_content"], message["content"]), ("Not JSON.", ARGUMENTS))
        self.assertGreater(result["usage"]["completion_tokens_details"]["reasoning_tokens"], 2)
        self.server.will_say("<think>\nNot JSON.\n</think>\n\nNor this.<|im_end|>")
        self.assertEqual(self.server.request(CHAT_ROUTE, body).status, 500)  # the script breaks the constraint

    def test_thinking_is_switched_in_every_dialect(self):
        self.server.will_say("Yes.<|im_end|>")
        cases = [
            (CHAT_ROUTE, {}, True),
            (CHAT_ROUTE, {"reasoning_effort": "none"}, False),
            (CHAT_ROUTE, {"chat_template_kwargs": {"enable_thinking": False}}, False),
            ("/v1/responses", {"input": "a", "reasoning": {"effort": "none"}}, False),
            ("/v1/messages", {}, False),
            ("/v1/messages", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, True),
            ("/api/chat", {"think": False, "stream": False}, False),
            ("/api/chat", {"think": "high", "stream": False}, True),
        ]
        for route, more, thinks in cases:
            self.server.ok(route, {"messages": [ASK], **more})
            self.assertEqual("</think>" not in self.server.last_prompt(), thinks, more)

    def test_a_template_gets_effort_and_its_own_variables(self):
        with ScriptedServer("{{ reasoning_effort }},{{ mood }};" + template_of("hermes")) as server:
            server.will_say("<think>\n" + "long " * 200 + "</think>Yes.<|im_end|>")  # effort is then no cap
            server.ok(
                CHAT_ROUTE, {"messages": [ASK], "reasoning_effort": "minimal", "chat_template_kwargs": {"mood": 7}}
            )
            self.assertTrue(server.last_prompt().startswith("minimal,7;"))


class Enforcement(ServerTest):
    """Random weights and no script: only the constraints can make sense of these answers."""

    def serve_format(self, name):
        folder = self.shared_folder()
        write_model(folder, template_of(name))
        return self.serve(folder)

    def test_tool_choice(self):
        parameters = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
        parameters["additionalProperties"] = False
        functions = [{"name": name, "parameters": parameters} for name in ["lamp", "fan"]]
        tools = [{"type": "function", "function": function} for function in functions]
        ask = {"messages": [ASK], "tools": tools, "temperature": 1, "seed": 1, "n": 8, "max_tokens": 400}
        ask |= {"parallel_tool_calls": False, "thinking_token_budget": 4}
        for name in FORMATS:
            server = self.serve_format(name)
            for choice, names in [("required", {"lamp", "fan"}), (tools[1], {"fan"})]:
                for result in server.ok(CHAT_ROUTE, {**ask, "tool_choice": choice})["choices"]:
                    self.assertEqual(result["finish_reason"], "tool_calls", (name, result))
                    (call,) = result["message"]["tool_calls"]
                    self.assertIn(call["function"]["name"], names)
                    self.assertIn(json.loads(call["function"]["arguments"]), [{"on": True}, {"on": False}])
            for result in server.ok(CHAT_ROUTE, {**ask, "tool_choice": "none", "max_tokens": 100})["choices"]:
                self.assertNotIn("tool_calls", result["message"])
            body = {"messages": [ASK], "tools": [{"name": "fan", "input_schema": parameters}], "max_tokens": 400}
            message = server.ok("/v1/messages", {**body, "tool_choice": {"type": "tool", "name": "fan"}})
            self.assertEqual((message["stop_reason"], message["content"][-1]["name"]), ("tool_use", "fan"))

    def test_reasoning_is_capped(self):
        server = self.serve_format("qwen_xml")
        closer = server.ok("/tokenize", {"content": "</think>"})["tokens"][0]
        ask = {"messages": [ASK], "temperature": 0, "ignore_eos": True, "logit_bias": {closer: -100}, "max_tokens": 200}
        for more, cap in [({"thinking_token_budget": 20}, 20), ({"reasoning_effort": "minimal"}, 128), ({}, 200)]:
            usage = server.ok(CHAT_ROUTE, {**ask, **more})["usage"]
            self.assertAlmostEqual(usage["completion_tokens_details"]["reasoning_tokens"], cap, delta=4)
