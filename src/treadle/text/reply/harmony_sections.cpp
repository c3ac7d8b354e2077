#include "treadle/text/reply/scanner.h"
#include "treadle/text/reply/sections.h"

namespace treadle::replies {
namespace {

/// The word that follows `label` in a header.
std::string word_after(std::string_view header, std::string_view label) {
  const size_t found = header.find(label);
  if (found == std::string_view::npos) return {};
  header.remove_prefix(found + label.size());
  return std::string(header.substr(0, header.find_first_of(" \n<")));
}

class HarmonySections final : public Sections {
 public:
  HarmonySections(const Dialect& dialect, const ReplyOptions& options, Opening opening, Output& output)
      : output_(output),
        may_call_(may_call(options)),
        message_(dialect.marked("<|message|>")),
        ends_({dialect.marked("<|end|>"), dialect.marked("<|call|>"), dialect.marked("<|return|>"),
               dialect.marked("<|start|>")}) {
    if (opening != Opening::undecided) part_ = opening == Opening::reasoning ? Part::reasoning : Part::content;
  }

  void push(char byte) override {
    if (part_ == Part::header) return read_header(byte);
    const Scanner::Step step = ends_.push(byte);
    write(step.text);
    if (step.marker.empty()) return;
    output_.end_call();
    part_ = Part::header;
  }

  void finish() override {
    write(ends_.release());
    const std::string header = unmarked(header_);
    const bool is_header = header.find("<|") != std::string::npos || trimmed(header).starts_with("to=");
    if (!is_header) output_.content(header);
  }

  bool in_reasoning() const override { return part_ == Part::reasoning; }

 private:
  enum class Part { header, reasoning, content, arguments };

  static constexpr size_t longest_header = 400;

  void read_header(char byte) {
    header_ += byte;
    if (header_.ends_with(message_)) return start_message(unmarked(std::exchange(header_, {})));
    const bool is_whole_character = static_cast<uint8_t>(byte) < 0x80;
    if (header_.size() < longest_header || !is_whole_character) return;
    part_ = Part::content;  // the model wrote no header
    write(std::exchange(header_, {}));
  }

  void start_message(std::string_view header) {
    constexpr std::string_view group = "functions.";
    std::string recipient = word_after(header, "to=");
    if (recipient.starts_with(group)) recipient.erase(0, group.size());
    if (may_call_ && !recipient.empty()) {
      part_ = Part::arguments;
      output_.start_call(recipient);
    } else {
      part_ = word_after(header, "<|channel|>") == "analysis" ? Part::reasoning : Part::content;
    }
  }

  void write(std::string_view text) {
    if (part_ == Part::reasoning) output_.reasoning(text);
    if (part_ == Part::content) output_.content(text);
    if (part_ == Part::arguments) output_.arguments(text);
  }

  Output& output_;
  bool may_call_;
  std::string message_;
  Scanner ends_;
  Part part_ = Part::header;
  std::string header_;
};

}  // namespace

std::unique_ptr<Sections> harmony_sections(const Dialect& dialect, const ReplyOptions& options, Opening opening,
                                           Output& output) {
  return std::make_unique<HarmonySections>(dialect, options, opening, output);
}

}  // namespace treadle::replies
