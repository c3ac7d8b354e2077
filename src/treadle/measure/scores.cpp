#include "treadle/measure/scores.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle {
namespace {

/// A softmax over one row of logits.
class Distribution {
 public:
  explicit Distribution(std::span<const float> logits)
      : logits_(logits), most_likely_(std::ranges::max_element(logits) - logits.begin()) {
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
      fail(ErrorKind::numeric, "A model gave logits that are not finite. Its weights may be damaged.");
    }
    const double largest = logits[most_likely_];
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest);
    log_total_ = largest + std::log(sum);
  }

  double log_probability(size_t token) const { return logits_[token] - log_total_; }
  size_t most_likely() const { return most_likely_; }

 private:
  std::span<const float> logits_;
  size_t most_likely_;
  double log_total_ = 0;
};

}  // namespace

void Scores::add(std::span<const float> logits, TokenId next, std::span<const float> reference) {
  if (next < 0 || next >= std::ssize(logits)) {
    fail(ErrorKind::invalid_argument, "Token id {} is outside the vocabulary of {}.", next, logits.size());
  }
  if (!reference.empty() && reference.size() != logits.size()) {
    fail(ErrorKind::invalid_argument, "The model has {} logits, but the reference has {}.", logits.size(),
         reference.size());
  }
  const Distribution model(logits);
  surprise_ -= model.log_probability(next);
  ++positions_;
  if (reference.empty()) return;

  const Distribution expected(reference);
  for (size_t token = 0; token < logits.size(); ++token) {
    const double log_expected = expected.log_probability(token);
    divergence_ += std::exp(log_expected) * (log_expected - model.log_probability(token));
  }
  reference_surprise_ -= expected.log_probability(next);
  same_first_ += model.most_likely() == expected.most_likely() ? 1 : 0;
  compared_ = true;
}

double Scores::perplexity() const { return std::exp(surprise_ / static_cast<double>(positions_)); }

std::optional<Agreement> Scores::agreement() const {
  if (!compared_) return std::nullopt;
  const auto count = static_cast<double>(positions_);
  return Agreement{.kl_divergence = std::max(0.0, divergence_ / count),  // rounding can leave it just below 0
                   .top1_agreement = static_cast<double>(same_first_) / count,
                   .reference_perplexity = std::exp(reference_surprise_ / count)};
}

}  // namespace treadle
