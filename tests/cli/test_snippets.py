"""The README's C++ and Python are lines of the examples, which other tests run.

A comment such as `<!-- examples/generate.cpp -->` above a block names its file. `// ...` or `# ...` skips lines.
"""

import re
import textwrap
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"(?:^<!-- (examples/\S+) -->\n+)?^```(?:cpp|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
GAP = re.compile(r"^ *(?://|#) \.\.\.\n", re.MULTILINE)


def is_taken_from(snippet, source):
    lines = source.splitlines(keepends=True)
    for part in GAP.split(snippet):
        size = part.count("\n")
        runs = [textwrap.dedent("".join(lines[start : start + size])) for start in range(len(lines) - size + 1)]
        if textwrap.dedent(part) not in runs:
            return False
        lines = lines[runs.index(textwrap.dedent(part)) + size :]
    return True


class Snippets(unittest.TestCase):
    def test_every_block_of_the_readme_names_its_example(self):
        blocks = BLOCK.findall((ROOT / "README.md").read_text())
        self.assertTrue(blocks)
        self.assertEqual([snippet for example, snippet in blocks if not example], [])

    def test_a_block_is_what_its_example_says(self):
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
            for example, snippet in BLOCK.findall(page.read_text()):
                if example:
                    source = (ROOT / example).read_text()
                    self.assertTrue(is_taken_from(snippet, source), f"{page.name}: not in {example}:\n{snippet}")

    def test_a_changed_or_reordered_block_is_noticed(self):
        source = "int main() {\n  a();\n  b();\n  c();\n}\n"
        self.assertTrue(is_taken_from("a();\n// ...\nc();\n", source))
        for wrong in ["a();\nc();\n", "c();\n// ...\na();\n", "a(1);\n"]:
            self.assertFalse(is_taken_from(wrong, source), wrong)
