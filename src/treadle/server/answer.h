// The one answer that every dialect is translated from.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/engine/request.h"
#include "treadle/server/http/message.h"

namespace treadle::server {

struct Block {
  enum class Kind { text, reasoning, call };

  Kind kind = Kind::text;
  std::string text;  // for a call, its arguments as JSON, which a limit may have cut short
  std::string name;  // of a call
  std::string id;    // random, for a dialect to put its prefix on
};

enum class Ending { stop, length, tool_calls };

struct Choice {
  size_t index = 0;
  std::string prompt_text;  // of a prompt that was given as text
  std::vector<TokenId> prompt_tokens;
  std::vector<Logprobs> prompt_logprobs;  // from the second token on

  std::vector<Block> blocks;
  std::vector<Logprobs> logprobs;  // without the stop token's
  std::optional<Ending> ending;
  std::optional<std::string> stop_string;

  /// The text of every block of one kind.
  std::string joined(Block::Kind kind) const;
  int64_t calls() const;
};

struct Answer {
  std::string id;
  std::string model;
  int64_t created = 0;  // seconds since 1970
  const Tokenizer* tokenizer = nullptr;
  std::vector<Choice> choices;

  // A prompt counts once, however many choices it has.
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t output_tokens = 0;
  int64_t reasoning_tokens = 0;  // among the output
  double prompt_ms = 0;
  double decode_ms = 0;
  double total_ms = 0;
};

int64_t seconds_since_1970();
/// Letters and digits.
std::string random_id();

/// Spells an answer in one dialect: at its end with `whole`, or as it grows with the rest, in the order below.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual Json whole(const Answer& answer) = 0;

  /// By default, server-sent events.
  virtual std::string content_type() const { return "text/event-stream; charset=utf-8"; }
  /// Something that the client will skip.
  virtual std::string ping(const Answer& /*answer*/) const { return ": keep-alive\n\n"; }

  /// The prompt has been computed.
  virtual void start_choice(const Answer& /*answer*/, const Choice& /*choice*/) {}
  /// These three concern the choice's last block, whose text ends with `added`.
  virtual void open_block(const Answer& /*answer*/, const Choice& /*choice*/) {}
  virtual void extend_block(const Answer& answer, const Choice& choice, std::string_view added) = 0;
  virtual void close_block(const Answer& /*answer*/, const Choice& /*choice*/) {}
  virtual void finish_choice(const Answer& /*answer*/, const Choice& /*choice*/) {}
  virtual void finish(const Answer& answer) = 0;
  /// May come at any point, and is the last.
  virtual void fail(const Answer& answer, const HttpError& error) = 0;

  /// What has been written since the last time.
  std::string take() { return std::exchange(output_, {}); }

 protected:
  void write(std::string_view bytes) { output_ += bytes; }
  void write_data(const Json& data) { write("data: " + data.dump() + "\n\n"); }
  /// An event that is named by its member `type`.
  void write_event(std::string_view type, Json::Object members);

 private:
  std::string output_;
};

}  // namespace treadle::server
