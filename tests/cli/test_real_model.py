"""The README's first command, on a trained model from the hub. The first run downloads 270 MB to the user's cache."""

from harness import GREEDY, SMOLLM2, TreadleTest

ASK = ("run", SMOLLM2["name"], "--prompt", SMOLLM2["question"])
DOWNLOAD_S = 900


class RealModel(TreadleTest):
    def test_answers_sensibly_and_then_offline_as_transformers_does(self):
        answer = self.treadle(*ASK, "--max-tokens", 48, timeout=DOWNLOAD_S).stdout.decode()
        self.assertRegex(answer, "scatter")
        self.assertRegex(answer, "atmosphere")

        self.environment["HF_HUB_OFFLINE"] = "1"
        result = self.json(*ASK, *GREEDY, "--max-tokens", len(SMOLLM2["tokens"]))
        for key in ["prompt_tokens", "tokens", "text"]:
            self.assertEqual(result[key], SMOLLM2[key])
        self.assertIn(SMOLLM2["name"], [model["name"] for model in self.json("list")])
