#include "treadle/ml/naive_bayes.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

/// Of any column, over all classes together.
double largest_variance(const Moments& moments, const std::vector<double>& shares) {
  const size_t columns = moments.means.size() / shares.size();
  double largest = 0;
  for (size_t column = 0; column < columns; ++column) {
    const auto offset = [&](size_t k) { return moments.means[k * columns + column] - moments.means[column]; };
    double mean = 0;
    for (size_t k = 0; k < shares.size(); ++k) mean += shares[k] * offset(k);
    double variance = 0;
    for (size_t k = 0; k < shares.size(); ++k) {
      variance += shares[k] * (moments.variances[k * columns + column] + std::pow(offset(k) - mean, 2));
    }
    largest = std::max(largest, variance);
  }
  return largest;
}

bool parse_priors(std::string_view text, std::vector<double>& priors) {
  const std::optional<std::vector<double>> shares = parse_numbers(text == "none" ? "" : text);
  if (!shares) return false;
  const double total = std::accumulate(shares->begin(), shares->end(), 0.0);
  if (!shares->empty() && (std::ranges::min(*shares) < 0 || std::abs(total - 1) > 1e-5)) return false;
  priors = *shares;
  return true;
}

}  // namespace

void GaussianNaiveBayes::bind_options(OptionList& list) {
  list.add({"priors", "none, or shares that sum to 1, as in 0.3,0.7",
            [this] { return options_.priors.empty() ? "none" : numbers_text(options_.priors); },
            [this](std::string_view text) { return parse_priors(text, options_.priors); }});
  list.add("var_smoothing", options_.var_smoothing, Range::at_least(0));
}

void GaussianNaiveBayes::learn(const Examples& examples, ThreadPool& pool) {
  const int64_t count = std::ssize(classes());
  if (!options_.priors.empty() && std::ssize(options_.priors) != count) {
    fail(ErrorKind::invalid_argument, "naive-bayes: there are {} priors for {} classes.", options_.priors.size(),
         count);
  }
  const Moments moments = column_moments(examples.x, pool, "naive-bayes", examples.labels, count);
  std::vector<double> shares(count);
  for (int64_t k = 0; k < count; ++k)
    shares[k] = moments.counts[k * features()] / static_cast<double>(examples.x.rows());
  priors_ = options_.priors.empty() ? shares : options_.priors;
  means_ = moments.means;
  variances_ = moments.variances;
  const double largest = largest_variance(moments, shares);
  // Where all columns are constant, any one variance leaves the priors to decide.
  for (double& variance : variances_) variance += largest > 0 ? options_.var_smoothing * largest : 1;
  if (const auto zero = std::ranges::find(variances_, 0.0); zero != variances_.end()) {
    fail(ErrorKind::numeric, "naive-bayes: column {} is constant within a class. Raise var_smoothing.",
         (zero - variances_.begin()) % features());
  }
}

void GaussianNaiveBayes::save_learned(State& state) const {
  state.put("means", means_, {std::ssize(priors_), features()});
  state.put("variances", variances_, {std::ssize(priors_), features()});
  state.put("priors", priors_);
}

void GaussianNaiveBayes::load_learned(const State& state) {
  const int64_t count = std::ssize(classes());
  means_ = state.get<double>("means", {count, features()});
  variances_ = state.get<double>("variances", {count, features()});
  priors_ = state.get<double>("priors", {count});
}

std::vector<double> GaussianNaiveBayes::probabilities_of_rows(const Matrix& x, ThreadPool& pool) const {
  const size_t count = priors_.size();
  const size_t columns = features();
  std::vector<double> constants(count);
  std::vector<double> factors(variances_.size());
  for (size_t k = 0; k < count; ++k) constants[k] = std::log(priors_[k]);
  for (size_t i = 0; i < factors.size(); ++i) {
    constants[i / columns] -= std::log(variances_[i]) / 2;
    factors[i] = 0.5 / variances_[i];
  }
  std::vector<double> probabilities(x.rows() * count);
  for_chunks(pool, x.rows(), 256, [&](int64_t begin, int64_t end) {
    std::vector<double> buffer;
    const double* values = x.read_rows(begin, end, buffer);
    for (int64_t row = begin; row < end; ++row, values += columns) {
      const std::span scores(&probabilities[row * count], count);
      for (size_t k = 0; k < count; ++k) {
        double score = constants[k];
        for (size_t j = 0, i = k * columns; j < columns; ++j, ++i) {
          score -= (values[j] - means_[i]) * (values[j] - means_[i]) * factors[i];
        }
        scores[k] = score;
      }
      softmax_in_place(scores);
    }
  });
  require_finite(probabilities, "naive-bayes");
  return probabilities;
}

}  // namespace treadle::ml
