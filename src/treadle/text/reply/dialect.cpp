#include "treadle/text/reply/dialect.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/grammar/token_index.h"

namespace treadle::replies {
namespace {

struct Spellings {
  std::string_view open;
  std::string_view close;
  std::vector<std::string_view> others;
};

ToolFormat detect_tool_format(std::string_view source) {
  const auto has = [&](std::string_view part) { return source.find(part) != std::string_view::npos; };
  if (has("<|channel|>") && has("<|message|>")) return ToolFormat::harmony;
  if (has("<|tool_call>") && has("<|\"|>")) return ToolFormat::gemma4;
  if (has("[TOOL_CALLS]")) return has("[ARGS]") ? ToolFormat::mistral : ToolFormat::mistral_list;
  if (has("<tool_call>") && has("<function=") && has("<parameter=")) return ToolFormat::qwen_xml;
  const bool has_json_arguments = has(R"("arguments")") || has(R"(\"arguments\")");
  if (has("<tool_call>") && !has("<tool_calls>") && has_json_arguments) return ToolFormat::hermes;
  if (has("<|start_header_id|>") && has(R"("parameters": )")) return ToolFormat::llama3;
  return ToolFormat::none;
}

Spellings call_spellings(ToolFormat format) {
  switch (format) {
    case ToolFormat::hermes:
    case ToolFormat::qwen_xml: return {"<tool_call>", "</tool_call>"};
    case ToolFormat::llama3: return {"<|python_tag|>"};
    case ToolFormat::mistral_list:
    case ToolFormat::mistral: return {"[TOOL_CALLS]", "", {"[CALL_ID]", "[ARGS]"}};
    case ToolFormat::gemma4: return {"<|tool_call>", "<tool_call|>", {"<|\"|>"}};
    default: return {};
  }
}

Spellings reasoning_spellings(ToolFormat format, std::string_view source) {
  if (format == ToolFormat::harmony) {
    return {"<|channel|>analysis<|message|>",
            "<|end|>",
            {"<|channel|>", "<|message|>", "<|start|>", "<|constrain|>", "<|call|>", "<|return|>"}};
  }
  for (const Spellings& known : {Spellings{"<|channel>thought", "<channel|>", {"<|channel>"}},
                                 Spellings{"[THINK]", "[/THINK]"}, Spellings{"<think>", "</think>"}}) {
    if (source.find(known.open) != std::string_view::npos || source.find(known.close) != std::string_view::npos)
      return known;
  }
  return {};
}

const Tokenizer& tokenizer_of(const TextConfig& text) {
  if (!text.tokenizer) fail(ErrorKind::unsupported, "The model has no tokenizer, so its output has no form to follow.");
  return *text.tokenizer;
}

}  // namespace

Dialect::Dialect(const TextConfig& text, std::optional<ToolFormat> named)
    : tokenizer(tokenizer_of(text)), stop_tokens(text.stop_tokens) {
  const std::string_view source = text.chat_template ? text.chat_template->source() : "";
  tools = named.value_or(detect_tool_format(source));
  const Spellings calls = call_spellings(tools);
  const Spellings reasoning = reasoning_spellings(tools, source);
  for (const Spellings& each : {calls, reasoning}) {
    std::vector<std::string_view> all = each.others;
    all.insert(all.end(), {each.open, each.close});
    for (const std::string_view spelling : all) {
      const std::optional<TokenId> id = spelling.empty() ? std::nullopt : tokenizer.find_added(spelling);
      if (id && tokenizer.is_control(*id)) control_markers.push_back(*id);
    }
  }
  reasoning_open = marked(reasoning.open);
  reasoning_close = marked(reasoning.close);
  call_open = marked(calls.open);
  call_close = marked(calls.close);
  if (tools == ToolFormat::gemma4) quote = marked("<|\"|>");
}

std::string Dialect::marked(std::string_view text) const {
  std::string bytes;
  while (!text.empty()) {
    const auto found =
        std::ranges::find_if(control_markers, [&](TokenId id) { return text.starts_with(tokenizer.piece(id)); });
    const std::string_view part = found == control_markers.end() ? text.substr(0, 1) : tokenizer.piece(*found);
    bytes += found == control_markers.end() ? std::string(part) : grammar::control_bytes(part);
    text.remove_prefix(part.size());
  }
  return bytes;
}

bool Dialect::is_marker(TokenId id) const { return std::ranges::count(control_markers, id) > 0; }

Opening Dialect::opening(std::string_view prompt, const ReplyOptions& options) const {
  if (reasoning_open.empty() || options.continues) return Opening::answer;
  if (trimmed(prompt).ends_with(unmarked(reasoning_open))) return Opening::reasoning;
  const bool is_closed = tools != ToolFormat::harmony && trimmed(prompt).ends_with(unmarked(reasoning_close));
  return is_closed ? Opening::answer : Opening::undecided;
}

std::string unmarked(std::string_view text) {
  std::string plain(text);
  std::erase_if(plain, [](char byte) { return byte == '\xFF' || byte == '\xFE'; });
  return plain;
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace treadle::replies
