"""Running the programs that a benchmark times."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"


def output_of(*command: object) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{result.stderr[-2000:]}")
    return result.stdout


def json_of(*command: object) -> Any:
    """The JSON that a program prints, after any banner."""
    text = output_of(*command)
    return json.loads(text[min(at for at in (text.find("["), text.find("{")) if at >= 0) :])
