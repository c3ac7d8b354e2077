// Runs a model on one sequence without the engine, and compares logits.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/nn/model.h"
#include "treadle/quant/codec.h"

namespace treadle::testing {

/// One sequence and its cache, whose pages are in order. Its state is in slot 0.
class Sequence {
 public:
  Sequence(const Model& model, Backend& backend, int64_t capacity, DType kv_type = DType::f32)
      : model_(model), backend_(backend), pages_(static_cast<int32_t>((capacity + page_tokens - 1) / page_tokens)) {
    for (const CacheSpec& spec : model.cache_specs()) cache_.push_back(allocate_pages(spec, kv_type, pages_, backend));
    for (const StateSpec& spec : model.state_specs()) states_.push_back(allocate_states(spec, 1, backend));
  }

  /// The batch that appends these tokens and asks for the logits of all.
  Batch append(std::span<const int32_t> tokens) {
    const auto count = static_cast<int32_t>(tokens.size());
    const Tensor positions = range(length_, count);
    const Tensor pages = range(0, pages_).reshape({1, pages_});
    const int32_t source = length_ == 0 ? -1 : 0;
    std::vector<int32_t> destinations(count, -1);
    destinations.back() = 0;
    length_ += count;
    return {.tokens = Tensor::from<int32_t>({tokens.begin(), tokens.end()}, {count}, backend_),
            .positions = positions,
            .sequence_starts = Tensor::from<int32_t>({0, count}, {2}, backend_),
            .logit_rows = range(0, count),
            .page_table = pages,
            .write_slots = positions,
            .window_page_table = pages,
            .window_write_slots = positions,
            .cache = cache_,
            .state_sources = Tensor::from<int32_t>({source}, {1}, backend_),
            .state_destinations = Tensor::from(destinations, {count}, backend_),
            .states = states_};
  }

  /// Appends the tokens through a captured program, and returns their logits.
  std::vector<float> forward(std::span<const int32_t> tokens) {
    const Batch batch = append(tokens);
    Program program = Program::capture(backend_, [&] { return std::vector{model_.forward(batch)}; });
    program.run();
    return program.outputs()[0].read<float>();
  }

 private:
  Tensor range(int32_t first, int32_t count) {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), first);
    return Tensor::from(values, {count}, backend_);
  }

  const Model& model_;
  Backend& backend_;
  int32_t pages_;
  int32_t length_ = 0;
  std::vector<KvPages> cache_;
  std::vector<StatePools> states_;
};

inline std::vector<float> logits_of(const LoadedModel& loaded, std::span<const int32_t> tokens) {
  return Sequence(*loaded.model, *loaded.backend, std::ssize(tokens), loaded.kv_type).forward(tokens);
}

inline std::vector<float> floats_of(const Tensor& host) {
  std::vector<float> values(host.count());
  quant::decode(host.dtype(), host.host_data(), values);
  return values;
}

/// The largest relative L2 error of any row. It is infinite for unequal sizes or a value that is not finite.
inline double worst_error(const std::vector<float>& actual, const std::vector<float>& expected, size_t width) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (actual.empty() || actual.size() != expected.size()) return infinity;
  double worst = 0;
  for (size_t row = 0; row < actual.size(); row += width) {
    double difference = 0;
    double size = 0;
    for (size_t i = row; i < row + width; ++i) {
      const double reference = expected[i];
      difference += (actual[i] - reference) * (actual[i] - reference);
      size += reference * reference;
    }
    if (!std::isfinite(difference)) return infinity;
    worst = std::max(worst, std::sqrt(difference / size));
  }
  return worst;
}

}  // namespace treadle::testing
