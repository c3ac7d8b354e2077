"""Generation from Python against the command, in alternating runs, and the time of `import treadle`.

PYTHONPATH=build/python python bench/python_speed.py build/treadle MODEL
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import treadle

PROMPT = "Why is the sky blue?"
IMPORT = "import time; start = time.perf_counter(); import treadle; print(time.perf_counter() - start)"


def command_speed(binary: str, model: str, tokens: int) -> float:
    """The engine's own figure, which leaves out what the command does between steps, and so favours it."""
    flags = ["--prompt", PROMPT, "--max-tokens", str(tokens), "--temperature", "0", "--ignore-eos", "--draft", "none"]
    printed = subprocess.run([binary, "run", model, *flags, "--json"], check=True, capture_output=True).stdout
    return float(json.loads(printed)["decode_tokens_per_s"])


def python_speed(name: str, tokens: int) -> tuple[float, float]:
    """By the clock, from a newly loaded model's first piece to its last; and that over the engine's own figure."""
    model = treadle.Model(name, draft="none", on_note=None)
    stream = model.chat(PROMPT, stream=True, max_tokens=tokens, temperature=0, ignore_eos=True)
    arrivals = [time.perf_counter() for _ in stream]
    speed = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    return speed, speed / stream.result().decode_tokens_per_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("model")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--repeat", type=int, default=61)
    given = parser.parse_args()

    runs = [
        (command_speed(given.binary, given.model, given.tokens), *python_speed(given.model, given.tokens))
        for _ in range(given.repeat)
    ]
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(given.repeat)]
    figures = {
        "command_tokens_per_s": statistics.median(command for command, _, _ in runs),
        "python_tokens_per_s": statistics.median(python for _, python, _ in runs),
        "ratio_quartiles": statistics.quantiles(python / command for command, python, _ in runs),
        "time_outside_the_engine": 1 - statistics.median(share for _, _, share in runs),
        "import_ms": 1000 * statistics.median(imports),
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
