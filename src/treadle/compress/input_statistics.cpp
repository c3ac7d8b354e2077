#include "treadle/compress/input_statistics.h"

#include <algorithm>
#include <utility>

#include "treadle/ops/index/take.h"
#include "treadle/ops/quantization/hessian_update.h"

namespace treadle::compress {

void for_each_share(const Use& use, const std::function<void(int64_t, const Tensor&, const Tensor&)>& visit) {
  if (!use.choices.defined()) return visit(0, use.x, use.gradient);
  std::vector<std::vector<int32_t>> tokens(use.layers);
  int32_t token = 0;
  for (const int32_t choice : use.choices.read<int32_t>()) tokens.at(choice).push_back(token++);
  for (int64_t layer = 0; layer < use.layers; ++layer) {
    if (tokens[layer].empty()) continue;
    const Tensor rows = Tensor::from(tokens[layer], {std::ssize(tokens[layer])}, use.x.backend());
    visit(layer, take(use.x, rows), use.gradient.defined() ? take(use.gradient, rows) : Tensor());
  }
}

void InputStatistics::add(const Tensor& x) {
  if (!hessian_.defined()) hessian_ = Tensor::zeros({{x.size(1), x.size(1)}}, x.backend());
  hessian_update(hessian_, x);
  tokens_ += x.size(0);
}

// The usual damping follows the mean of the diagonal, which a few huge channels set. The median is that of the rest.
InputStatistics::Model InputStatistics::take_model(ThreadPool& pool, double more_damping) {
  const Tensor hessian = std::exchange(hessian_, {});
  const int64_t width = hessian.size(0);
  const std::span<float> sums(reinterpret_cast<float*>(hessian.host_data()), hessian.count());
  std::vector<float> diagonal(width);
  for (int64_t i = 0; i < width; ++i) diagonal[i] = sums[i * width + i];
  std::erase_if(diagonal, [](float sum) { return !(sum > 0); });
  std::ranges::nth_element(diagonal, diagonal.begin() + std::ssize(diagonal) / 2);
  const double median = diagonal.empty() ? 1 : diagonal[diagonal.size() / 2];
  const double damping = 0.02 + 0.5 * static_cast<double>(width) / static_cast<double>(tokens_) + more_damping;

  constexpr double against_rounding = 1.0001;  // the sums are f32
  diagonal.resize(width);
  for (int64_t i = 0; i < width; ++i) {
    float& sum = sums[i * width + i];
    diagonal[i] = sum = static_cast<float>(sum * against_rounding + damping * median);
  }
  return {.feedback = quant::ErrorFeedback(sums, width, pool, 0), .diagonal = std::move(diagonal)};
}

void Inputs::add(const Use& use) {
  Input& input = (*this)[use.leader];
  if (std::ranges::count(input.matrices, use.matrix) == 0) input.matrices.push_back(use.matrix);
  if (use.matrix != input.matrices[0]) return;
  input.shares.resize(use.layers);
  Use forward = use;
  forward.gradient = {};
  for_each_share(forward, [&](int64_t layer, const Tensor& x, const Tensor&) { input.shares[layer].add(x); });
}

}  // namespace treadle::compress
