// The calls of Hermes, Llama 3 and Mistral, whose arguments are JSON already.
#include <algorithm>
#include <utility>

#include "treadle/text/reply/call_reader.h"

namespace treadle::replies {
namespace {

/// Follows the brackets and strings of JSON text.
struct Nesting {
  /// False for the start of a marker outside any string: the model has left its JSON unfinished.
  bool push(char byte) {
    if (in_string) {
      in_string = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
      return true;
    }
    in_string = byte == '"';
    depth += static_cast<int>(byte == '{' || byte == '[') - static_cast<int>(byte == '}' || byte == ']');
    return byte != '<' && byte != '\xFF';
  }

  int depth = 0;
  bool in_string = false;
  bool escaped = false;
};

class JsonCall final : public CallReader {
 public:
  JsonCall(Output& output, std::span<const Tool> only) : output_(output), only_(only) {}

  Status push(char byte) override {
    if (nesting_.depth == 0) {
      if (byte == '{') nesting_.push(byte);
      return byte == '{' || is_space(byte) ? Status::more : Status::ended_before;
    }
    const bool is_outermost = nesting_.depth == 1 && !nesting_.in_string;
    if (!nesting_.push(byte)) return Status::ended_before;
    if (!is_outermost) {
      add(byte);
    } else if (byte == ',' || nesting_.depth == 0) {
      return end_member();
    } else if (byte == ':') {
      return end_key() ? Status::more : Status::ended;
    } else if (!is_space(byte)) {
      streams_ = byte == '{' && is_arguments() && output_.in_call() && !has_arguments();
      add(byte);
    }
    return Status::more;
  }

 private:
  bool is_arguments() const { return key_ == "arguments" || key_ == "parameters"; }
  bool has_arguments() const { return !output_.reply().calls.back().arguments.empty(); }

  void add(char byte) {
    if (streams_) return output_.arguments({&byte, 1});
    text_ += byte;
  }

  bool end_key() {
    const std::optional<Json> key = parsed_json(std::exchange(text_, {}));
    key_ = key && key->is_string() ? key->string() : "";
    return output_.in_call() || is_arguments() || key_ == "name" || key_ == "type" || key_ == "id";
  }

  Status end_member() {
    const std::string text = std::exchange(text_, {});
    const std::optional<Json> value = text.empty() ? std::nullopt : parsed_json(text);
    const bool is_string = value && value->is_string();
    if (is_arguments() && !text.empty() && text != "null") held_arguments_ = is_string ? value->string() : text;
    if (key_ == "name" && !output_.in_call()) {
      if (!is_string || value->string().empty()) return Status::ended;
      if (!only_.empty() && std::ranges::count(only_, value->string(), &Tool::name) == 0) return Status::ended;
      output_.start_call(value->string());
    }
    streams_ = false;
    key_.clear();
    if (nesting_.depth == 0 && held_arguments_.empty()) held_arguments_ = "{}";
    if (output_.in_call() && !has_arguments()) output_.arguments(held_arguments_);
    return nesting_.depth == 0 ? Status::ended : Status::more;
  }

  Output& output_;
  std::span<const Tool> only_;
  Nesting nesting_;
  std::string key_;
  std::string text_;            // of the key or the value so far
  std::string held_arguments_;  // those that came before the name, or as a string
  bool streams_ = false;
};

class JsonList final : public CallReader {
 public:
  explicit JsonList(Output& output) : output_(output) {}

  Status push(char byte) override {
    if (!call_ && byte == '{') call_.emplace(output_, std::span<const Tool>());
    if (!call_) {
      if (byte == ']') return Status::ended;
      const bool opens = byte == '[' && !std::exchange(opened_, true);
      return opens || byte == ',' || is_space(byte) ? Status::more : Status::ended_before;
    }
    const Status status = call_->push(byte);
    if (status != Status::ended || !output_.in_call()) return status;
    output_.end_call();
    call_.reset();
    return Status::more;
  }

 private:
  Output& output_;
  std::optional<JsonCall> call_;
  bool opened_ = false;
};

class MistralCall final : public CallReader {
 public:
  MistralCall(Output& output, const Dialect& dialect)
      : output_(output), name_("", dialect.marked("[ARGS]")), id_marker_(dialect.marked("[CALL_ID]")) {}

  Status push(char byte) override {
    if (!output_.in_call()) {
      const Status status = name_.push(byte);
      if (status != Status::ended || name_.name().starts_with(id_marker_)) return status;
      output_.start_call(unmarked(name_.name().substr(0, name_.name().find(id_marker_))));
      return Status::more;
    }
    if (nesting_.depth == 0 && is_space(byte)) return Status::more;
    if ((nesting_.depth == 0 && byte != '{') || !nesting_.push(byte)) return Status::ended_before;
    output_.arguments({&byte, 1});
    return nesting_.depth == 0 ? Status::ended : Status::more;
  }

 private:
  Output& output_;
  NameReader name_;
  std::string id_marker_;
  Nesting nesting_;
};

}  // namespace

std::unique_ptr<CallReader> json_call_reader(Output& output, std::span<const Tool> only) {
  return std::make_unique<JsonCall>(output, only);
}

std::unique_ptr<CallReader> json_list_reader(Output& output) { return std::make_unique<JsonList>(output); }

std::unique_ptr<CallReader> mistral_call_reader(Output& output, const Dialect& dialect) {
  return std::make_unique<MistralCall>(output, dialect);
}

}  // namespace treadle::replies
