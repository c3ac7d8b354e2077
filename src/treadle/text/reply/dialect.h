#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "treadle/text/reply_format.h"

namespace treadle::replies {

/// Where a reply starts.
enum class Opening {
  undecided,  // it may begin with reasoning
  reasoning,
  answer,
};

/// The markers in a model's replies, as parsers and grammars see them. One that the model lacks is empty.
struct Dialect {
  Dialect(const TextConfig& text, std::optional<ToolFormat> named);

  /// Spellings such as "<|channel|>final", in which each marker that is a control token becomes its bytes.
  std::string marked(std::string_view text) const;
  bool is_marker(TokenId id) const;
  Opening opening(std::string_view prompt, const ReplyOptions& options) const;

  Tokenizer tokenizer;
  std::vector<TokenId> stop_tokens;
  ToolFormat tools = ToolFormat::none;
  std::vector<TokenId> control_markers;
  std::string reasoning_open;
  std::string reasoning_close;
  std::string call_open;
  std::string call_close;
  std::string quote;  // around Gemma's strings
};

/// Without the bytes that set control tokens apart.
std::string unmarked(std::string_view text);

inline bool is_space(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }
std::string_view trimmed(std::string_view text);

/// Whether the reply may hold calls.
inline bool may_call(const ReplyOptions& options) {
  return !options.tools.empty() && (options.tool_choice != ToolChoice::none || !options.required_tool.empty());
}

inline bool must_call(const ReplyOptions& options) {
  return options.tool_choice == ToolChoice::required || !options.required_tool.empty();
}

}  // namespace treadle::replies
