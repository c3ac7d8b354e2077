// The one request that every API, and Python, is translated to.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/engine/request.h"
#include "treadle/text/reply.h"

namespace treadle::chat {

struct PastCall {
  std::string id;  // may be empty
  std::string name;
  Json arguments;  // an object
};

struct Turn {
  enum class Role { system, user, assistant, tool };

  Role role = Role::user;
  std::string text;
  std::string reasoning;
  std::vector<PastCall> calls;
  std::string call_id;  // the call that a tool's turn answers
  std::string name;     // of that tool, or of the speaker
};

struct Function : Tool {
  std::string description;
};

struct Conversation {
  std::vector<Turn> turns;
  bool continues = false;  // the answer goes on from the last turn, which is the assistant's

  std::vector<Function> functions;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string required_function;  // empty is any
  bool parallel_calls = true;

  std::optional<bool> thinks;  // unset leaves it to the template
  std::optional<std::string> effort;
  std::optional<int64_t> thinking_tokens;
  Json::Object template_variables;
};

/// A text, or its token ids.
using Input = std::variant<std::string, std::vector<TokenId>>;

struct Task {
  static constexpr int64_t most_choices = 128;

  std::optional<Conversation> conversation;
  std::vector<Input> prompts;  // without a conversation
  int64_t choices = 1;         // for each prompt
  GenerateOptions options;
  std::optional<Json> schema;  // of the answer
  bool streams = false;
};

}  // namespace treadle::chat
