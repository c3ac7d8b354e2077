"""Measure what a JSON Schema costs in decode speed: each round decodes under a schema, and then as many tokens freely.

constraints.py HuggingFaceTB/SmolLM2-135M-Instruct --threads 2
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from programs import BUILD, json_of

PROMPT = (
    "List five cities in JSON, each with its name, its population, the date of its founding and a long description."
)


def cities(text: dict[str, object]) -> dict[str, object]:
    properties = {
        "name": {"type": "string"},
        "population": {"type": "integer", "minimum": 0, "maximum": 50_000_000},
        "founded": {"type": "string", "format": "date"},
        "description": {"type": "string", "minLength": 80, **text},
    }
    city = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "array", "items": city, "minItems": 5}


SCHEMAS = {
    "JSON mode": {"type": "object", "minProperties": 1},
    "records": cities({}),
    "with maxLength": cities({"maxLength": 2000}),
    "with a pattern too": cities({"maxLength": 2000, "pattern": "^[A-Za-z0-9 ,.]+$"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--treadle", type=Path, default=BUILD / "treadle")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128)
    arguments, extra = parser.parse_known_args()
    run = [arguments.treadle, "run", arguments.model, "--prompt", PROMPT, "--temperature", 0, "--json", *extra]
    run += ["--device", "cpu", "--threads", arguments.threads, "--draft", "none", "--ignore-eos"]

    print("schema               tokens    free  constrained    cost")
    for name, schema in SCHEMAS.items():
        free, constrained = [], []
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            print(json.dumps(schema), file=file, flush=True)
            for _ in range(arguments.rounds):
                result = json_of(*run, "--json-schema", file.name, "--max-tokens", arguments.tokens)
                tokens = len(result["tokens"])
                constrained.append(result["decode_tokens_per_s"])
                free.append(json_of(*run, "--max-tokens", tokens)["decode_tokens_per_s"])
        slow, fast = statistics.median(constrained), statistics.median(free)
        print(f"{name:20}{tokens:7}{fast:8.1f}{slow:13.1f}{1 - slow / fast:8.1%}", flush=True)


if __name__ == "__main__":
    main()
