#include "treadle/nn/residual_block.h"

#include "treadle/ops/elementwise/binary.h"

namespace treadle {

Tensor ResidualBlock::forward(const Tensor& x, const Batch& batch) const {
  const auto added = [&](Tensor y, const std::optional<Norm>& norm) {
    if (norm) y = (*norm)(y);
    return parts_.scale == 1 ? y : y * parts_.scale;
  };
  Tensor h = x + added(parts_.mixer(parts_.mixer_norm(x), batch), parts_.mixer_output_norm);
  if (!parts_.mlp_norm) return h;
  return h + added(parts_.mlp((*parts_.mlp_norm)(h), batch), parts_.mlp_output_norm);
}

}  // namespace treadle
