// Rows as long as a real vocabulary, which the op harness's are not.
#include <random>

#include "backends/cuda/on_device.h"
#include "support/sampling.h"
#include "treadle/ops/index/argsort.h"
#include "treadle/ops/inference/sample.h"

namespace treadle::testing {
namespace {

using CudaVocabulary = OnDevice;

/// Rounding to `step` makes ties, as logits from 16-bit weights have.
std::vector<float> random_logits(int64_t count, float spread, float step) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = step > 0 ? std::round(normal(random) / step) * step : normal(random);
  return logits;
}

std::vector<int32_t> draw_tokens(const Tensor& row, const Filters& filters, const std::vector<float>& draws) {
  const int64_t count = std::ssize(draws);
  const auto all = [&](auto value) { return Tensor::from(std::vector(count, value), {count}, row.backend()); };
  return sample(
             row.broadcast_to({count, row.size(1)}),
             {all(static_cast<float>(filters.temperature)), all(filters.top_k), all(static_cast<float>(filters.top_p)),
              all(static_cast<float>(filters.min_p)), Tensor::from(draws, {count}, row.backend())})
      .read<int32_t>();
}

TEST_F(CudaVocabulary, DrawsWhereTheRunningSumInFloat64Does) {
  constexpr int64_t size = 151'936 - 7;
  const std::vector<float> draws = {0.03F, 0.5F, 0.99F};
  for (const auto& [spread, step] : {std::pair(3.0F, 0.0F), std::pair(1.0F, 0.125F)}) {
    const std::vector<float> logits = random_logits(size, spread, step);
    const Tensor row = Tensor::from(logits, {1, size}, *device);
    for (const Filters& filters : std::vector<Filters>{{.temperature = 0},
                                                       {.temperature = 0.75},
                                                       {.top_k = 40},
                                                       {.top_k = 3000},
                                                       {.top_p = 0.875},
                                                       {.top_k = 200, .top_p = 0.5, .min_p = 0.0625}}) {
      const std::vector<double> p = sampled_distribution({logits.begin(), logits.end()}, filters);
      const std::vector<int32_t> tokens = draw_tokens(row, filters, draws);
      for (size_t i = 0; i < draws.size(); ++i) {
        const double before = std::accumulate(p.begin(), p.begin() + std::max(tokens[i], 0), 0.0);
        EXPECT_GT(p.at(tokens[i]), 0);
        EXPECT_NEAR(draws[i], before + p[tokens[i]] / 2, p[tokens[i]] / 2 + 1e-6)
            << "spread " << spread << ", top_k " << filters.top_k << ", top_p " << filters.top_p;
      }
    }
  }
}

TEST_F(CudaVocabulary, SortsLinesOfSeveralTiles) {
  constexpr int64_t size = 9001;
  const std::vector<float> values = random_logits(2 * size, 1, 0.01F);
  const std::vector<int32_t> order =
      argsort(Tensor::from(values, {2, size}, *device), SortOrder::descending).read<int32_t>();
  for (const int64_t first : {int64_t{0}, size}) {
    std::vector<int32_t> expected(size);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::sort(expected, {}, [&](int32_t i) { return std::pair(-values[first + i], i); });
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), order.begin() + first));
  }
}

}  // namespace
}  // namespace treadle::testing
