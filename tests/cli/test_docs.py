"""The manual's links lead somewhere, and its chart shows its tables."""

import re
import subprocess
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Docs(unittest.TestCase):
    def test_every_link_has_its_file_and_heading(self):
        for page in PAGES:
            text = re.sub(r"`[^`\n]*`", "", prose_of(page))
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                target = page.parent / file if file else page
                with self.subTest(page=page.name, link=f"{file}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))

    def test_the_readme_lists_every_page(self):
        readme = (ROOT / "README.md").read_text()
        self.assertEqual([page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme], [])

    def test_the_chart_is_that_of_the_tables(self):
        drawn = subprocess.check_output([sys.executable, "-B", ROOT / "bench/chart.py"], text=True)
        self.assertEqual(drawn, (ROOT / "docs/performance.svg").read_text(), "Draw it again with bench/chart.py.")
        labels = [shape.text for shape in ElementTree.fromstring(drawn)]
        row = re.search(
            r"^\| 1b Q4_K_M \| prompt of 512 \|.*", (ROOT / "docs/performance.md").read_text(), re.MULTILINE
        )
        self.assertIn(f"| {labels[labels.index('1b Q4_K_M: prompt of 512') + 2]} |", row[0])
