#include "treadle/text/reply/output.h"

#include <utility>

#include "treadle/text/reply/call_reader.h"
#include "treadle/text/reply/dialect.h"

namespace treadle::replies {

using Kind = ReplyDelta::Kind;

void Output::add(Kind kind, std::string& whole, std::string_view text) {
  if (text.empty()) return;
  whole += text;
  if (kind == Kind::call || deltas_.empty() || deltas_.back().kind != kind)
    deltas_.push_back({.kind = kind, .call = in_call_ ? reply_.calls.size() - 1 : 0});
  deltas_.back().text += text;
}

void Output::reasoning(std::string_view text) {
  for (const char byte : unmarked(text)) {
    if (is_space(byte) && reply_.reasoning.empty()) continue;
    reasoning_space_ += byte;
    if (!is_space(byte)) add(Kind::reasoning, reply_.reasoning, std::exchange(reasoning_space_, {}));
  }
}

void Output::content(std::string_view text) {
  for (const char byte : text) {
    const bool is_control = in_control_token_ || byte == '\xFF';
    in_control_token_ = is_control && byte != '\xFE';
    if (is_control || (is_space(byte) && trims_content_ && reply_.content.empty())) continue;
    content_space_ += byte;
    if (!is_space(byte) || !may_call_) add(Kind::content, reply_.content, std::exchange(content_space_, {}));
  }
}

void Output::start_call(std::string_view name) {
  trims_content_ = in_call_ = true;
  if (reply_.content.empty()) content_space_.clear();
  add(Kind::call, reply_.calls.emplace_back().name, name);
}

void Output::arguments(std::string_view json) { add(Kind::arguments, reply_.calls.back().arguments, unmarked(json)); }

void Output::end_call() {
  if (!std::exchange(in_call_, false)) return;
  const std::optional<Json> parsed = parsed_json(reply_.calls.back().arguments);
  reply_.calls.back().complete = parsed && parsed->is_object();
}

void Output::finish() {
  end_call();
  if (reply_.calls.empty()) add(Kind::content, reply_.content, std::exchange(content_space_, {}));
}

std::vector<ReplyDelta> Output::take_deltas() { return std::exchange(deltas_, {}); }

}  // namespace treadle::replies
