"""Embeddings and reranking beside a model that generates. The expected values are sentence-transformers'."""

import json
import math
import shutil
import struct
import subprocess

import ollama
import openai
from serving import BINARY, CHAT, FIXTURES, Server, ServerTest, request_for, wait_until

EXPECTED = json.loads((FIXTURES / "encoders/expected.json").read_text())
TEXTS = EXPECTED["sentences"]


def damaged_bert(folder, token):
    """The embedding of one token is NaN."""
    model = shutil.copytree(FIXTURES / "encoders/bert", folder / "damaged")
    data = bytearray((model / "model.safetensors").read_bytes())
    (size,) = struct.unpack_from("<Q", data)
    table = json.loads(data[8 : 8 + size])["embeddings.word_embeddings.weight"]
    struct.pack_into("<H", data, 8 + size + table["data_offsets"][0] + 2 * token * table["shape"][1], 0x7FC0)
    (model / "model.safetensors").write_bytes(data)
    return model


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
        steps = self.server.metric("steps_total")
        self.assert_refused(self.server, "/api/embed", {"input": ["a"] * 17 + ["a " * 5000]}, "Text 18 has 5002")
        self.assertEqual(self.server.metric("steps_total"), steps)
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

    def test_limits_of_a_request(self):
        self.assertEqual(len(self.server.ok("/api/embed", {"input": [[1]] * 2048})["embeddings"]), 2048)
        self.assert_refused(self.server, "/api/embed", {"input": [[1]] * 2049}, "2049 inputs", "2048")
        self.assert_refused(self.server, "/v1/rerank", {"query": "a", "documents": ["a"] * 2049}, "2049 inputs")
        self.assert_refused(self.server, "/v1/rerank", {"query": "a", "documents": []}, "documents is an empty list")
        for more, message in [("", "Text 1 has"), ("a", "16,385 bytes for each of 2,048")]:
            body = {"query": "a " * 8192 + more, "documents": ["a"] * 2048}
            self.assert_refused(self.server, "/v1/rerank", body, message)

    def test_a_text_that_fails_is_the_servers_fault_and_ends_only_its_request(self):
        server = self.serve(damaged_bert(self.shared_folder(), token=9))
        before = server.ok("/api/embed", {"input": [[1, 2]]})["embeddings"]
        self.assert_refused(server, "/api/embed", {"input": [[1], [2, 9]]}, "not finite for text 2", status=500)
        self.assertEqual(server.ok("/api/embed", {"input": [[1, 2]]})["embeddings"], before)
        self.assertEqual(server.metric("prompt_tokens_total"), 7)
        server.wait_until_idle()

    def test_a_short_request_passes_a_long_one_whose_client_may_leave(self):
        server = self.serve(FIXTURES / "encoders/bert", "--max-sequences", 1)
        long = self.hold(server, "/api/embed", {"input": [[1] * 200] * 2048})
        wait_until(lambda: server.metric("steps_total") > 0, "The first step")
        self.assert_close(server.ok("/api/embed", {"input": TEXTS[0]})["embeddings"], EXPECTED["bert"][:1])
        long.close()
        server.wait_until_idle()
        self.assertLess(server.metric("steps_total"), 2048)

    def test_a_classifier_of_several_labels_is_not_served(self):
        command = [BINARY, "serve", "--port", "0", "--device", "cpu", FIXTURES / "encoders/xlm_labeller"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        self.assertEqual(ended.returncode, 1)
        self.assertIn("classifies into 3 labels", ended.stderr)
