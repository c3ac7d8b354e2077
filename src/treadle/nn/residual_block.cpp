#include "treadle/nn/residual_block.h"

#include "treadle/ops/elementwise/binary.h"

namespace treadle {

Tensor ResidualBlock::forward(const Tensor& x, const Batch& batch) const {
  const auto normed = [](const Tensor& y, const std::optional<Norm>& norm) { return norm ? (*norm)(y) : y; };
  const auto scaled = [&](const Tensor& y) { return parts_.scale == 1 ? y : y * parts_.scale; };
  Tensor h = x + scaled(normed(parts_.mixer(normed(x, parts_.mixer_norm), batch), parts_.mixer_output_norm));
  if (!parts_.mlp) return h;
  return h + scaled(normed(parts_.mlp(normed(h, parts_.mlp_norm), batch), parts_.mlp_output_norm));
}

}  // namespace treadle
