"""Writes the type stub of treadle._core, from the module itself. `ninja -C build treadle_stubs` runs it."""

import re
import sys
from pathlib import Path

from nanobind.stubgen import StubGen

from treadle import _core

HEADER = "# Generated from the bindings by `ninja -C build treadle_stubs`.\n# fmt: off\n"


def main() -> None:
    generator = StubGen(_core, include_private=True, quiet=True)
    generator.put(_core)
    stub = re.sub(r"os\.PathLike(?!\[)", "os.PathLike[str]", generator.get())  # as mypy --strict wants it
    Path(sys.argv[1]).write_text(HEADER + stub)


if __name__ == "__main__":
    main()
