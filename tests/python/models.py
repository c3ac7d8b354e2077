"""The tiny models of tests/fixtures, and what transformers and PEFT make of them."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
CHAT = FIXTURES / "models/chat"
EXPECTED = json.loads((CHAT / "expected.json").read_text())
PEFT = json.loads((FIXTURES / "adapters/expected.json").read_text())
SMOLLM2 = json.loads((FIXTURES / "cli/smollm2.json").read_text())
QUESTION = EXPECTED["question"]
GREEDY = {"temperature": 0, "max_tokens": len(EXPECTED["tokens"])}


def copy_of_chat(folder, **edits):
    model = Path(shutil.copytree(CHAT, folder / "model"))
    (model / "config.json").write_text(json.dumps(json.loads((CHAT / "config.json").read_text()) | edits))
    return model


def command_json(*arguments):
    command = [os.environ["TREADLE_BINARY"], *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def run_python(program, *arguments, status=0):
    """In an interpreter of its own, which might crash or hang. Returns its standard output."""
    command = [sys.executable, "-B", "-c", textwrap.dedent(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == status, result.stderr
    return result.stdout
