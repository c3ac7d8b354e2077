"""Gets an answer that is JSON of a given schema."""

import treadle

schema = {
    "type": "object",
    "properties": {"capital": {"type": "string", "maxLength": 20}, "continent": {"enum": ["Africa", "Asia", "Europe"]}},
    "required": ["capital", "continent"],
    "additionalProperties": False,
}

model = treadle.Model("HuggingFaceTB/SmolLM2-135M-Instruct")
question = "What is the capital of France, and on which continent? Answer in JSON."
print(model.chat(question, schema=schema, temperature=0).json())
