#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "treadle/server/call.h"
#include "treadle/server/metrics.h"

namespace treadle::server {

/// What one choice has produced since its last update.
struct Update {
  size_t choice = 0;
  double first_token_ms = 0;    // on the steady clock
  std::optional<Result> start;  // in the first update, for what it says of the prompt
  std::vector<Piece> pieces;
  std::optional<Result> end;  // in the last
};

/// Grows an answer from the engine's tokens, and sends it through a dialect's writer. It belongs to the listener's
/// thread.
class Responder : public std::enable_shared_from_this<Responder> {
 public:
  struct Setup {
    std::shared_ptr<Call> call;
    Metrics& metrics;
    std::unique_ptr<Writer> writer;
    Answer answer;                     // with its choices and their prompts
    std::vector<ReplyParser> parsers;  // one for each choice of a conversation; plain text needs none
    std::vector<TokenId> stop_tokens;
    int64_t choices_per_prompt = 1;
    bool streams = false;
  };

  explicit Responder(Setup setup) : setup_(std::move(setup)) {}

  /// Sends a stream's headers.
  void begin();
  void apply(const std::vector<Update>& updates);

 private:
  void start_choice(Choice& choice, const Result& result);
  void add_piece(Choice& choice, const Piece& piece);
  void add_delta(Choice& choice, const ReplyDelta& delta);
  void finish_choice(Choice& choice, const Result& result);
  void finish();

  Setup setup_;
  Answer& answer_ = setup_.answer;
  Writer* stream_ = nullptr;  // the writer, where the answer streams
  size_t finished_ = 0;
  Metrics::Timing timing_;
};

}  // namespace treadle::server
