"""Conversations in the request shapes of Claude Code and Codex. Their texts are stand-ins."""

import os

from scripted import ScriptedServer, template_of
from serving import ServerTest

RULES = "".join(f"Rule {number}: read a file before you change it.\n" for number in range(60))
SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {"path": {"type": "string", "description": "Which file."}},
    "required": ["path"],
    "additionalProperties": False,
}
CALL = '<think>\nI should look.\n</think>\n\n<tool_call>\n{"name": "read", "arguments": {"path": "a.py"}}\n</tool_call>'
SCRIPTS = [CALL, CALL, "<think>\nThat is all.\n</think>\n\nDone.", CALL, "Done again."]
CACHED = {"cache_control": {"type": "ephemeral"}}

HERMES = template_of("hermes")
# As Qwen3's does, it drops the reasoning that came before the user's last message.
FORGETFUL = HERMES.replace(
    "if message.reasoning_content %}",
    "if message.reasoning_content and not messages[loop.index:] | selectattr('role', 'eq', 'user') | list %}",
)
# As Qwen3.5's and Mistral's do, it refuses much of what agents send.
STRICT = (
    """{%- for message in messages %}
  {%- if message.role == 'system' and not loop.first %}{{ raise_exception('The system must come first.') }}{% endif %}
  {%- if message.role == 'user' and not loop.first and loop.previtem.role == 'user' %}
    {{- raise_exception('Roles must alternate.') }}
  {%- endif %}
  {%- if message.role == 'tool' and message.tool_call_id | length != 9 %}{{ raise_exception('A bad id.') }}{% endif %}
{%- endfor %}"""
    + HERMES
)
# As Mistral Nemo's does, it shows the system message only when the user spoke last.
FICKLE = HERMES.replace(
    "in messages %}",
    "in messages if message != messages[0] or message.role != 'system' or messages[-1].role == 'user' %}",
)


def text(words, **more):
    return {"type": "text", "text": words, **more}


def claude_code(server):
    """Yields the tokens of each turn's prompt, and how many of them were cached."""
    messages = [
        {"role": "user", "content": [text("<system-reminder>Be safe.</system-reminder>"), text("Fix it.", **CACHED)]}
    ]
    for turn, script in enumerate(SCRIPTS):
        server.will_say(script + "<|im_end|>")
        billing = f"x-anthropic-billing-header: cc_version=2.1.{turn}; cc_entrypoint=cli; cch={os.urandom(3).hex()};"
        with server.anthropic.beta.messages.stream(
            model="claude-sonnet",
            max_tokens=32000,
            system=[text(billing), text("You are a coding agent.", **CACHED), text(RULES, **CACHED)],
            messages=messages,
            tools=[{"name": "read", "description": "Reads a file.", "input_schema": SCHEMA}],
            thinking={"type": "enabled", "budget_tokens": 31999},
            metadata={"user_id": "someone"},
            betas=["interleaved-thinking-2025-05-14"],
            extra_body={"context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}},
        ) as stream:
            answer = stream.get_final_message()
        yield answer.usage.input_tokens + answer.usage.cache_read_input_tokens, answer.usage.cache_read_input_tokens
        assert all(block.signature == "" for block in answer.content if block.type == "thinking")
        messages.append({"role": "assistant", "content": answer.content})
        if answer.stop_reason == "tool_use":
            result = {"type": "tool_result", "tool_use_id": answer.content[-1].id, "content": [text("print(1)")]}
            messages.append({"role": "user", "content": [{**result, **CACHED}]})
        else:
            messages += [{"role": "user", "content": "Now the next."}, {"role": "system", "content": "LATE RULE"}]


def codex(server):
    def say(role, words):
        return {"type": "message", "role": role, "content": [{"type": "input_text", "text": words}]}

    items = [say("developer", "You may write."), say("user", "<cwd>/project</cwd>"), say("user", "Fix it.")]
    for script in SCRIPTS:
        server.will_say(script + "<|im_end|>")
        body = {
            "model": "gpt-codex",
            "instructions": RULES,
            "input": items,
            "tools": [
                {"type": "function", "name": "read", "description": "Reads.", "strict": False, "parameters": SCHEMA},
                {"type": "custom", "name": "apply_patch", "format": {"type": "grammar", "syntax": "lark"}},
                {"type": "web_search", "external_web_access": False},
            ],
            "tool_choice": "auto",
            "parallel_tool_calls": False,
            "reasoning": {"effort": "medium", "summary": "auto"},
            "text": {"verbosity": "low"},
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": "session",
        }
        response = server.stream("/v1/responses", body)[-1]["response"]
        yield response["usage"]["input_tokens"], response["usage"]["input_tokens_details"]["cached_tokens"]
        items += [{**item, "id": None, "encrypted_content": None} for item in response["output"]]
        if call := response["output"][-1].get("call_id"):
            items.append({"type": "function_call_output", "call_id": call, "output": "print(1)"})
        else:
            items += [say("developer", "LATE RULE"), say("user", "Now the next.")]


class Agents(ServerTest):
    def test_each_turn_reuses_the_last_prompt_up_to_the_first_real_difference(self):
        self.assertNotIn(HERMES, [FORGETFUL, FICKLE])
        for name, template in {"plain": HERMES, "forgetful": FORGETFUL, "strict": STRICT, "fickle": FICKLE}.items():
            for agent in [claude_code, codex]:
                with self.subTest(template=name, agent=agent.__name__), ScriptedServer(template) as server:
                    previous, rewritten = [], 0
                    for tokens, cached in agent(server):
                        prompt = server.last_prompt()
                        ids = server.ok("/tokenize", {"content": prompt})["tokens"]
                        shared = len(os.path.commonprefix([previous, ids]))
                        self.assertEqual(len(ids), tokens)
                        self.assertGreaterEqual(cached, shared)
                        if name == "forgetful" and shared < len(previous):
                            rewritten += 1
                        else:
                            self.assertGreaterEqual(cached, 0.95 * len(previous))
                        previous = ids
                    self.assertEqual(rewritten, name == "forgetful")
                    self.assertNotIn("billing", prompt)
                    self.assertIn(RULES, prompt)
                    self.assertGreater(prompt.index("LATE RULE"), prompt.index("Done."))
