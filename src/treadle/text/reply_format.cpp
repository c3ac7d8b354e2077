#include "treadle/text/reply_format.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "treadle/base/format.h"
#include "treadle/text/grammar/grammar_constraint.h"
#include "treadle/text/grammar/schema_grammar.h"
#include "treadle/text/reply/reply_grammar.h"
#include "treadle/text/reply/sections.h"

namespace treadle {
namespace {

using replies::may_call;
using replies::must_call;

void check_tool_names(const ReplyOptions& options) {
  constexpr size_t longest = 128;
  std::set<std::string_view> names;
  for (const Tool& tool : options.tools) {
    if (tool.name.empty() || tool.name.size() > longest ||
        tool.name.find_first_of(" \t\r\n<>{}[]\"") != std::string::npos) {
      fail(ErrorKind::invalid_argument,
           "A tool's name must have 1 to {} bytes and no space, quote or bracket, but one is {}.", longest,
           Json(tool.name.substr(0, 2 * longest)).dump());
    }
    if (!names.insert(tool.name).second) fail(ErrorKind::invalid_argument, "Two tools are named {}.", tool.name);
  }
  if (!options.required_tool.empty() && !names.contains(options.required_tool))
    fail(ErrorKind::invalid_argument, "The required tool {} is not among the tools.", options.required_tool);
}

void check(const ReplyOptions& options, ToolFormat format) {
  check_tool_names(options);
  if (must_call(options) && options.tools.empty())
    fail(ErrorKind::invalid_argument, "A tool call is required, but there are no tools.");
  if (may_call(options) && format == ToolFormat::none)
    fail(ErrorKind::unsupported, "The model's chat template has no format for tool calls that Treadle knows.");
  if (options.max_reasoning_tokens.value_or(0) < 0)
    fail(ErrorKind::invalid_argument, "The limit on reasoning tokens must not be negative.");
  if (options.continues && (options.schema || must_call(options))) {
    fail(ErrorKind::unsupported,
         "A schema or a required tool call cannot be enforced on a reply that has been begun. Leave out one of them.");
  }
}

bool limits_calls(const ReplyOptions& options, ToolFormat format) {
  if (options.tools.empty() || format == ToolFormat::none) return false;
  return !may_call(options) || must_call(options) || !options.parallel_calls ||
         std::ranges::any_of(options.tools, &Tool::strict);
}

}  // namespace

std::string_view name(ToolFormat format) {
  constexpr std::array names = {"none", "hermes", "qwen_xml", "llama3", "mistral_list", "mistral", "gemma4", "harmony"};
  return names[static_cast<size_t>(format)];
}

struct ReplyFormat::Parts {
  std::shared_ptr<const Constraint> compile(grammar::Grammar grammar) {
    std::call_once(indexed, [&] {
      index = std::make_shared<const grammar::TokenIndex>(dialect->tokenizer, dialect->stop_tokens);
    });
    return grammar_constraint(std::move(grammar), index);
  }

  std::shared_ptr<const replies::Dialect> dialect;
  std::once_flag indexed;
  std::shared_ptr<const grammar::TokenIndex> index;
};

ReplyFormat::ReplyFormat(const TextConfig& text, std::optional<ToolFormat> tools) : parts_(std::make_shared<Parts>()) {
  parts_->dialect = std::make_shared<const replies::Dialect>(text, tools);
}

ToolFormat ReplyFormat::tool_format() const { return parts_->dialect->tools; }

bool ReplyFormat::reasons() const { return !parts_->dialect->reasoning_open.empty(); }

ReplyParser ReplyFormat::parser(std::string_view prompt, const ReplyOptions& options) const {
  check(options, tool_format());
  return replies::make_parser(parts_->dialect, options, parts_->dialect->opening(prompt, options));
}

std::shared_ptr<const Constraint> ReplyFormat::constraint(std::string_view prompt, const ReplyOptions& options) const {
  check(options, tool_format());
  const replies::Opening opening = parts_->dialect->opening(prompt, options);
  const bool is_capped = options.max_reasoning_tokens && opening != replies::Opening::answer;
  if (!is_capped && !options.schema && !limits_calls(options, tool_format())) return nullptr;
  std::shared_ptr<const Constraint> rules = parts_->compile(reply_grammar(*parts_->dialect, options, opening));
  return is_capped ? cap_reasoning(rules, parts_->dialect, opening, *options.max_reasoning_tokens) : rules;
}

std::shared_ptr<const Constraint> ReplyFormat::json_constraint(const Json& schema) const {
  grammar::Grammar rules;
  grammar::Spelling spelling(rules);
  rules.accept(add_value(rules, spelling, spelling.space(0), schema, {.name = "The schema"}));
  return parts_->compile(std::move(rules));
}

}  // namespace treadle
