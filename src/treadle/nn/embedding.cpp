#include "treadle/nn/embedding.h"

#include "treadle/nn/beside.h"
#include "treadle/ops/index/embedding.h"

namespace treadle {

Embedding::Embedding(const Weights& weights, int64_t rows, int64_t width)
    : table_(weights.load(
          {.name = "weight", .shape = {rows, width}, .use = WeightUse::table, .mobility = Mobility::table})) {}

Tensor Embedding::operator()(const Tensor& ids) const {
  return beside(table_, ids, [this](const Tensor& there) { return embedding(table_, there); });
}

}  // namespace treadle
