"""A classic model beside one that generates. The expected values are those of `treadle predict`, or the table's own."""

import csv
import json
import os
import subprocess

from serving import CHAT, FIXTURES, Server, ServerTest

MODEL = FIXTURES / "stored/churn_v1.apr"
SALES = FIXTURES / "tables/sales.csv"
with SALES.open(newline="", encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))


class Predict(ServerTest):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server(CHAT, MODEL))

    def refusal(self, body, route="/v1/predict"):
        reply = self.server.request(route, body)
        self.assertEqual(reply.status, 400)
        return reply.json["error"]["message"]

    def test_answers_as_the_command_does(self):
        command = [os.environ["TREADLE_BINARY"], "predict", MODEL, SALES, "--probabilities", "--json"]
        expected = json.loads(subprocess.check_output(command))
        self.assertEqual(expected["predictions"], [row["churned"] for row in ROWS])
        typed = [
            {
                "Member": row["member"] == "True",
                "visits": int(row["visits"]) if row["visits"] else None,
                **{name: float(row[name]) for name in ["discount", "revenue"]},
                **{name: row[name] for name in ["signed_up", "region"]},
            }
            for row in ROWS
        ]
        for rows in [ROWS, typed]:
            answer = self.server.ok("/v1/predict", {"rows": rows, "probabilities": True})
            self.assertEqual(answer, {**expected, "model": str(MODEL)})

    def test_an_unseen_category_gets_a_note(self):
        answer = self.server.ok("/v1/predict", {"model": "churn_v1", "rows": [{**ROWS[0], "region": "Atlantis"}]})
        self.assertIn('"Atlantis" is an unseen category', answer["notes"][0])

    def test_bad_requests_name_their_place(self):
        self.assertIn("rows is missing", self.refusal({}))
        self.assertIn('rows[1] lacks "region"', self.refusal({"rows": [ROWS[0], {}]}))
        self.assertIn("rows[0].visits", self.refusal({"rows": [{**ROWS[0], "visits": [1]}]}))
        self.assertIn("row 1, column 3 (revenue)", self.refusal({"rows": [{**ROWS[0], "revenue": "much"}]}))
        self.assertIn("10000", self.refusal({"rows": [{}] * 10_001}))
        self.assertIn("cannot predict", self.refusal({"model": "chat", "rows": []}))
        self.assertIn("no tokens", self.refusal({"model": "churn_v1", "prompt": "x"}, "/tokenize"))
        self.assertIn("cannot generate", self.refusal({"model": "churn_v1", "prompt": "x"}, "/v1/completions"))
