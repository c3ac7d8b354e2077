#include "treadle/text/reply_parser.h"

#include <algorithm>

#include "treadle/text/grammar/token_index.h"
#include "treadle/text/reply/sections.h"
#include "treadle/text/text_stream.h"

namespace treadle {

class ReplyParser::Reader {
 public:
  Reader(std::shared_ptr<const replies::Dialect> dialect, ReplyOptions options, replies::Opening opening)
      : output(replies::may_call(options)),
        dialect_(std::move(dialect)),
        options_(std::move(options)),
        text_(dialect_->tokenizer, options_.stop, !options_.continues) {
    const auto make = dialect_->tools == ToolFormat::harmony ? replies::harmony_sections : replies::marked_sections;
    sections_ = make(*dialect_, options_, opening, output);
  }

  void push(TokenId id) {
    if (text_.stopped()) return;
    const bool was_reasoning = sections_->in_reasoning();
    if (dialect_->is_marker(id)) {
      read(text_.finish() + grammar::control_bytes(dialect_->tokenizer.piece(id)));
      text_ = TextStream(dialect_->tokenizer, options_.stop, false);
    } else if (std::ranges::count(dialect_->stop_tokens, id) == 0) {
      read(text_.push(id));
    }
    if (was_reasoning || sections_->in_reasoning()) ++reasoning_tokens;
  }

  void finish() {
    read(text_.finish());
    sections_->finish();
    output.finish();
  }

  replies::Output output;
  int64_t reasoning_tokens = 0;

 private:
  void read(std::string_view bytes) {
    for (const char byte : bytes) sections_->push(byte);
  }

  std::shared_ptr<const replies::Dialect> dialect_;
  ReplyOptions options_;
  TextStream text_;  // since the last marker that is a control token
  std::unique_ptr<replies::Sections> sections_;
};

ReplyParser::ReplyParser(std::unique_ptr<Reader> reader) : reader_(std::move(reader)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyDelta> ReplyParser::push(TokenId id) {
  reader_->push(id);
  return reader_->output.take_deltas();
}

std::vector<ReplyDelta> ReplyParser::finish() {
  reader_->finish();
  return reader_->output.take_deltas();
}

const Reply& ReplyParser::reply() const { return reader_->output.reply(); }
int64_t ReplyParser::reasoning_tokens() const { return reader_->reasoning_tokens; }

ReplyParser replies::make_parser(std::shared_ptr<const Dialect> dialect, const ReplyOptions& options, Opening opening) {
  return ReplyParser(std::make_unique<ReplyParser::Reader>(std::move(dialect), options, opening));
}

}  // namespace treadle
