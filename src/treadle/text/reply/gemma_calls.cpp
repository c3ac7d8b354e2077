// Gemma 4's calls, such as call:f{city:<|"|>Oslo<|"|>,days:[1,2]}, turned into JSON as they come.
#include "treadle/text/reply/call_reader.h"
#include "treadle/text/reply/scanner.h"

namespace treadle::replies {
namespace {

class GemmaCall final : public CallReader {
 public:
  GemmaCall(Output& output, const Dialect& dialect)
      : output_(output), dialect_(dialect), structure_({dialect.quote, dialect.call_close}), string_({dialect.quote}) {}

  Status push(char byte) override {
    if (!output_.in_call()) {
      const Status status = name_.push(byte);
      if (status != Status::ended) return status;
      output_.start_call(unmarked(name_.name()));
      read_structure('{');
      return Status::more;
    }
    const Scanner::Step step = (in_string_ ? string_ : structure_).push(byte);
    if (in_string_) {
      output_.arguments(json_escaped(step.text));
    } else {
      for (const char each : step.text) read_structure(each);
    }
    if (step.marker == dialect_.quote) {
      output_.arguments("\"");
      in_string_ = !in_string_;
    }
    return open_.empty() || step.marker == dialect_.call_close ? Status::ended : Status::more;
  }

 private:
  void end_word(bool is_key) {
    const std::string word = unmarked(trimmed(std::exchange(word_, {})));
    if (word.empty()) return;
    const std::optional<Json> value = parsed_value(word);
    if (!value || (is_key && !value->is_string())) return output_.arguments(Json(word).dump());
    output_.arguments(value->is_number() ? word : value->dump());
  }

  void read_structure(char byte) {
    const bool ends_key = byte == ':' && expects_key_;
    if (!ends_key && std::string_view("{}[],").find(byte) == std::string_view::npos) {
      word_ += byte;
      return;
    }
    end_word(ends_key);
    output_.arguments({&byte, 1});
    if (byte == '{' || byte == '[') open_ += byte;
    if ((byte == '}' || byte == ']') && !open_.empty()) open_.pop_back();
    expects_key_ = (byte == '{' || byte == ',') && open_.ends_with('{');
  }

  Output& output_;
  const Dialect& dialect_;
  NameReader name_{"call:", "{"};
  Scanner structure_;
  Scanner string_;
  std::string open_;  // brackets
  std::string word_;  // a bare key or value so far
  bool in_string_ = false;
  bool expects_key_ = false;
};

}  // namespace

std::unique_ptr<CallReader> gemma_call_reader(Output& output, const Dialect& dialect) {
  return std::make_unique<GemmaCall>(output, dialect);
}

}  // namespace treadle::replies
