// What is asked of an assistant's reply, and its parts: reasoning, content and tool calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "treadle/base/json.h"

namespace treadle {

struct Tool {
  std::string name;
  Json parameters;      // a JSON Schema of an object; null takes no arguments
  bool strict = false;  // its calls follow `parameters` even where the model chooses whether to call
};

enum class ToolChoice { automatic, none, required };

struct ReplyOptions {
  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string required_tool;  // where set, the reply is one call of this tool, whatever `tool_choice` says
  bool parallel_calls = true;
  /// The JSON Schema of the content. `{"type": "object"}` is JSON mode.
  std::optional<Json> schema;
  /// Reasoning that reaches this length is closed, and the answer follows. 0 allows none.
  std::optional<int64_t> max_reasoning_tokens;
  std::vector<std::string> stop;  // the request's stop strings, which the parser leaves out
  bool continues = false;         // the prompt ends inside the reply's content, which the user has begun
};

struct ToolCall {
  std::string name;
  std::string arguments;  // JSON text, whatever the model's own notation
  bool complete = false;  // it was not cut off, and `arguments` is a valid JSON object
};

struct Reply {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
};

/// The next bit of a reply.
struct ReplyDelta {
  enum class Kind {
    reasoning,
    content,
    call,       // a call begins, and `text` is the whole name of its tool
    arguments,  // more of the latest call's arguments
  };

  Kind kind = Kind::content;
  std::string text;  // whole UTF-8, never empty
  size_t call = 0;   // for the last two kinds, the index in `Reply::calls`
};

}  // namespace treadle
