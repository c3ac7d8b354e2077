#pragma once

#include <optional>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/train/data/packing.h"
#include "treadle/train/options.h"

namespace treadle::train {

/// Runs a model on packs. Each pass is a captured program, so its values share one planned arena; it is captured again
/// when the shapes change, which costs less than padding would.
class Passes {
 public:
  Passes(LoadedModel model, Recompute recompute, double balance_weight, Reporter reporter = {},
         DType precision = DType::f32);

  /// The cross-entropy, summed over the pack's targets. While a GPU computes it, the host prepares the same kind of
  /// pass for `next`, if that is given.
  double measure(const Pack& pack, const Pack* next = nullptr) { return run(pack, next, false); }
  /// The same, and adds the gradient of that sum to `gradient_of` each parameter. Nothing is averaged here, so how a
  /// step is cut into packs does not matter.
  double accumulate(const Pack& pack, const Pack* next = nullptr) { return run(pack, next, true); }

 private:
  double run(const Pack& pack, const Pack* next, bool learns);
  void prepare(const Pack& pack, bool learns);
  void capture(const Pack& pack, bool learns);
  /// A device refuses an arena that is too large at once.
  void record_in_own_memory(bool learns);
  void record(bool learns);

  LoadedModel model_;
  bool may_start_recomputing_;
  bool recomputes_;
  double balance_weight_;
  Reporter reporter_;
  DType precision_;

  Arena arena_;
  std::optional<Program> program_;
  std::vector<size_t> captured_for_;
  Batch batch_;
  Tensor targets_;
};

}  // namespace treadle::train
