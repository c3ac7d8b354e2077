"""Formatters and linters for every language in the tree. Run it through ./dev, which installs them."""

import argparse
import subprocess
import sys
from pathlib import Path

import tidy

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(sys.executable).parent
CPP = (".cpp", ".h")
CUDA = (".cu", ".cuh")


def git_files(*arguments: str) -> list[str]:
    listing = subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout
    return [name for name in listing.split("\0") if (ROOT / name).is_file()]


def is_shell(name: str) -> bool:
    with (ROOT / name).open("rb") as file:
        return file.readline(64).strip() == b"#!/usr/bin/env bash"


def passes(command: list[str | Path], files: list[str]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT, check=False).returncode == 0


def scripts_are_strict(scripts: list[str]) -> bool:
    lax = [name for name in scripts if "\nset -euo pipefail\n" not in (ROOT / name).read_text()]
    for name in lax:
        print(f"{name}: a script must `set -euo pipefail`")
    return not lax


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["format", "changed", "all"])
    mode = parser.parse_args().mode

    files = git_files("ls-files", "-z", "--others", "--exclude-standard")
    files += git_files("diff", "-z", "--name-only", "HEAD") if mode == "changed" else git_files("ls-files", "-z")
    cpp = [name for name in files if name.endswith(CPP)]
    python = [name for name in files if name.endswith((".py", ".pyi"))]
    cuda = [name for name in files if name.endswith(CUDA)]

    rewrite = mode == "format"
    results = {
        "clang-format": passes(["clang-format-19", *(["-i"] if rewrite else ["--dry-run", "--Werror"])], cpp + cuda),
        "ruff format": passes([TOOLS / "ruff", "format", "--quiet", *([] if rewrite else ["--diff"])], python),
    }
    if mode == "all":
        scripts = [name for name in files if is_shell(name)]
        results["ruff"] = passes([TOOLS / "ruff", "check", "--quiet"], python)
        results["mypy"] = passes([TOOLS / "mypy"], [name for name in python if not name.startswith("tests/")])
        results["shellcheck"] = passes(["shellcheck", "--external-sources"], scripts) and scripts_are_strict(scripts)
        results["clang-tidy"] = tidy.check(ROOT, cpp)
    failed = [name for name, passed in results.items() if not passed]
    if failed:
        print(f"lint: {', '.join(failed)} failed", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
