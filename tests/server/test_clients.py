"""The official clients against a trained model. The first run downloads it to the user's cache."""

import json

import anthropic
import ollama
import openai
import pydantic
from serving import FIXTURES, Server, ServerTest

SMOLLM2 = json.loads((FIXTURES / "cli/smollm2.json").read_text())  # from transformers
NAME, TEXT = SMOLLM2["name"], SMOLLM2["text"]
MESSAGES = [{"role": "user", "content": SMOLLM2["question"]}]
PROMPT, OUTPUT = len(SMOLLM2["prompt_tokens"]), len(SMOLLM2["tokens"])
KEY = "test-key"
DOWNLOAD_S = 900
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}


class Verdict(pydantic.BaseModel):
    is_blue: bool


class Clients(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(NAME, "--api-key", KEY, patience_s=DOWNLOAD_S))
        # Strictly, the clients check each answer against their own types.
        options = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
        cls.openai = cls.enterClassContext(openai.OpenAI(base_url=cls.server.url + "/v1", **options))
        cls.anthropic = cls.enterClassContext(anthropic.Anthropic(base_url=cls.server.url, **options))
        cls.ollama = cls.enterClassContext(ollama.Client(cls.server.url, headers={"authorization": f"Bearer {KEY}"}))

    def test_openai_chat(self):
        ask = {"model": NAME, "messages": MESSAGES, "temperature": 0, "max_completion_tokens": OUTPUT}
        whole = self.openai.chat.completions.create(**ask, logprobs=True, top_logprobs=2)
        choice = whole.choices[0]
        self.assertEqual((choice.message.content, choice.finish_reason), (TEXT, "length"))
        self.assertEqual("".join(entry.token for entry in choice.logprobs.content), TEXT)
        self.assertEqual((whole.usage.prompt_tokens, whole.usage.completion_tokens), (PROMPT, OUTPUT))

        with self.openai.chat.completions.stream(
            **ask, stop=" because", stream_options={"include_usage": True}
        ) as stream:
            deltas = [event.delta for event in stream if event.type == "content.delta" and event.delta]
            final = stream.get_final_completion()
        self.assertEqual(deltas, ["The", " sky", " is", " blue"])
        self.assertEqual(final.usage.prompt_tokens_details.cached_tokens, PROMPT - 1)

    def test_openai_structured_output_and_tool_choice(self):
        ask = {"model": NAME, "messages": MESSAGES, "temperature": 0, "max_tokens": 60}
        parsed = self.openai.chat.completions.parse(**ask, response_format=Verdict)
        self.assertIsInstance(parsed.choices[0].message.parsed, Verdict)
        tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
        result = self.openai.chat.completions.create(
            **ask, tools=tools, tool_choice="required", parallel_tool_calls=False
        )
        (call,) = result.choices[0].message.tool_calls
        self.assertEqual((result.choices[0].finish_reason, call.function.name), ("tool_calls", "weather"))
        self.assertIn(json.loads(call.function.arguments)["city"], ["Paris", "Rome"])

    def test_openai_completions(self):
        ask = {"model": NAME, "prompt": SMOLLM2["prompt_tokens"], "temperature": 0, "max_tokens": OUTPUT}
        self.assertEqual(self.openai.completions.create(**ask).choices[0].text, TEXT)
        lenient = self.openai.copy(_extra_kwargs={"_strict_response_validation": False})  # its type wants an end early
        self.assertEqual("".join(part.choices[0].text for part in lenient.completions.create(**ask, stream=True)), TEXT)

    def test_openai_responses(self):
        ask = {"model": NAME, "input": SMOLLM2["question"], "temperature": 0, "max_output_tokens": OUTPUT}
        whole = self.openai.responses.create(**ask)
        self.assertEqual((whole.output_text, whole.status, whole.usage.input_tokens), (TEXT, "incomplete", PROMPT))
        events = list(self.openai.responses.create(**ask, stream=True))
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        self.assertEqual("".join(event.delta for event in events if event.type == "response.output_text.delta"), TEXT)
        with self.openai.responses.stream(**{**ask, "max_output_tokens": 60}, text_format=Verdict) as stream:
            self.assertIsInstance(stream.get_final_response().output_parsed, Verdict)

    def test_openai_models_and_errors(self):
        self.assertEqual([model.id for model in self.openai.models.list()], [NAME])
        self.assertEqual(self.openai.models.retrieve(NAME).id, NAME)
        with self.assertRaises(openai.BadRequestError) as caught:
            self.openai.completions.create(model=NAME, prompt=[5] * 9000)
        self.assertEqual(caught.exception.code, "context_length_exceeded")
        self.assertRaises(openai.AuthenticationError, self.openai.copy(api_key="wrong").models.list)

    def test_anthropic(self):
        ask = {"model": NAME, "messages": MESSAGES, "max_tokens": OUTPUT, "extra_body": {"temperature": 0}}
        whole = self.anthropic.messages.create(**ask)
        with self.anthropic.messages.stream(**ask) as stream:
            self.assertEqual("".join(stream.text_stream), TEXT)
            streamed = stream.get_final_message()
        for message in [whole, streamed]:
            self.assertEqual((message.content[0].text, message.stop_reason), (TEXT, "max_tokens"))
            usage = message.usage
            self.assertEqual(
                (usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens), (PROMPT, OUTPUT)
            )
        self.assertEqual(self.anthropic.messages.count_tokens(model=NAME, messages=MESSAGES).input_tokens, PROMPT)
        self.assertEqual([model.id for model in self.anthropic.models.list()], [NAME])
        with self.assertRaisesRegex(anthropic.BadRequestError, "messages"):
            self.anthropic.messages.create(**{**ask, "messages": []})

    def test_ollama(self):
        ask = {"model": NAME, "options": {"temperature": 0, "num_predict": OUTPUT}}
        whole = self.ollama.chat(**ask, messages=MESSAGES)
        self.assertEqual((whole.message.content, whole.done_reason), (TEXT, "length"))
        self.assertEqual((whole.prompt_eval_count, whole.eval_count), (PROMPT, OUTPUT))
        parts = list(self.ollama.chat(**ask, messages=MESSAGES, stream=True))
        self.assertEqual("".join(part.message.content for part in parts), TEXT)
        self.assertEqual([part.done for part in parts], [False] * (len(parts) - 1) + [True])
        self.assertEqual(self.ollama.generate(**ask, prompt=SMOLLM2["question"]).response, TEXT)
        parts = self.ollama.generate(**ask, prompt=SMOLLM2["question"], stream=True)
        self.assertEqual("".join(part.response for part in parts), TEXT)

    def test_ollama_models_and_errors(self):
        self.assertEqual([model.model for model in self.ollama.list().models], [NAME])
        self.assertEqual([model.context_length for model in self.ollama.ps().models], [8192])
        self.assertEqual(self.ollama.show(NAME).capabilities, ["completion", "tools"])
        self.assertEqual(self.ollama.generate(NAME).done_reason, "load")
        self.assertRegex(self.server.ok("/api/version")["version"], r"^\d+\.\d+\.\d+$")
        with self.assertRaisesRegex(ollama.ResponseError, "mirostat"):
            self.ollama.generate(NAME, "Hi", options={"mirostat": 2})
