#include "treadle/nn/decoder.h"

#include <utility>

#include "treadle/core/program.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/take.h"

namespace treadle {

TokenLayers TokenLayers::load(const Weights& embedding, const Weights& head, const Options& options) {
  const LinearOptions sizes = {.in = options.hidden, .out = options.vocabulary};
  if (options.tied && !(embedding.has("weight") && head.has("weight"))) {
    const Linear shared(head.has("weight") ? head : embedding, sizes);
    return {.embedding = Embedding(shared), .head = shared, .vocabulary = options.vocabulary};
  }
  return {.embedding = Embedding(embedding, options.vocabulary, options.hidden),
          .head = Linear(head, sizes),
          .vocabulary = options.vocabulary};
}

Decoder::Decoder(Parts parts) : parts_(std::move(parts)) {}

Tensor Decoder::embed(const Batch& batch) const {
  const Scope scope("embed");
  Tensor x = parts_.tokens.embedding(batch.tokens);
  if (parts_.scales.embedding != 1) x = x * parts_.scales.embedding;
  return observe(parts_.positions ? x + (*parts_.positions)(batch.positions) : x);
}

Tensor Decoder::forward(const Batch& batch) const {
  Tensor x = embed(batch);
  for (int layer = 0; layer < std::ssize(parts_.blocks); ++layer) {
    const Scope scope("layer", layer);
    x = observe(parts_.blocks[layer]->forward(x, batch));
  }
  return logits(x, batch);
}

Tensor Decoder::logits(const Tensor& x, const Batch& batch) const {
  const Scope scope("lm_head");
  const EndScales& scales = parts_.scales;
  const Tensor y = parts_.tokens.head(parts_.norm(take(x, batch.logit_rows)));
  const float cap = scales.logit_cap;
  if (cap == 0) return observe(scales.logits == 1 ? y : y * scales.logits);
  // tanh(x) = 2 sigmoid(2x) - 1, and only the sigmoid is vectorized on the CPU.
  return observe(activate(y * (2 * scales.logits / cap), Activation::sigmoid) * (2 * cap) - cap);
}

std::vector<CacheSpec> Decoder::cache_specs() const {
  std::vector<CacheSpec> specs;
  specs.reserve(parts_.blocks.size());
  for (const auto& block : parts_.blocks) specs.push_back(block->cache_spec());
  return specs;
}

std::vector<StateSpec> Decoder::state_specs() const {
  std::vector<StateSpec> specs;
  specs.reserve(parts_.blocks.size());
  for (const auto& block : parts_.blocks) specs.push_back(block->state_spec());
  return specs;
}

}  // namespace treadle
