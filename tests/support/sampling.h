// The float64 reference for sampling: transformers' filters, one after another, on a fully sorted vocabulary.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace treadle::testing {

struct Filters {
  double temperature = 1;
  int top_k = 0;
  double top_p = 1;
  double min_p = 0;
};

inline void normalize(std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
}

/// The probability of each token.
inline std::vector<double> sampled_distribution(const std::vector<double>& logits, const Filters& filters) {
  const int size = static_cast<int>(logits.size());
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-logits[i], i); });
  const int best = order[0];
  std::vector<double> p(size);
  p[best] = 1;
  if (filters.temperature == 0) return p;

  const double kth = logits[order[filters.top_k > 0 && filters.top_k < size ? filters.top_k - 1 : size - 1]];
  for (int id = 0; id < size; ++id) {
    p[id] = logits[id] < kth ? 0 : std::exp((logits[id] - logits[best]) / filters.temperature);
  }
  normalize(p);
  double tail = 0;
  for (int rank = size - 1; rank > 0; --rank) {
    tail += p[order[rank]];
    if (tail <= 1 - filters.top_p) p[order[rank]] = 0;
  }
  const double least = filters.min_p * p[best];
  for (double& probability : p) probability = probability < least ? 0 : probability;
  normalize(p);
  return p;
}

}  // namespace treadle::testing
