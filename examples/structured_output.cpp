// Gets an answer that is JSON of a given schema.
#include <treadle/engine/engine.h>
#include <treadle/models/load.h>
#include <treadle/text/reply_format.h>

#include <iostream>

using namespace treadle;

int main() {
  const Json schema = Json::parse(R"({
    "type": "object",
    "properties": {"capital": {"type": "string", "maxLength": 20}, "continent": {"enum": ["Africa", "Asia", "Europe"]}},
    "required": ["capital", "continent"],
    "additionalProperties": false
  })",
                                  "the schema");

  Engine engine(load_model("HuggingFaceTB/SmolLM2-135M-Instruct"));
  const ReplyFormat format(*engine.model().text);
  Stream answer = engine.chat({{"user", "What is the capital of France, and on which continent? Answer in JSON."}},
                              {.temperature = 0, .constraint = format.json_constraint(schema)});
  std::cout << Json::parse(answer.wait().text, "the answer").dump() << "\n";
}
