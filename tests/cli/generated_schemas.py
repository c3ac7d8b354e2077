"""1,000 generations from a model with random weights, each under its own schema, judged by the jsonschema package."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import jsonschema
from harness import CHAT, FIXTURES, TreadleTest

GENERATIONS = 1000
FIXED = [case["schema"] for case in json.loads((FIXTURES / "replies/schemas.json").read_text())]
FORMATS = ["date", "time", "date-time", "duration", "uuid", "email", "hostname", "ipv4", "ipv6", "uri", "uri-reference"]
PATTERNS = [r"^[a-f]+-\d+$", r"^\w+( \w+)*$", r"^[^a-z\s]*$", "x", r'^(é|"|\\|\n)+$', r"^\D\W\S.+$"]


def lengths(draw, unit, most):
    least = draw.randint(0, most)
    limits = {f"min{unit}": least, f"max{unit}": least + draw.randint(1, most)}
    return {key: value for key, value in limits.items() if draw.random() < 0.6}


def number(draw):
    low = draw.choice([draw.randint(-1000, 1000), round(draw.uniform(-5, 5), draw.randint(1, 17))])
    bounds = {draw.choice(["minimum", "exclusiveMinimum"]): low}
    bounds[draw.choice(["maximum", "exclusiveMaximum"])] = low + draw.choice([4, 4.5, 97, 1e6])
    bounds["multipleOf"] = 3
    kept = {key: value for key, value in bounds.items() if draw.random() < (0.2 if key == "multipleOf" else 0.7)}
    return {"type": draw.choice(["integer", "number"]), **kept}


def scalar(draw):
    return draw.choice(
        [
            number(draw),
            {"type": "string", **lengths(draw, "Length", 6)},
            {"type": "string", "pattern": draw.choice(PATTERNS), "maxLength": draw.randint(4, 12)},
            {"type": "string", "format": draw.choice(FORMATS), "maxLength": 40},
            {"type": ["boolean", "null"]},
            {"enum": draw.sample(["a", "ab", '"', "世界", 1, 1.5, None, [], {"k": [1]}], 3)},
        ]
    )


def value(draw, depth):
    kind = draw.choice(["object", "object", "array", "anyOf", "node", "scalar"]) if depth > 0 else "scalar"
    parts = [value(draw, depth - 1) for _ in range(draw.randint(1, 3))] if kind != "scalar" else []
    if kind == "object":
        properties = dict(zip(draw.sample(["a", "ab", "b c", 'q"', "é", "type"], 3), parts, strict=False))
        others = draw.choice([False, False, scalar(draw)])
        required = [name for name in properties if draw.random() < 0.7]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": others}
    if kind == "array":
        first = {"prefixItems": parts[1:]} if parts[1:] else {}
        return {"type": "array", "items": parts[0], **first, **lengths(draw, "Items", 2)}
    return {"anyOf": {"anyOf": parts}, "node": {"$ref": "#/$defs/node"}, "scalar": scalar(draw)}[kind]


def schema_of(seed):
    if seed < 5 * len(FIXED):
        return FIXED[seed % len(FIXED)]
    draw = random.Random(seed)
    children = {"type": "array", "items": {"$ref": "#/$defs/node"}, "maxItems": 2}
    node = {"type": "object", "properties": {"leaf": scalar(draw), "children": children}, "required": ["leaf"]}
    return {"$defs": {"node": node}, **value(draw, 3)}


class GeneratedSchemas(TreadleTest):
    def test_every_generation_that_finishes_is_valid(self):
        model = self.copy_of_chat(max_position_embeddings=1024)
        vocabulary = json.loads((CHAT / "tokenizer.json").read_text())["model"]["vocab"]
        # Random weights have no reason to close a string.
        flags = [f"--logit-bias={vocabulary[token]}=2.5" for token in '"]}']
        flags += [
            "--temperature",
            1,
            "--top-k",
            0,
            "--top-p",
            1,
            "--max-tokens",
            600,
            "--device",
            "cpu",
            "--threads",
            1,
        ]

        def generate(seed):
            file = self.folder / f"{seed}.json"
            file.write_text(json.dumps(schema_of(seed)))
            return self.json("run", model, "--prompt", "Hi", "--json-schema", file, "--seed", seed, *flags)

        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(generate, range(GENERATIONS)))
        finished = {seed: result["text"] for seed, result in enumerate(results) if result["finish_reason"] == "stop"}
        for seed, text in finished.items():
            with self.subTest(seed=seed):
                kind = jsonschema.validators.validator_for(schema_of(seed), jsonschema.Draft202012Validator)
                kind(schema_of(seed), format_checker=kind.FORMAT_CHECKER).validate(json.loads(text))
        print(f"{len(finished)} of {GENERATIONS} finished, {len(set(finished.values()))} distinct", file=sys.stderr)
        self.assertGreater(len(finished), 0.9 * GENERATIONS)
