"""Small wrong edits of C++ source."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# clang-format puts spaces around binary operators, and none around a template's brackets or a pointer's star.
SWAPS = {
    " < ": " <= ",
    " <= ": " < ",
    " > ": " >= ",
    " >= ": " > ",
    " == ": " != ",
    " != ": " == ",
    " + ": " - ",
    " - ": " + ",
    " * ": " / ",
    " / ": " * ",
    " += ": " -= ",
    " -= ": " += ",
    " && ": " || ",
    " || ": " && ",
    "std::min(": "std::max(",
    "std::max(": "std::min(",
    "return true;": "return false;",
    "return false;": "return true;",
    "if (!": "if (",
}
OPERATOR = re.compile("|".join(map(re.escape, SWAPS)))
NOT_CODE = re.compile(
    r'R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)\'(?:\\.|[^\'\\\n])+\'|//[^\n]*|/\*.*?\*/|^#[^\n]*',
    re.DOTALL | re.MULTILINE,
)


class Mutant(NamedTuple):
    file: str
    line: int
    offset: int
    old: str

    def applied(self, text: str) -> str:
        return text[: self.offset] + SWAPS[self.old] + text[self.offset + len(self.old) :]

    def __str__(self) -> str:
        return f"{self.file}:{self.line} (at {self.offset}) {self.old.strip()} -> {SWAPS[self.old].strip()}"


def mutants_of(root: Path, file: str) -> Iterator[Mutant]:
    text = (root / file).read_text()
    code = NOT_CODE.sub(lambda match: "\0" * len(match[0]), text)
    for match in OPERATOR.finditer(code):
        yield Mutant(file, text.count("\n", 0, match.start()) + 1, match.start(), match[0])
