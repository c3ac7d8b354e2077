#include "treadle/nn/decoder.h"

#include <algorithm>
#include <utility>

#include "treadle/core/autograd.h"
#include "treadle/core/program.h"
#include "treadle/nn/balance.h"
#include "treadle/nn/beside.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/take.h"

namespace treadle {

TokenLayers TokenLayers::load(const Weights& embedding, const Weights& head, const Options& options) {
  const LinearOptions sizes = {.in = options.hidden, .out = options.vocabulary, .adaptable = false};
  if (options.tied && !(embedding.has("weight") && head.has("weight"))) {
    const Linear shared(head.has("weight") ? head : embedding, sizes);
    return {.embedding = Embedding(shared), .head = shared, .vocabulary = options.vocabulary};
  }
  return {.embedding = Embedding(embedding, options.vocabulary, options.hidden),
          .head = Linear(head, sizes),
          .vocabulary = options.vocabulary};
}

struct Decoder::Stream {
  Tensor x;
  Tensor side;
  std::vector<CacheSpec> specs;     // this and the next only for a packed batch
  std::vector<KeysAndValues> keys;  // for each layer
  std::vector<Tensor> balance;

  int64_t source_of(int layer) const { return specs.empty() ? -1 : specs[layer].source; }
  bool is_source(int layer) const { return std::ranges::count(specs, layer, &CacheSpec::source) > 0; }
};

Decoder::Decoder(Parts parts) : parts_(std::move(parts)) {}

Tensor Decoder::embed(const Batch& batch) const {
  const Scope scope("embed");
  Tensor x = parts_.tokens.embedding(batch.tokens);
  if (parts_.scales.embedding != 1) x = x * parts_.scales.embedding;
  return observe(parts_.positions ? x + (*parts_.positions)(batch.positions) : x);
}

Tensor Decoder::run_layer(int layer, const Tensor& x, const Tensor& /*side*/, const Batch& batch) const {
  return parts_.blocks[layer]->forward(x, batch);
}

// Whatever passes from layer to layer is an argument or a result of `pass`, so that it can run again by itself.
void Decoder::advance(Stream& stream, int layer, const Batch& batch, const std::optional<LossOptions>& training) const {
  const int64_t source = stream.source_of(layer);
  const bool is_source = stream.is_source(layer);
  const auto pass = [=, this, layers = stream.keys.size(), own = batch](const std::vector<Tensor>& inputs) {
    std::vector<KeysAndValues> keys(layers);
    if (source >= 0) keys.at(source) = {inputs[1], inputs[2]};
    Batch sharing = own;
    sharing.shared_keys = keys;
    std::optional<BalanceLosses> routers;
    if (training) routers.emplace();
    const Tensor side = inputs.size() % 2 == 0 ? inputs.back() : Tensor();
    std::vector<Tensor> results = {run_layer(layer, inputs[0], side, sharing)};
    if (is_source) results.insert(results.end(), {keys[layer].keys, keys[layer].values});
    if (routers) results.insert(results.end(), routers->losses.begin(), routers->losses.end());
    return results;
  };
  std::vector<Tensor> inputs = {stream.x};
  if (source >= 0) inputs.insert(inputs.end(), {stream.keys.at(source).keys, stream.keys.at(source).values});
  if (stream.side.defined()) inputs.push_back(stream.side);
  const std::vector<Tensor> results = training && training->recompute ? recompute(pass, inputs) : pass(inputs);
  stream.x = observe(results[0]);
  if (is_source) stream.keys[layer] = {results[1], results[2]};
  stream.balance.insert(stream.balance.end(), results.begin() + (is_source ? 3 : 1), results.end());
}

Decoder::Stream Decoder::run_layers(const Batch& batch, const std::optional<LossOptions>& training) const {
  Stream stream = {.x = embed(batch)};
  stream.side = side_input(stream.x, batch);
  if (batch.is_packed()) stream.specs = cache_specs();
  stream.keys.resize(stream.specs.size());
  for (int layer = 0; layer < std::ssize(parts_.blocks); ++layer) {
    const Scope scope("layer", layer);
    advance(stream, layer, batch, training);
  }
  return stream;
}

Tensor Decoder::head_input(const Tensor& x, const Batch& batch) const {
  return parts_.norm(batch.logit_rows.defined() ? take(x, batch.logit_rows) : x);
}

ModelLoss Decoder::loss(const Batch& batch, const Tensor& targets, const LossOptions& options) const {
  const Stream stream = run_layers(batch, options);
  const Scope scope("lm_head");
  const Tensor& weight = parts_.tokens.head.weight();
  ModelLoss loss = {.cross_entropy = beside(weight, head_input(stream.x, batch), [&](const Tensor& x) {
                      return linear_cross_entropy(
                          parts_.tokens.head.ordered(x), weight,
                          &x.backend() == &targets.backend() ? targets : transfer(targets, x.backend()),
                          {.scale = parts_.scales.logits, .cap = parts_.scales.logit_cap});
                    })};
  for (const Tensor& balance : stream.balance) loss.balance = loss.balance.defined() ? loss.balance + balance : balance;
  if (loss.balance.defined()) loss.balance = loss.balance / static_cast<double>(stream.balance.size());
  return loss;
}

Tensor Decoder::forward(const Batch& batch) const {
  const Tensor x = run_layers(batch, std::nullopt).x;
  const Scope scope("lm_head");
  const EndScales& scales = parts_.scales;
  const Tensor y = parts_.tokens.head(head_input(x, batch));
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
