"""Embeddings and reranking beside a model that generates. The expected values are sentence-transformers'."""

import json
import math

import ollama
import openai
from serving import CHAT, FIXTURES, Server, ServerTest, request_for

EXPECTED = json.loads((FIXTURES / "encoders/expected.json").read_text())
TEXTS = EXPECTED["sentences"]


class Encoders(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(FIXTURES / "encoders/bert", CHAT, FIXTURES / "encoders/bert_ranker"))
        cls.openai = cls.enterClassContext(openai.OpenAI(base_url=cls.server.url + "/v1", api_key="unused"))
        cls.ollama = cls.enterClassContext(ollama.Client(cls.server.url))

    def assert_close(self, rows, expected):
        for row, wanted in zip(rows, expected, strict=True):
            self.assertLess(math.dist(row, wanted), 1e-3)

    def test_openai_embeddings(self):
        for options in [{}, {"encoding_format": "float"}]:  # the client's default is base64
            result = self.openai.embeddings.create(model="bert", input=TEXTS * 5, **options)
            self.assert_close([item.embedding for item in result.data], EXPECTED["bert"] * 5)
            self.assertEqual([item.index for item in result.data], list(range(5 * len(TEXTS))))
        ids = self.server.ok("/tokenize", {"model": "bert", "prompt": TEXTS[0]})["tokens"]
        result = self.openai.embeddings.create(model="bert", input=ids, dimensions=4)
        start = EXPECTED["bert"][0][:4]
        self.assert_close([result.data[0].embedding], [[value / math.hypot(*start) for value in start]])
        self.assertEqual(result.usage.prompt_tokens, len(ids))

    def test_ollama_embeddings(self):
        self.assert_close(self.ollama.embed("bert", TEXTS).embeddings, EXPECTED["bert"])
        self.assert_close([self.ollama.embeddings("bert", TEXTS[0]).embedding], EXPECTED["bert"][:1])

    def test_a_long_text_is_cut_only_on_request(self):
        self.assert_refused(
            self.server, "/api/embed", {"input": ["a"] * 17 + ["a " * 5000]}, "first 16", "Text 2 has 5002"
        )
        self.assertEqual(len(self.ollama.embed("bert", "a " * 5000, truncate=True).embeddings), 1)

    def test_rerank(self):
        scores = EXPECTED["bert_ranker"]
        documents = [TEXTS[1], {"text": TEXTS[2]}, TEXTS[3]]
        results = self.server.ok("/v1/rerank", {"query": TEXTS[0], "documents": documents, "top_n": 2})["results"]
        best = sorted(range(3), key=lambda index: -scores[index])[:2]
        self.assertEqual(
            [(item["index"], item["document"]["text"]) for item in results], [(i, TEXTS[i + 1]) for i in best]
        )
        self.assert_close([[item["relevance_score"] for item in results]], [[scores[index] for index in best]])

    def test_each_route_needs_its_kind_of_model(self):
        self.assertEqual(self.server.ok("/api/chat", request_for("/api/chat"))["model"], str(CHAT))
        self.assert_refused(self.server, "/api/chat", request_for("/api/chat", model="bert"), "cannot generate")
        self.assert_refused(
            self.server, "/v1/rerank", {"model": "bert", "query": "a", "documents": ["b"]}, "cannot rank"
        )
        for wrong in [[], [[1], "a"], [[10**6]], [[]]]:
            self.assert_refused(self.server, "/v1/embeddings", {"input": wrong})
