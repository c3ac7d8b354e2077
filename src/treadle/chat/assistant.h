// An engine that takes whole tasks, with tools and schemas, and gives replies in their parts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "treadle/chat/prompter.h"
#include "treadle/engine/engine.h"

namespace treadle::chat {

/// A token, with what it adds to the reply. Its `text` is content only, and is empty within reasoning or a tool call.
struct ReplyPiece : Piece {
  std::string reasoning;

  Json to_json() const;
};

/// One request's reply as it grows. Like its stream, it belongs to the engine's thread, and dropping it cancels it.
class Answer {
 public:
  /// Without a parser, everything is content.
  Answer(Stream stream, std::optional<ReplyParser> parser) : stream_(std::move(stream)), parser_(std::move(parser)) {}

  /// The next piece if it has been generated already. Past the last piece of a failed request it throws the error.
  std::optional<ReplyPiece> poll();
  bool finished() const { return stream_.finished(); }
  void cancel() { stream_.cancel(); }

  /// Once it has finished: `result_json`, with `reasoning`, `tool_calls` and log probabilities. It skips unread pieces.
  Json result(const LoadedModel& model);

 private:
  std::vector<ReplyDelta> close();

  Stream stream_;
  std::optional<ReplyParser> parser_;
  size_t polled_ = 0;
  bool closed_ = false;
  std::vector<Logprobs> logprobs_;
};

class Assistant {
 public:
  explicit Assistant(Engine engine);

  /// Checks and queues a task of one conversation or prompt. Nothing is computed before the engine steps.
  [[nodiscard]] Answer start(const Task& task);
  Engine& engine() { return engine_; }

 private:
  Engine engine_;
  std::optional<Prompter> prompter_;  // where the model has a tokenizer
};

}  // namespace treadle::chat
