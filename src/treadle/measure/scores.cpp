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

void Scores::Mean::add(double x) {
  const double distance = x - value;
  sum += x;
  value = sum / static_cast<double>(++count);
  squares += distance * (x - value);
}

std::optional<double> Scores::Mean::error() const {
  if (count < 2) return std::nullopt;
  return std::sqrt(squares / static_cast<double>(count - 1) / static_cast<double>(count));
}

std::optional<double> Scores::Mean::error_of_exponential() const {
  const std::optional<double> own = error();
  return own ? std::optional(std::exp(value) * *own) : std::nullopt;
}

void Scores::add(std::span<const float> logits, TokenId next, std::span<const float> reference) {
  if (next < 0 || next >= std::ssize(logits)) {
    fail(ErrorKind::invalid_argument, "Token id {} is outside the vocabulary of {}.", next, logits.size());
  }
  if (!reference.empty() && reference.size() != logits.size()) {
    fail(ErrorKind::invalid_argument, "The model has {} logits, but the reference has {}.", logits.size(),
         reference.size());
  }
  const Distribution model(logits);
  surprise_.add(-model.log_probability(next));
  if (reference.empty()) return;

  const Distribution expected(reference);
  double divergence = 0;
  for (size_t token = 0; token < logits.size(); ++token) {
    const double log_expected = expected.log_probability(token);
    divergence += std::exp(log_expected) * (log_expected - model.log_probability(token));
  }
  divergence_.add(divergence);
  reference_surprise_.add(-expected.log_probability(next));
  same_first_.add(model.most_likely() == expected.most_likely() ? 1 : 0);
}

double Scores::perplexity() const { return positions() > 0 ? std::exp(surprise_.value) : NAN; }

std::optional<Agreement> Scores::agreement() const {
  if (divergence_.count == 0) return std::nullopt;
  return Agreement{.kl_divergence = std::max(0.0, divergence_.value),  // rounding can leave it just below 0
                   .top1_agreement = same_first_.value,
                   .reference_perplexity = std::exp(reference_surprise_.value),
                   .kl_divergence_error = divergence_.error(),
                   .top1_agreement_error = same_first_.error(),
                   .reference_perplexity_error = reference_surprise_.error_of_exponential()};
}

}  // namespace treadle
