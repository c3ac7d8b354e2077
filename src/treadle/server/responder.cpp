#include "treadle/server/responder.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"

namespace treadle::server {

void Responder::begin() {
  if (!setup_.streams) return;
  stream_ = setup_.writer.get();
  setup_.call->begin(stream_->content_type(), stream_->ping(answer_),
                     [self = shared_from_this()](const HttpError& error) {
                       self->stream_->fail(self->answer_, error);
                       return self->stream_->take();
                     });
}

void Responder::apply(const std::vector<Update>& updates) {
  for (const Update& update : updates) {
    Choice& choice = answer_.choices[update.choice];
    if (timing_.first_token_ms == 0) timing_.first_token_ms = update.first_token_ms - setup_.call->arrival_ms();
    if (update.start) start_choice(choice, *update.start);
    for (const Piece& piece : update.pieces) add_piece(choice, piece);
    if (update.end) finish_choice(choice, *update.end);
  }
  if (finished_ == answer_.choices.size()) return finish();
  if (stream_ != nullptr) setup_.call->write(stream_->take());
}

void Responder::start_choice(Choice& choice, const Result& result) {
  if (choice.index % setup_.choices_per_prompt == 0) answer_.cached_tokens += result.cached_tokens;
  choice.prompt_tokens = result.prompt_tokens;
  choice.prompt_logprobs = result.prompt_logprobs;
  if (stream_ != nullptr) stream_->start_choice(answer_, choice);
}

void Responder::add_piece(Choice& choice, const Piece& piece) {
  ++answer_.output_tokens;
  if (piece.logprobs && std::ranges::count(setup_.stop_tokens, piece.token) == 0) {
    choice.logprobs.push_back(*piece.logprobs);
  }
  if (!setup_.parsers.empty()) {
    for (const ReplyDelta& delta : setup_.parsers[choice.index].push(piece.token)) add_delta(choice, delta);
  } else if (!piece.text.empty()) {
    add_delta(choice, {.text = piece.text});
  }
}

void Responder::add_delta(Choice& choice, const ReplyDelta& delta) {
  using Kind = ReplyDelta::Kind;
  const bool names_call = delta.kind == Kind::call;
  Block::Kind kind = Block::Kind::call;
  if (delta.kind == Kind::content) kind = Block::Kind::text;
  if (delta.kind == Kind::reasoning) kind = Block::Kind::reasoning;

  if (names_call || choice.blocks.empty() || choice.blocks.back().kind != kind) {
    if (stream_ != nullptr && !choice.blocks.empty()) stream_->close_block(answer_, choice);
    choice.blocks.push_back({.kind = kind, .name = names_call ? delta.text : "", .id = random_id()});
    if (stream_ != nullptr) stream_->open_block(answer_, choice);
  }
  if (names_call) return;
  choice.blocks.back().text += delta.text;
  if (stream_ != nullptr) stream_->extend_block(answer_, choice, delta.text);
}

void Responder::finish_choice(Choice& choice, const Result& result) {
  choice.stop_string = result.stop_string;
  Ending ending = result.finish_reason == FinishReason::length ? Ending::length : Ending::stop;
  if (!setup_.parsers.empty()) {
    ReplyParser& parser = setup_.parsers[choice.index];
    for (const ReplyDelta& delta : parser.finish()) add_delta(choice, delta);
    answer_.reasoning_tokens += parser.reasoning_tokens();
    const std::vector<ToolCall>& calls = parser.reply().calls;
    if (ending == Ending::stop && std::ranges::any_of(calls, &ToolCall::complete)) ending = Ending::tool_calls;
  }
  choice.ending = ending;
  ++finished_;
  answer_.prompt_ms = std::max(answer_.prompt_ms, result.prompt_ms);
  answer_.decode_ms = std::max(answer_.decode_ms, result.decode_ms);
  if (result.tokens.size() > 1) {
    timing_.between_tokens_ms = result.decode_ms / static_cast<double>(result.tokens.size() - 1);
  }
  if (stream_ == nullptr) return;
  if (!choice.blocks.empty()) stream_->close_block(answer_, choice);
  stream_->finish_choice(answer_, choice);
}

void Responder::finish() {
  answer_.total_ms = timing_.total_ms = now_ms() - setup_.call->arrival_ms();
  setup_.metrics.time_answer(answer_.model, timing_);
  const std::string note = formatted("{}: {} tokens in ({} cached), {} out", answer_.model, answer_.prompt_tokens,
                                     answer_.cached_tokens, answer_.output_tokens);
  if (stream_ == nullptr) return setup_.call->send(json_response(setup_.writer->whole(answer_)), note);
  stream_->finish(answer_);
  setup_.call->write(stream_->take());
  setup_.call->end(note);
}

}  // namespace treadle::server
