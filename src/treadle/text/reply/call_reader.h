// Readers of what follows the marker of a tool call. Each takes a byte at a time, so no split of the text can matter.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "treadle/text/reply/dialect.h"
#include "treadle/text/reply/output.h"

namespace treadle::replies {

enum class Status {
  more,
  ended,         // with this byte
  ended_before,  // this byte is not part of it
};

/// Gives the output a call and its arguments. If it ends without starting one, what it read was content.
class CallReader {
 public:
  virtual ~CallReader() = default;

  virtual Status push(char byte) = 0;
};

/// `{"name": ..., "arguments": ...}`. Where `only` is not empty, an object that names none of those tools is no call.
std::unique_ptr<CallReader> json_call_reader(Output& output, std::span<const Tool> only = {});
std::unique_ptr<CallReader> json_list_reader(Output& output);
std::unique_ptr<CallReader> mistral_call_reader(Output& output, const Dialect& dialect);
std::unique_ptr<CallReader> gemma_call_reader(Output& output, const Dialect& dialect);
std::unique_ptr<CallReader> xml_call_reader(Output& output, const Dialect& dialect, std::span<const Tool> tools);

/// Reads a word between two fixed texts, such as the `f` of `<function=f>`, after any white space.
class NameReader {
 public:
  NameReader(std::string before, std::string after) : before_(std::move(before)), after_(std::move(after)) {}

  Status push(char byte);
  std::string name() const { return text_.substr(before_.size(), text_.size() - before_.size() - after_.size()); }

 private:
  std::string before_;
  std::string after_;
  std::string text_;
};

std::optional<Json> parsed_json(std::string_view text);
/// The same, but it also knows Python's True, False and None, which templates print.
std::optional<Json> parsed_value(std::string_view text);
/// As it stands between the quotes of a JSON string. It may be part of a character.
std::string json_escaped(std::string_view bytes);

}  // namespace treadle::replies
