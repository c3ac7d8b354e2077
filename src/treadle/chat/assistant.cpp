#include "treadle/chat/assistant.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/model_text.h"
#include "treadle/engine/result_json.h"

namespace treadle::chat {
namespace {

using Object = Json::Object;

Json logprobs_json(const Logprobs& position) {
  Json::Array top;
  for (const TokenLogprob& entry : position.top) top.emplace_back(Json::Array{entry.token, entry.logprob});
  return Object{{"token", position.chosen.token}, {"logprob", position.chosen.logprob}, {"top", std::move(top)}};
}

Json logprobs_json(const std::vector<Logprobs>& positions) {
  Json::Array list;
  for (const Logprobs& position : positions) list.push_back(logprobs_json(position));
  return list;
}

void add_deltas(ReplyPiece& piece, const std::vector<ReplyDelta>& deltas) {
  for (const ReplyDelta& delta : deltas) {
    if (delta.kind == ReplyDelta::Kind::content) piece.text += delta.text;
    if (delta.kind == ReplyDelta::Kind::reasoning) piece.reasoning += delta.text;
  }
}

}  // namespace

Json ReplyPiece::to_json() const {
  return Object{{"token", token},
                {"text", text},
                {"reasoning", reasoning},
                {"logprobs", logprobs ? logprobs_json(*logprobs) : Json()}};
}

std::optional<ReplyPiece> Answer::poll() {
  std::optional<Piece> taken = stream_.poll();
  if (!taken) return std::nullopt;
  ReplyPiece piece = {std::move(*taken)};
  if (piece.logprobs) logprobs_.push_back(*piece.logprobs);
  if (!parser_) return piece;
  piece.text.clear();
  add_deltas(piece, parser_->push(piece.token));
  if (++polled_ == stream_.result().tokens.size() && finished()) add_deltas(piece, close());
  return piece;
}

std::vector<ReplyDelta> Answer::close() {
  return std::exchange(closed_, true) ? std::vector<ReplyDelta>() : parser_->finish();
}

Json Answer::result(const LoadedModel& model) {
  if (!finished()) fail(ErrorKind::invalid_argument, "The answer has no result before it has finished.");
  while (poll()) {
  }
  const Result& result = stream_.result();
  Reply reply = {.content = result.text};
  if (parser_) {
    close();
    reply = parser_->reply();
  }
  Json::Array calls;
  for (const ToolCall& call : reply.calls) {
    calls.emplace_back(Object{{"name", call.name}, {"arguments", call.arguments}, {"complete", call.complete}});
  }
  Json json = result_json(result, model);
  json.set("text", reply.content);
  json.set("reasoning", reply.reasoning);
  json.set("tool_calls", std::move(calls));
  if (result.finish_reason == FinishReason::stop && std::ranges::any_of(reply.calls, &ToolCall::complete)) {
    json.set("finish_reason", "tool_calls");
  }
  json.set("logprobs", logprobs_json(logprobs_));
  json.set("prompt_logprobs", logprobs_json(result.prompt_logprobs));
  return json;
}

Assistant::Assistant(Engine engine) : engine_(std::move(engine)) {
  const LoadedModel& model = engine_.model();
  if (model.text->tokenizer && !model.text->encoder) prompter_.emplace(*model.text, model.name);
}

Answer Assistant::start(const Task& task) {
  require_generator(engine_.model());
  if (task.choices != 1 || task.prompts.size() != (task.conversation ? 0 : 1)) {
    fail(ErrorKind::invalid_argument, "An answer is to one conversation or one prompt. Start one for each.");
  }
  if (!prompter_) {
    const auto* ids = task.conversation ? nullptr : std::get_if<std::vector<TokenId>>(&task.prompts[0]);
    if (ids == nullptr || task.schema) {
      fail(ErrorKind::unsupported, "{} has no tokenizer, so it takes token ids but no text or schema.",
           engine_.model().name);
    }
    return {engine_.generate(*ids, task.options), std::nullopt};
  }
  std::vector<ReplyParser> parsers;
  Stream stream = engine_.submit(std::move(prompter_->prepare(task, parsers)[0]));
  return {std::move(stream), parsers.empty() ? std::nullopt : std::optional(std::move(parsers[0]))};
}

}  // namespace treadle::chat
