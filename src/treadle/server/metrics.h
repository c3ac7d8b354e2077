#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>

#include "treadle/server/catalog.h"

namespace treadle::server {

/// What /metrics reports. It belongs to the listener's thread.
class Metrics {
 public:
  struct Timing {
    double first_token_ms = 0;
    double total_ms = 0;
    double between_tokens_ms = 0;  // the mean, or 0 for a single token
  };

  /// `route` must be one of a fixed few.
  void count_request(std::string_view route, int status) { ++requests_[{std::string(route), status}]; }
  void time_answer(const std::string& model, const Timing& timing);

  /// In Prometheus's text format.
  std::string text(Catalog& catalog, int64_t connections) const;

 private:
  struct Histogram {
    static constexpr std::array<double, 14> bounds = {0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                                      0.5,   1,     2.5,  5,     15,   60,  300};

    void add(double milliseconds);
    std::string text(std::string_view name, std::string_view label) const;

    std::array<int64_t, bounds.size()> within{};
    int64_t count = 0;
    double sum = 0;
  };
  using Histograms = std::map<std::string, Histogram>;  // by model

  std::map<std::pair<std::string, int>, int64_t> requests_;
  Histograms first_token_;
  Histograms between_tokens_;
  Histograms total_;
};

}  // namespace treadle::server
