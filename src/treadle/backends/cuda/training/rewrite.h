// What the passes of `fuse_training` share.
#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "treadle/backends/cuda/training/mixed.h"

namespace treadle::cuda {

struct Use {
  size_t step;
  size_t input;
};

/// The steps that are being rewritten. One without a kernel gets it in the end, and one without an op is gone.
struct Rewrite {
  std::vector<Step>& steps;
  std::span<const Tensor> kept;
  Device& device;
  /// The bf16 source of each f32 tensor that `narrow_attention` fills.
  std::unordered_map<const Storage*, Tensor> widened;

  /// The inputs that are views of each storage, in order. A kept tensor has one more, after the last step.
  std::unordered_map<const Storage*, std::vector<Use>> find_uses() const;
  Node& change(size_t step) const;
  void remove(size_t step) const;
  /// Also forgets the steps that were removed.
  void drop_unread() const;
};

inline bool is_op(const Node& node, std::string_view op) { return node.op != nullptr && node.op->name == op; }
inline const Storage* storage_of(const Tensor& tensor) { return tensor.storage().get(); }

/// The view of `whole` that `view` is of its own storage. The two dtypes may differ.
Tensor view_in(const Tensor& whole, const Tensor& view);
/// Of the same shape, and unplaced.
Tensor narrow_twin(const Tensor& tensor);

/// Attention takes and gives bf16, between steps that round and widen. Later passes remove most of those.
void narrow_attention(Rewrite& rewrite);
/// Rounds each matrix once, so that a backward pass keeps the bf16 copy and not the original.
void share_roundings(Rewrite& rewrite);
/// A product takes over the add of other products or of any matrix, its result's accumulation and, if it is thin, a
/// scale. A norm's gradient takes over the add that follows it.
void join_sums(Rewrite& rewrite);
/// A tensor becomes bf16 where the step that writes it and all that read it allow that.
void narrow_tensors(Rewrite& rewrite);
/// A product applies the activation that follows it, or that activation's slope.
void join_activations(Rewrite& rewrite);

}  // namespace treadle::cuda
