"""`fit` and `predict`."""

import csv
import io
import re
import zipfile
from datetime import date

from harness import FIXTURES, TreadleTest

TABLES = FIXTURES / "tables"
SALES = TABLES / "sales.csv"
NAMES, *ROWS = csv.reader(io.StringIO(SALES.read_text(encoding="utf-8")))
TARGET = ("--target", "churned")


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def restyled(dates, money, percent, missing):
    return [
        [
            key,
            region,
            f"{date.fromisoformat(day):{dates}}",
            money(float(revenue)),
            percent(float(share) * 100),
            visits or missing,
            *rest,
        ]
        for key, region, day, revenue, share, visits, *rest in ROWS
    ]


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


AMERICAN = restyled("%m/%d/%Y", lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})", lambda x: f"{x:.1f}%", "N/A")
GERMAN = restyled("%d.%m.%Y", lambda x: german(f"{x:,.2f} €"), lambda x: german(f"{x:.1f} %"), "-")
TOTAL = ["Total", "", "", f"{sum(float(row[3]) for row in ROWS):.2f}", "", "", "", ""]


class TablesTest(TreadleTest):
    def write(self, contents, name="data.csv"):
        path = self.folder / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def fit(self, algorithm, data, *flags):
        model = self.folder / "model.apr"
        return model, self.json("fit", algorithm, data, "--output", model, *flags)

    def predict(self, model, data, *flags):
        return list(csv.reader(io.StringIO(self.treadle("predict", model, data, *flags).stdout.decode())))

    def test_says_what_it_inferred_and_beats_the_baseline(self):
        model, result = self.fit("boosting", SALES, *TARGET, "--cv", 3, "--set", "min_samples_leaf=3")
        uses = [(column["kind"], column["use"]) for column in result["columns"]]
        features = [(kind, "feature") for kind in ["category", "date", "number", "number", "number", "boolean"]]
        self.assertEqual(uses, [("number", "identifier"), *features, ("boolean", "target")])
        self.assertEqual((result["rows"], result["features"], len(result["scores"])), (120, 6, 3))
        self.assertAlmostEqual(result["baseline_score"], [row[-1] for row in ROWS].count("no") / 120, delta=0.01)
        self.assertGreater(result["score"], 0.85)
        self.assertEqual(sum(map(sum, result["confusion"]["counts"])), 120)
        self.assertEqual(set(list(result["importance"])[:2]), {"revenue", "region"})
        self.assertEqual(self.predict(model, SALES), [["prediction"], *([row[-1]] for row in ROWS)])

    def test_prints_the_columns_the_score_and_the_twenty_that_matter_most(self):
        def printed(columns):
            rows = [[row * column * 7 % 23 / 2 for column in range(1, columns + 1)] for row in range(60)]
            text = as_csv([[*(f"x{i}" for i in range(columns)), "y"], *([*row, "ab"[row[0] > 5]] for row in rows)])
            return self.treadle("fit", "logistic", self.write(text), "--target", "y").stdout.decode()

        few, many = printed(20), printed(22)
        for text in few, many:
            self.assertRegex(text, r"(?s)x19 +number.*\nPrepared: \w.*accuracy.*predicted.*\nImportance: \w")
            ranked = re.findall(r"(x\d+) +\d\.\d{4}", text.split("Importance")[1])
            self.assertEqual((len(ranked), ranked[0]), (20, "x0"))
        self.assertNotIn("the other", few)
        self.assertIn("have the other 2.", many)

    def test_a_delimiter_may_be_named(self):
        for mark, word in [("\t", "tab"), ("\t", "\\t"), (":", ":")]:
            data = self.write(as_csv([NAMES, *ROWS], delimiter=mark))
            self.assertEqual(self.json("fit", "tree", data, *TARGET, "--delimiter", word)["features"], 6)
        for word in '"', ",,":
            self.assertIn(b"one character", self.treadle("fit", "tree", SALES, "--delimiter", word, status=2).stderr)

    def test_files_as_people_save_them_give_the_same_model(self):
        wide = io.BytesIO()  # a workbook whose members have the 64-bit form of zip
        with zipfile.ZipFile(TABLES / "sales_streamed.xlsx") as plain, zipfile.ZipFile(wide, "w") as archive:
            for name in plain.namelist():
                with archive.open(name, "w", force_zip64=True) as member:
                    member.write(plain.read(name))
        half = ["Subtotal", "", "", f"{sum(float(row[3]) for row in ROWS[:60]):.2f}", "", "", "", ""]
        files = {
            "american": as_csv([["Sales report"], [], NAMES, *AMERICAN, [], ["Source: our books"]]).encode("utf-8-sig"),
            "german": as_csv([NAMES, *GERMAN], delimiter=";").encode("cp1252"),
            "unicode text": as_csv([NAMES, *ROWS[:9], [""] * 8, *ROWS[9:], TOTAL], delimiter="\t").encode("utf-16"),
            "subtotal": as_csv([NAMES, *ROWS[:60], half, *ROWS[60:], ["", *TOTAL[1:]]]).encode(),
            "units": as_csv([NAMES, ["", "", "(date)", "EUR", "-", "a year", "", ""], *ROWS]).encode(),
            "total on top": as_csv([NAMES, TOTAL, *ROWS]).encode(),
            "statistics": as_csv([NAMES, *ROWS, TOTAL, ["Mean", *TOTAL[1:]], ["Max", *TOTAL[1:]]]).encode(),
            "no target": as_csv([NAMES, *ROWS, ["1", "West", *ROWS[0][2:-1], "?"]]).encode(),
            "zip64": wide.getvalue(),
            **{path.name: path.read_bytes() for path in TABLES.glob("sales_*.xlsx")},
        }
        model, clean = self.fit("logistic", SALES, *TARGET)
        expected = self.predict(model, SALES, "--probabilities")
        for name, contents in files.items():
            with self.subTest(name):
                data = self.write(contents)
                model, result = self.fit("logistic", data, *TARGET)
                self.assertEqual((result["rows"], result["score"]), (120, clean["score"]))
                self.assertEqual(self.predict(model, SALES, "--probabilities"), expected)
                self.assertEqual(self.predict(model, data, "--probabilities")[:121], expected)

    def test_every_algorithm_fits_saves_and_predicts(self):
        for algorithm in ["linear", "logistic", "tree", "forest", "boosting", "naive-bayes", "knn", "svm"]:
            targets = {"linear": ["revenue"], "logistic": ["region"], "naive-bayes": ["region"], "svm": ["region"]}
            for target in targets.get(algorithm, ["revenue", "region"]):
                with self.subTest(algorithm=algorithm, target=target):
                    usual = ["--set", "n_jobs=-1", "--set", "random_state=42"]
                    model, result = self.fit(algorithm, SALES, "--target", target, *usual)
                    self.assertEqual(result["task"], "regress" if target == "revenue" else "classify")
                    self.assertEqual(len(result["importance"]), 6)
                    self.assertEqual(len(self.predict(model, SALES)), 121)

    def test_a_line_and_clusters_are_found(self):
        line = as_csv([["x", "kind", "y"], *([x, "ab"[x % 2], 3 * x - 10 * (x % 2) + 0.5] for x in range(40))])
        model, result = self.fit("linear", self.write(line), "--target", "y")
        self.assertLess(result["residuals"]["root_mean_square"], 1e-9)
        self.assertAlmostEqual(float(self.predict(model, self.write("Kind,X\nb,100\n"))[1][0]), 290.5)

        blobs = self.write(as_csv([["u", "v"], *([i % 2 * 100 + i / 40, i % 2 * 50 - i / 80] for i in range(40))]))
        model, result = self.fit("kmeans", blobs, "--set", "n_clusters=2")
        header, *clusters = self.predict(model, blobs)
        self.assertEqual((header, clusters[2:]), (["cluster"], clusters[:-2]))
        self.assertNotEqual(clusters[0], clusters[1])
        self.assertGreater(result["score"], 0.95)
        model, result = self.fit("pca", blobs, "--set", "n_components=1", "--set", "whiten=true")
        self.assertAlmostEqual(result["score"], 1, places=3)
        self.assertEqual(self.predict(model, blobs)[0], ["component_1"])

    def test_predict_matches_names_and_copes_with_the_unseen(self):
        model, _ = self.fit("forest", SALES, *TARGET)
        expected = self.predict(model, SALES, "--probabilities")
        self.assertEqual(expected[0], ["prediction", "probability_no", "probability_yes"])
        turned = [["extra", *reversed(row[1:-1])] for row in [[name.upper() for name in NAMES], *ROWS]]
        turned[1:] = [["=1", *row[1:]] for row in turned[1:]]
        kept = self.predict(model, self.write(as_csv(turned)), "--probabilities", "--keep-columns")
        self.assertEqual([row[:3] for row in kept], expected)
        self.assertEqual(kept[1][3:], ["'=1", *turned[1][1:]])

        unseen = self.write(as_csv([NAMES, [ROWS[0][0], "Atlantis", *ROWS[0][2:]]]))
        self.assertIn('line 2, column 2 (region): "Atlantis"', self.json("predict", model, unseen)["notes"][0])
        self.assertEqual(self.predict(model, self.write(as_csv([NAMES]))), [["prediction"]])
        self.assert_refused(["predict", model, self.write("region,visits\nNorth,1\n")], '"signed_up", "revenue"')
        wrong = self.write(as_csv([NAMES, [*ROWS[0][:3], "lots", *ROWS[0][4:]]]))
        self.assert_refused(["predict", model, wrong], "line 2, column 4 (revenue)", '"lots"')
        worded = self.write(as_csv([NAMES, [*ROWS[0][:3], "5 million", *ROWS[0][4:]]]))
        self.assert_refused(["predict", model, worded], "line 2, column 4 (revenue)", "bare numbers")

    def test_predict_holds_a_table_to_the_fitted_one(self):
        ratings = ["Good", "Average", "NA"]
        rows = [[ratings[i % 3], f"{i * i},5%", f"{i * 7 % 30:02}", f"{i % 4 * 5:05}", f"{i * i},5"] for i in range(30)]
        names = ["rating", "share", "padded", "code"]
        model, result = self.fit(
            "linear", self.write(as_csv([[*names, "y"], *rows])), "--target", "y", "--not-missing", "NA"
        )
        holds = [column["holds"] for column in result["columns"][:4]]
        self.assertEqual(holds, ["text, 3 values", "percentage, decimal comma", "whole number", "text, 4 values"])

        def table(*shares):
            return self.write(as_csv([names, *([ratings[2 - i % 2], share, 1, 5] for i, share in enumerate(shares))]))

        answer = self.json("predict", model, table("1,500%", "2%", "3%", "4%"))
        self.assertEqual([round(value, 6) for value in answer["predictions"]], [1.5, 2, 3, 4])
        self.assertIn("15 counts as 1500%", self.json("predict", model, table(15))["notes"][0])
        self.assert_refused(["predict", model, table("$15")], "line 2, column 2", "fitted on %")
        self.assert_refused(["predict", model, table("1.500%")], "line 2, column 2", "--decimal")

    def test_a_word_after_numbers_is_a_unit_only_if_it_is_one_word_after_many(self):
        rows = [
            [f"{i}.5 dollars", f"{12 + i % 2} months", f"{i % 20} {['Main', 'High'][i % 2]}", i % 3] for i in range(40)
        ]
        _, result = self.fit("tree", self.write(as_csv([["price", "plan", "street", "y"], *rows])), "--target", "y")
        holds = [column["holds"] for column in result["columns"][:3]]
        self.assertEqual(holds, ["number in dollars", "text, 2 values", "text, 20 values"])

    def test_labels_stay_text(self):
        labels = ["=HYPERLINK(1)", "<script>alert(1)</script>", "None"]
        data = self.write(as_csv([["<b>x</b>", "y"], *([i % 3, labels[i % 3]] for i in range(30))]))
        report = self.folder / "report.html"
        model, _ = self.fit("tree", data, "--target", "y", "--report", report)
        self.assertEqual(self.predict(model, data)[1:4], [["'=HYPERLINK(1)"], [labels[1]], ["None"]])
        self.assertEqual(self.json("predict", model, data)["predictions"][:3], labels)
        self.assertIn("&lt;script&gt;", report.read_text())
        self.assertNotRegex(report.read_text(), "<script|<b>")

    def test_doubt_is_an_error_that_a_flag_settles(self):
        def table(*values, delimiter=","):
            rows = [[value, i % 2] for i, value in enumerate(values * 4)]
            return self.write(as_csv([["v", "y"], *rows, ["", 0]], delimiter=delimiter))

        distinct = [str(i * i) for i in range(20)]
        for values, delimiter, place, flags in [
            (["01/02/2024", "03/04/2024"], ",", "line 2", ["--dates", "dmy"]),
            (["1.234", "5.678"], ";", "line 2", ["--decimal", "comma"]),
            ([*distinct, "twelve"], ",", "line 22", ["--missing", "twelve"]),
            (["950 €", "1.200 €"], ",", "line 3", ["--decimal", "comma"]),
            ([*distinct, "5 million"], ",", "line 22", ["--missing", "5 million"]),
            (["1.5", "2,5"], ";", "line 3", ["--text", "v"]),
            (["$5", "€6"], ",", "line 3", ["--text", "v"]),
            (["5", "inf"], ",", "line 3", ["--missing", "inf"]),
        ]:
            with self.subTest(values):
                arguments = ["fit", "tree", table(*values, delimiter=delimiter), "--target", "y"]
                self.assert_refused(arguments, f"{place}, column 1 (v)")
                self.assertEqual(self.json(*arguments, *flags)["rows"], 4 * len(values) + 1)

    def test_bad_requests_lose_nothing(self):
        model, _ = self.fit("tree", SALES, *TARGET)
        saved = model.read_bytes()
        fit = ["fit", "tree", SALES, "--output", model]
        self.assert_refused([*fit, "--target", "churn"], 'no column "churn"', "churned")
        self.assert_refused([*fit, *TARGET, "--set", "depth=3"], "max_depth")
        self.assert_refused([*fit, "--target", "region", "--task", "regress"], "holds text")
        self.assert_refused(fit, "--target", status=2)
        self.assertEqual(model.read_bytes(), saved)
        data = self.write(SALES.read_bytes())
        self.assert_refused(["predict", model, data, "--output", data], "overwrite DATA", status=2)
        self.assert_refused(["predict", self.write(saved[:-99] + b"x" + saved[-98:], "bad.apr"), data], "checksum")
        self.assert_refused(["run", model, "--prompt", "Hi"], "predict")
