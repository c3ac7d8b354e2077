// How `run` and `chat` show an answer, with or without --json-schema.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "flags.h"
#include "treadle/engine/engine.h"
#include "treadle/text/reply_format.h"

namespace treadle::cli {

/// Under a schema, reasoning goes to standard error, so that the answer is JSON and nothing else.
class Answer {
 public:
  Answer(Stream stream, std::optional<ReplyParser> parser) : stream(std::move(stream)), parser_(std::move(parser)) {}

  void take(const Piece& piece, bool prints);
  /// Once every piece has been taken.
  Result finish(bool prints);

  Stream stream;

 private:
  void show(const std::vector<ReplyDelta>& deltas);

  std::optional<ReplyParser> parser_;
  bool in_reasoning_ = false;
};

class SchemaFlag {
 public:
  void declare(Flags& flags);
  /// Before the model loads, so that a wrong path fails at once.
  void read();

  Answer chat(Engine& engine, const std::vector<Message>& messages, GenerateOptions options);
  Answer generate(Engine& engine, std::string_view text, GenerateOptions options);

 private:
  const ReplyFormat& format(const Engine& engine);

  std::optional<std::string> path_;
  std::optional<Json> schema_;
  std::optional<ReplyFormat> format_;
};

}  // namespace treadle::cli
