#include "treadle/engine/encoding/text_batch.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/encoding/pooling.h"
#include "treadle/engine/encoding/requests.h"
#include "treadle/engine/model_text.h"

namespace treadle {

/// It is computed whole, in one step. Once it has finished, its batch may be gone.
class TextBatch::Text final : public Job {
 public:
  Text(TextBatch& batch, int64_t index) : batch_(batch), index_(index) {
    Segments& text = batch.request_.texts[index];
    const int64_t length = std::ssize(text.ids);
    text.types.resize(length);
    sequence() = {.tokens = std::move(text.ids), .types = std::move(text.types), .limit = length, .adapter = 0};
  }

  bool begin(const Chunk& /*chunk*/) override { return true; }

  /// A head reads the first token.
  int64_t reported_rows(const Chunk& chunk) const override {
    return batch_.request_.output == EncoderOutput::logits ? 1 : chunk.size();
  }

  void report(const Chunk& chunk, RowReader& output, int64_t first_row) override {
    const std::span<const float> values = output.read(first_row, reported_rows(chunk));
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail(ErrorKind::numeric, "{} gave a value that is not finite for text {}. Its weights may be damaged.",
           batch_.model_.name, index_ + 1);
    }
    batch_.result_.vectors[index_] = batch_.request_.output == EncoderOutput::embedding
                                         ? pooled(values, encoder_of(batch_.model_))
                                         : std::vector(values.begin(), values.end());
    ++batch_.encoded_;
  }

  void finish(FinishReason /*reason*/, std::exception_ptr error) override {
    finished_ = true;
    if (!error || batch_.finished()) return;
    batch_.abandon();
    batch_.error_ = std::move(error);
  }

  bool finished() const override { return finished_; }

 private:
  TextBatch& batch_;
  int64_t index_;
  bool finished_ = false;
};

TextBatch::TextBatch(EncodingRequest request, const LoadedModel& model) : model_(model), request_(std::move(request)) {
  check_request(request_, model);
  result_.vectors.resize(request_.texts.size());
  for (const Segments& text : request_.texts) result_.tokens += std::ssize(text.ids);
}

std::vector<std::shared_ptr<Job>> TextBatch::refill(int64_t tokens) {
  std::erase_if(jobs_, [](const auto& job) { return job->finished(); });
  for (const auto& job : jobs_) tokens -= job->sequence().limit;
  std::vector<std::shared_ptr<Job>> added;
  while (tokens > 0 && held_back() > 0) {
    added.push_back(jobs_.emplace_back(std::make_shared<Text>(*this, next_++)));
    tokens -= added.back()->sequence().limit;
  }
  return added;
}

const Encoded& TextBatch::result() const {
  if (error_) std::rethrow_exception(error_);
  if (is_abandoned_) fail(ErrorKind::invalid_argument, "The request was cancelled, so it has no result.");
  return result_;
}

}  // namespace treadle
