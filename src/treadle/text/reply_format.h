#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "treadle/text/constraint.h"
#include "treadle/text/reply.h"
#include "treadle/text/reply_parser.h"
#include "treadle/text/text_config.h"

namespace treadle {

/// How a model writes a tool call.
enum class ToolFormat {
  none,          // the template shows none that Treadle knows
  hermes,        // <tool_call>{"name": "f", "arguments": {...}}</tool_call>
  qwen_xml,      // <tool_call><function=f><parameter=key>value</parameter></function></tool_call>
  llama3,        // {"name": "f", "parameters": {...}}
  mistral_list,  // [TOOL_CALLS][{"name": "f", "arguments": {...}}]
  mistral,       // [TOOL_CALLS]f[ARGS]{...}
  gemma4,        // <|tool_call>call:f{key:<|"|>value<|"|>}<tool_call|>
  harmony,       // <|channel|>commentary to=functions.f<|message|>{...}
};

/// "hermes", "qwen_xml", ...
std::string_view name(ToolFormat format);

/// How a model writes its replies, as its chat template implies. Make one for each model: it indexes the vocabulary for
/// its first constraint. Copies share that index, and any thread may use them.
///
/// `prompt` is the rendered prompt, whose end tells whether the reply starts inside reasoning, or after it. Options
/// that the model cannot honour, such as tools without a tool format, are errors, and so is a schema that is invalid
/// (`invalid_argument`), has a keyword that cannot be enforced (`unsupported`) or is too large (`limit`).
class ReplyFormat {
 public:
  /// It needs the tokenizer. Without a template a reply is all content. `tools` replaces the template's format, for a
  /// caller that describes the tools to the model itself.
  explicit ReplyFormat(const TextConfig& text, std::optional<ToolFormat> tools = {});

  ToolFormat tool_format() const;
  /// Whether the model has markers for reasoning.
  bool reasons() const;

  ReplyParser parser(std::string_view prompt, const ReplyOptions& options = {}) const;
  /// Enforces the options on what follows any reasoning. Null where they leave the model free.
  std::shared_ptr<const Constraint> constraint(std::string_view prompt, const ReplyOptions& options) const;
  /// The whole output is one JSON value of this schema: for text that is not a chat reply.
  std::shared_ptr<const Constraint> json_constraint(const Json& schema) const;

 private:
  struct Parts;

  std::shared_ptr<Parts> parts_;
};

}  // namespace treadle
