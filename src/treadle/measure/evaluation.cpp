#include "treadle/measure/evaluation.h"

#include <algorithm>
#include <deque>

#include "treadle/base/format.h"
#include "treadle/engine/engine.h"
#include "treadle/io/npy.h"
#include "treadle/measure/vocabulary.h"

namespace treadle {
namespace {

constexpr int64_t step_tokens = 128;  // a step's logits are 78 MB for a vocabulary of 152,000

Stream submit_window(Engine& engine, const Window& window, std::function<void(const LogitRows&)> on_logits) {
  return engine.generate(window, {.max_tokens = 0, .reuse_cache = false, .on_prompt_logits = std::move(on_logits)});
}

/// The reference model's logits, one position after another, computed only when they are asked for.
class ReferenceRows {
 public:
  explicit ReferenceRows(const LoadedModel& model) : engine_(model, {.step_tokens = step_tokens, .max_sequences = 1}) {}

  void start(const Window& window) {
    stream_ = submit_window(engine_, window, [this](const LogitRows& logits) {
      for (int64_t row = 0; row < logits.rows; ++row)
        rows_.emplace_back(logits.row(row).begin(), logits.row(row).end());
    });
  }

  std::vector<float> next() {
    while (rows_.empty() && engine_.step()) stream_->poll();  // polling throws the request's failure
    if (rows_.empty())
      fail(ErrorKind::invalid_data, "The reference model gave fewer logits than the window has tokens.");
    std::vector<float> row = std::move(rows_.front());
    rows_.pop_front();
    return row;
  }

 private:
  Engine engine_;
  std::deque<std::vector<float>> rows_;
  std::optional<Stream> stream_;
};

void check_window(const LoadedModel& model, const Window& window) {
  if (std::ssize(window) > model.context) {
    fail(ErrorKind::limit, "There are {} tokens to evaluate at once, but the context of {} holds {}.",
         with_commas(std::ssize(window)), model.name, with_commas(model.context));
  }
  for (const TokenId id : window) {
    if (id >= 0 && id < model.model->vocabulary()) continue;
    fail(ErrorKind::invalid_argument, "Token id {} is outside the vocabulary of {}, whose ids are 0 to {}.", id,
         model.name, model.model->vocabulary() - 1);
  }
}

/// Returns the number of positions.
int64_t check_evaluation(const LoadedModel& model, std::span<const Window> windows, const EvaluationOptions& options) {
  int64_t positions = 0;
  int64_t longest = 0;
  for (const Window& window : windows) {
    check_window(model, window);
    if (options.reference) {
      check_same_vocabulary(model, *options.reference, window);
      check_window(*options.reference, window);
    }
    positions += std::ssize(window);
    longest = std::max<int64_t>(longest, std::ssize(window));
  }
  const bool only_saves = longest == 1 && options.score_from == 0 && !options.save_logits.empty();
  if (!only_saves && (options.score_from < 0 || longest - 2 < options.score_from)) {
    fail(ErrorKind::invalid_argument,
         "There is nothing to score: scoring from position {} needs at least {} tokens in a window, and there are {}.",
         options.score_from, options.score_from + 2, longest);
  }
  return positions;
}

}  // namespace

Evaluation evaluate(const LoadedModel& model, std::span<const Window> windows, const EvaluationOptions& options) {
  const int64_t positions = check_evaluation(model, windows, options);
  std::optional<NpyWriter> saved;
  if (!options.save_logits.empty()) saved.emplace(options.save_logits, Shape{positions, model.model->vocabulary()});
  std::optional<ReferenceRows> reference;
  if (options.reference) reference.emplace(*options.reference);

  Engine engine(model, {.step_tokens = step_tokens, .max_sequences = 1, .trace = options.trace});
  Scores scores;
  int64_t done = 0;
  for (const Window& window : windows) {
    const auto score = [&](const LogitRows& logits) {
      for (int64_t row = 0; row < logits.rows; ++row) {
        const std::vector<float> expected = reference ? reference->next() : std::vector<float>();
        const int64_t position = logits.first_position + row;
        const bool is_scored = position >= options.score_from && position + 1 < std::ssize(window);
        if (is_scored) scores.add(logits.row(row), window[position + 1], expected);
      }
    };
    if (reference) reference->start(window);
    submit_window(engine, window, [&](const LogitRows& logits) {
      score(logits);
      if (saved) saved->write(logits.values);
      done += logits.rows;
      if (options.on_progress) options.on_progress(done, positions);
    }).wait();
  }
  if (saved) saved->commit();
  return {.perplexity = scores.perplexity(),
          .positions = positions,
          .scored_tokens = scores.positions(),
          .agreement = scores.agreement(),
          .perplexity_error = scores.perplexity_error()};
}

}  // namespace treadle
