#include "treadle/models/decoder_builder.h"

#include <utility>

namespace treadle {

std::unique_ptr<Model> build_decoder(const ModelConfig& config, const Weights& weights, const DecoderPlan& plan) {
  const int64_t layers = config.size("num_hidden_layers", most_layers);
  const int64_t hidden = config.size("hidden_size");
  TokenLayers tokens = TokenLayers::load(
      weights / plan.embedding, weights / "lm_head",
      {.vocabulary = config.size("vocab_size"), .hidden = hidden, .tied = config.flag("tie_word_embeddings")});
  std::vector<std::unique_ptr<Block>> blocks;
  blocks.reserve(layers);
  for (int64_t layer = 0; layer < layers; ++layer) {
    blocks.push_back(std::make_unique<ResidualBlock>(plan.block(weights / "layers" / layer, layer)));
  }
  return std::make_unique<Decoder>(Decoder::Parts{.tokens = std::move(tokens),
                                                  .blocks = std::move(blocks),
                                                  .norm = Norm::rms(weights / plan.norm, hidden, plan.epsilon),
                                                  .trained_length = plan.trained_length,
                                                  .scales = plan.scales});
}

}  // namespace treadle
