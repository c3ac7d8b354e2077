"""A request picks an adapter by its model's name. The expected answers are PEFT's."""

import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from serving import CHAT, EXPECTED, FIXTURES, GENERATING_ROUTES, QUESTION, Server, ServerTest, request_for

ADAPTERS = FIXTURES / "adapters"
PEFT = json.loads((ADAPTERS / "expected.json").read_text())
PIRATE = ("--adapter", ADAPTERS / "pirate")


def ask(server: Server, model: str | None) -> Any:
    tokens = 8 if model != str(CHAT) else len(EXPECTED["tokens"])
    body = {"model": model, "messages": QUESTION, "max_tokens": tokens, "temperature": 0}
    return server.ok("/v1/chat/completions", body)


def text_of(reply: Any) -> str:
    return reply["choices"][0]["message"]["content"]


class Adapters(ServerTest):
    def test_several_are_listed_and_picked_by_name(self) -> None:
        server = self.serve(CHAT, *PIRATE, "--adapter", f"{ADAPTERS}/poet/")
        texts = {str(CHAT): EXPECTED["text"], "pirate": PEFT["pirate"]["text"], "poet": PEFT["poet"]["text"]}
        self.assertEqual([entry["id"] for entry in server.ok("/v1/models")["data"]], list(texts))
        self.assertEqual([entry["name"] for entry in server.ok("/api/tags")["models"]], list(texts))
        self.assertEqual(server.ok("/v1/models/poet")["id"], "poet")
        for name, text in texts.items():  # one prompt, of which none may take another's cached tokens
            reply = ask(server, name)
            self.assertEqual((reply["model"], text_of(reply)), (name, text))
            self.assertEqual(reply["usage"]["prompt_tokens_details"]["cached_tokens"], 0)
        with ThreadPoolExecutor(6) as pool:
            for reply in pool.map(lambda name: ask(server, name), list(texts) * 2):
                self.assertEqual(text_of(reply), texts[reply["model"]])
                self.assertGreater(reply["usage"]["prompt_tokens_details"]["cached_tokens"], 0)
        for route in GENERATING_ROUTES:
            self.assertEqual(server.ok(route, request_for(route, model="Poet:latest"))["model"], "poet")
            self.assert_refused(server, route, request_for(route, model="pirat"), "pirate, poet", status=404)

    def test_a_lone_one_answers_to_any_name_but_the_models_own(self) -> None:
        server = self.serve(CHAT, *PIRATE)
        self.assertEqual([entry["id"] for entry in server.ok("/v1/models")["data"]], ["pirate", str(CHAT)])
        for name in [None, "gpt-4", "pirate"]:
            self.assertEqual(text_of(ask(server, name)), PEFT["pirate"]["text"])
        self.assertEqual(text_of(ask(server, str(CHAT))), EXPECTED["text"])

    def test_they_belong_to_the_first_of_several_models(self) -> None:
        server = self.serve(CHAT, FIXTURES / "encoders/bert", *PIRATE)
        self.assertEqual(text_of(ask(server, "pirate")), PEFT["pirate"]["text"])
