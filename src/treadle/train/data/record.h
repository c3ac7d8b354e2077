#pragma once

#include <string>
#include <variant>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::train {

struct Document {
  std::string text;
};

/// Text and its continuation, with no template around them.
struct Completion {
  std::string prompt;
  std::string completion;
};

struct Chat {
  Json::Array messages;         // as the server hands them to a template
  std::vector<size_t> answers;  // the places of the messages to learn; there is at least one
  Json variables;               // the template's others, such as `tools`
};

using Record = std::variant<Document, Completion, Chat>;

/// Reads `text`, `messages`, prompt and completion, Alpaca or ShareGPT. With `raw`, a prompt and its completion or an
/// instruction and its output stay a `Completion`, and otherwise they become a `Chat`.
Record parse_record(const Json& record, bool raw);

}  // namespace treadle::train
