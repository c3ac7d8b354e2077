import json

from harness import CHAT, GREEDY, TreadleTest

SCHEMA = {"type": "object", "properties": {"colour": {"enum": ["red", "grün"]}}, "required": ["colour"]}
ANSWERS = [{"colour": "red"}, {"colour": "grün"}]


class JsonSchema(TreadleTest):
    def flag(self, schema=SCHEMA, encoding="utf-8"):
        (self.folder / "schema.json").write_text(json.dumps(schema, ensure_ascii=False), encoding=encoding)
        return "--json-schema", self.folder / "schema.json"

    def test_run_and_chat_answer_in_the_schema(self):
        for mode in [[], ["--raw"], ["--draft", "lookup"], ["--ignore-eos"]]:
            printed = self.treadle("run", CHAT, "--prompt", "Hi", *GREEDY, *mode, *self.flag()).stdout
            self.assertIn(json.loads(printed), ANSWERS)
        turns = self.json("chat", CHAT, *GREEDY, *self.flag(encoding="utf-16"), stdin=b"Hi\nAgain\n")["turns"]
        self.assertEqual([json.loads(turn["text"]) in ANSWERS for turn in turns], [True, True])

    def test_reasoning_is_free_and_goes_to_standard_error(self):
        model = self.copy_of_chat("tokenizer_config.json", chat_template="{{ messages[0].content }}<think>")
        result = self.treadle("run", model, "--prompt", "Hi", "--max-tokens", 20, *GREEDY, *self.flag())
        free = self.json("run", model, "--prompt", "Hi", "--max-tokens", 20, *GREEDY)["text"]
        self.assertEqual(result.stdout.strip(), b"")
        self.assertIn(free.strip()[:5], result.stderr.decode())

    def test_a_bad_schema_is_an_error_and_never_free_text(self):
        run = ["run", CHAT, "--prompt", "Hi"]
        self.assert_refused([*run, *self.flag({"items": {"type": "text"}})], "#/items/type")
        self.assert_refused([*run, *self.flag({"uniqueItems": True})], "uniqueItems")
        self.assert_refused([*run, "--json-schema", self.folder / "gone.json"], "gone.json")
