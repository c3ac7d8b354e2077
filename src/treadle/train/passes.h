#pragma once

#include <array>
#include <map>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/train/data/packing.h"
#include "treadle/train/options.h"

namespace treadle::train {

/// Runs a model on packs. Each pass is a captured program, so its values share one planned arena; on a CPU it is
/// captured again when the shapes change, which costs less than padding would. CUDA runs a pass faster than the host
/// captures it, so there packs are padded and programs kept.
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
  struct Captured {
    Batch batch;
    Tensor targets;
    Program program;
    bool balances;  // its loss has a part that padding would change
  };

  double run(const Pack& given, const Pack* next, bool learns);
  /// Also pads the pack.
  Captured& prepare(Pack& pack, bool learns);
  Captured capture(const Pack& pack, bool learns);
  /// A device refuses an arena that is too large at once.
  Captured record_in_own_memory(const Pack& pack, bool learns);
  Captured record(const Pack& pack, bool learns);

  LoadedModel model_;
  bool may_start_recomputing_;
  bool recomputes_;
  double balance_weight_;
  Reporter reporter_;
  DType precision_;
  bool pads_;

  Arena arena_;
  std::map<std::array<size_t, 4>, Captured> programs_;  // all in that arena
};

}  // namespace treadle::train
