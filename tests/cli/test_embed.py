import json

from harness import CHAT, FIXTURES, TreadleTest

BERT = FIXTURES / "encoders/bert"
EXPECTED = json.loads((FIXTURES / "encoders/expected.json").read_text())
LINES = "".join(f"{text}\n" for text in EXPECTED["sentences"])


class Embed(TreadleTest):
    def test_gives_a_vector_for_each_line_as_sentence_transformers_does(self):
        printed = self.treadle("embed", BERT, "--device", "cpu", stdin=LINES.encode()).stdout.decode()
        rows = self.json("embed", BERT, "--device", "cpu", stdin=LINES.encode())["embeddings"]
        for line, row, expected in zip(printed.splitlines(), rows, EXPECTED["bert"], strict=True):
            for word, value, wanted in zip(line.split(), row, expected, strict=True):
                self.assertAlmostEqual(value, wanted, delta=1e-4)
                self.assertAlmostEqual(float(word), value, delta=1e-7)

    def test_reads_a_file_however_an_editor_saved_it(self):
        clean = self.json("embed", BERT, stdin=LINES.encode())["embeddings"]
        endings = [LINES.replace("\n", end).encode("utf-8-sig") for end in ["\r\n", "\r"]]
        for saved in [*endings, LINES.encode("utf-16"), LINES[:-1].encode()]:
            self.assertEqual(self.json("embed", BERT, stdin=saved)["embeddings"], clean)

    def test_cuts_a_long_text_only_when_asked(self):
        self.assert_refused(["embed", BERT, "--context", 8], "Text 2", "truncate", stdin=b"a\n" + b"a " * 9)
        self.assertEqual(self.json("embed", BERT, "--context", 8, "--truncate", stdin=b"a " * 9)["tokens"], 8)

    def test_refuses_the_wrong_kind_of_model_and_no_text(self):
        self.assert_refused(["embed", CHAT], "is no encoder", stdin=b"a")
        for command, *flags in [
            ["run", "--raw", "--prompt", "a"],
            ["run", "--prompt", "a"],
            ["chat"],
            ["eval", "--token-ids", "1,2"],
            ["trace", "--token-ids", "1,2"],
            ["bench", "--prompt-tokens", 4, "--decode-tokens", 4],
        ]:
            self.assert_refused([command, BERT, *flags], "is an encoder, which generates no text")
        self.assert_refused(["embed", BERT], "no text")
