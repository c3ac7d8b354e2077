#pragma once

#include <memory>
#include <string>
#include <vector>

#include "treadle/core/backend.h"
#include "treadle/nn/batch.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle {

/// What one layer keeps for each token. A layer without attention, or one that reads another's cache, has no heads.
struct CacheSpec {
  int64_t kv_heads = 0;
  int64_t key_width = 0;
  int64_t value_width = 0;  // 0 leaves the pool of values undefined, for a latent cache whose keys serve as both
  int64_t window = 0;       // how many tokens back it looks, the newest included; 0 is all
  int64_t source = -1;      // the earlier layer whose cache it reads, if any
};

/// What one layer keeps for each sequence, however long: the shapes of its f32 tensors. Most layers have none.
struct StateSpec {
  std::vector<Shape> parts;
};

/// The pools of one layer. Those that it does not need are undefined.
KvPages allocate_pages(const CacheSpec& spec, DType dtype, int64_t pages, Backend& backend);
StatePools allocate_states(const StateSpec& spec, int64_t slots, Backend& backend);

/// What the layers keep in one state slot.
uint64_t state_bytes(const std::vector<StateSpec>& specs);

/// What the layers keep for that many tokens.
inline uint64_t cache_bytes(const std::vector<CacheSpec>& specs, DType dtype, int64_t tokens) {
  uint64_t bytes = 0;
  for (const CacheSpec& spec : specs)
    bytes += byte_size(dtype, tokens * spec.kv_heads * (spec.key_width + spec.value_width));
  return bytes;
}

struct LossOptions {
  /// Keeps only each block's input, and computes the rest again in the backward pass: less memory, and more time.
  bool recompute = false;
};

/// Both are f32 [].
struct ModelLoss {
  Tensor cross_entropy;  // summed over the targets that are not ignored, so that a step can divide by its own count
  Tensor balance;        // the mean of the routers' `balance_loss`; undefined in a model without experts
};

class Model {
 public:
  virtual ~Model() = default;

  /// f32 [logit rows, vocabulary]. Its steps are in the scopes `embed`, `layer` and `lm_head`, each observed.
  virtual Tensor forward(const Batch& batch) const = 0;

  /// The loss of those logits against `targets` (i32 [logit rows]; each a token or `ignored_target`), without holding
  /// them all. Where `logit_rows` is undefined every token has a target; leaving out the ignored ones saves their work.
  /// An error for a model that predicts no tokens.
  virtual ModelLoss loss(const Batch& batch, const Tensor& targets, const LossOptions& options = {}) const;

  /// Both lists are indexed by layer, and may be empty where no layer keeps anything.
  virtual std::vector<CacheSpec> cache_specs() const = 0;
  virtual std::vector<StateSpec> state_specs() const { return {}; }
  /// False for an encoder, whose `forward` gives what it documents, and which the engine refuses.
  virtual bool generates() const { return true; }
  /// The width of the logits, which may exceed the tokenizer's size.
  virtual int64_t vocabulary() const = 0;
  /// The longest sequence that it was made for, or 0 where it has no such limit.
  virtual int64_t trained_length() const { return 0; }
};

struct TextConfig;

/// A model on its device, with everything else that the engine needs from its checkpoint.
struct LoadedModel {
  std::shared_ptr<const Model> model;
  std::shared_ptr<const TextConfig> text;  // never null
  std::shared_ptr<Backend> backend;
  std::string name;     // as the user gave it
  int64_t context = 0;  // the most tokens in one sequence
  DType kv_type = DType::f16;
  std::vector<std::string> adapters;  // their names, in the order that `Batch::adapters` counts
};

}  // namespace treadle
