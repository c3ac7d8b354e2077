#include "treadle/text/reply/call_reader.h"
#include "treadle/text/reply/scanner.h"
#include "treadle/text/reply/sections.h"

namespace treadle::replies {
namespace {

class MarkedSections final : public Sections {
 public:
  MarkedSections(const Dialect& dialect, const ReplyOptions& options, Opening opening, Output& output)
      : dialect_(dialect),
        options_(options),
        output_(output),
        phase_(opening),
        reasoning_({dialect.reasoning_close}),
        content_(may_call(options) ? std::vector{dialect.call_open, dialect.call_close} : std::vector<std::string>()) {}

  void push(char byte) override {
    if (phase_ == Opening::undecided) {
      read_opening(byte);
    } else if (phase_ == Opening::reasoning) {
      read_reasoning(byte);
    } else if (call_) {
      read_call(byte);
    } else {
      read_content(byte);
    }
  }

  void finish() override {
    if (phase_ == Opening::undecided) start_without_reasoning();
    output_.reasoning(reasoning_.release());
    if (call_) end_call();
    const std::string held = content_.release();
    if (!after_call_ || !dialect_.call_close.starts_with(held)) output_.content(held);
  }

  bool in_reasoning() const override { return phase_ == Opening::reasoning; }

 private:
  void start_without_reasoning() {
    phase_ = Opening::answer;
    for (const char byte : std::exchange(held_, {})) push(byte);
  }

  void read_opening(char byte) {
    if (leading_space_ == held_.size() && is_space(byte)) ++leading_space_;
    held_ += byte;
    const std::string_view text = std::string_view(held_).substr(leading_space_);
    if (text == dialect_.reasoning_open) {
      phase_ = Opening::reasoning;
      held_.clear();
    } else if (!dialect_.reasoning_open.starts_with(text)) {
      start_without_reasoning();
    }
  }

  void read_reasoning(char byte) {
    const Scanner::Step step = reasoning_.push(byte);
    output_.reasoning(step.text);
    if (step.marker.empty()) return;
    phase_ = Opening::answer;
    output_.start_answer();
  }

  /// Llama 3 marks no call: an answer that begins with an object may be one.
  bool may_start_bare_call() const {
    return dialect_.tools == ToolFormat::llama3 && may_call(options_) && !options_.continues &&
           output_.reply().content.empty() && !content_.holds_text();
  }

  void read_content(char byte) {
    if (may_start_bare_call() && byte == ';' && after_call_) return;
    if (may_start_bare_call() && byte == '{') {
      start_call("");
      return read_call(byte);
    }
    const Scanner::Step step = content_.push(byte);
    output_.content(step.text);
    if (!trimmed(step.text).empty()) after_call_ = false;
    if (step.marker.empty()) return;
    if (step.marker == dialect_.call_open) {
      start_call(step.marker);
    } else if (!after_call_) {
      output_.content(step.marker);
    }
  }

  std::unique_ptr<CallReader> call_reader() const {
    switch (dialect_.tools) {
      case ToolFormat::qwen_xml: return xml_call_reader(output_, dialect_, options_.tools);
      case ToolFormat::llama3: return json_call_reader(output_, options_.tools);
      case ToolFormat::mistral_list: return json_list_reader(output_);
      case ToolFormat::mistral: return mistral_call_reader(output_, dialect_);
      case ToolFormat::gemma4: return gemma_call_reader(output_, dialect_);
      default: return json_call_reader(output_);
    }
  }

  void start_call(std::string_view marker) {
    call_ = call_reader();
    held_ = marker;
    calls_before_ = output_.reply().calls.size();
  }

  void read_call(char byte) {
    const Status status = call_->push(byte);
    if (output_.reply().calls.size() > calls_before_) {
      calls_before_ = output_.reply().calls.size();
      after_call_ = true;
      held_.clear();
    } else if (status != Status::ended_before && !output_.in_call()) {
      held_ += byte;
    }
    if (status == Status::more) return;
    end_call();
    if (status == Status::ended_before) read_content(byte);
  }

  void end_call() {
    // What made no call is content, but for the punctuation of a list.
    if (!after_call_ || held_.find_first_not_of("}], \t\r\n") != std::string::npos) {
      output_.content(held_);
      after_call_ = false;
    }
    output_.end_call();
    held_.clear();
    call_.reset();
  }

  const Dialect& dialect_;
  const ReplyOptions& options_;
  Output& output_;
  Opening phase_;
  Scanner reasoning_;
  Scanner content_;
  std::unique_ptr<CallReader> call_;
  std::string held_;  // what may yet turn out to be content: the opening, or a call that has no name so far
  size_t leading_space_ = 0;
  size_t calls_before_ = 0;
  bool after_call_ = false;
};

}  // namespace

std::unique_ptr<Sections> marked_sections(const Dialect& dialect, const ReplyOptions& options, Opening opening,
                                          Output& output) {
  return std::make_unique<MarkedSections>(dialect, options, opening, output);
}

}  // namespace treadle::replies
