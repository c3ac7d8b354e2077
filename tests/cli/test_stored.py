"""One file of each stored format, as its first version wrote it. Never write these again, nor the model and data that
the training run names: every later version must open them. A new version of a format adds a file."""

import csv
import shutil

from harness import CHAT, EXPECTED, FIXTURES, GREEDY, TreadleTest

STORED = FIXTURES / "stored"
TRAINING = ["train", CHAT, "--data", FIXTURES / "train/chats.jsonl", "--lora", 2, "--learning-rate", 0.01]
TRAINING += ["--steps", 20, "--batch-tokens", 128, "--threads", 1]


class FirstVersions(TreadleTest):
    def answer(self, *model):
        return self.json("run", *model, "--prompt", EXPECTED["question"], *GREEDY, "--max-tokens", 8)["tokens"]

    def test_a_language_model_answers_as_transformers_does(self):
        self.assertEqual(self.answer(STORED / "chat_v1.apr"), EXPECTED["tokens"][:8])

    def test_a_model_of_a_table_gets_every_row_right(self):
        sales = FIXTURES / "tables/sales.csv"
        labels = [row[-1] for row in csv.reader(sales.read_text().splitlines()[1:])]
        self.assertEqual(self.json("predict", STORED / "churn_v1.apr", sales)["predictions"], labels)

    def test_a_checkpoint_at_step_10_resumes_to_the_adapter_of_the_whole_run(self):
        run = shutil.copytree(STORED / "run_v1", self.folder / "run")
        self.assertIn(b"Resuming after step 10", self.treadle(*TRAINING, "--output", run, "--resume").stderr)
        text = self.folder / "text.txt"
        text.write_text(EXPECTED["question"] * 8)
        resumed, stored, plain = (
            self.json("eval", CHAT, "--text", text, *adapter)["perplexity"]
            for adapter in (["--adapter", run], ["--adapter", STORED / "adapter_v1"], [])
        )
        self.assertAlmostEqual(resumed / stored, 1, delta=0.001)
        self.assertGreater(abs(plain / stored - 1), 0.05)
