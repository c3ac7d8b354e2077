// One pack's pass through a model, recorded, with the places where its matrices are used.
#pragma once

#include <optional>
#include <vector>

#include "treadle/compress/lazy_model.h"
#include "treadle/train/data/packing.h"

namespace treadle::compress {

enum class Direction { forward, backward };

/// A matrix at work. In a forward pass it is seen with its input, and in a backward pass with a gradient too.
struct Use {
  const Matrix* matrix = nullptr;
  const Matrix* leader = nullptr;  // the first that multiplies the same input; null for a table
  Tensor x;                        // f32 [tokens, in]; undefined for a table
  Tensor choices;                  // i32 [tokens]: each token's layer of a stack, or its row of a table
  int64_t layers = 1;              // in a stack, such as experts
  Tensor gradient;                 // of the result: f32 [tokens, out]
};

struct Action {
  Step step;
  int layer = no_layer;  // of the last matrix that was used
  bool runs = false;     // whether a later use depends on it
  std::optional<Use> use;
  std::vector<Storage*> frees;  // what no later action reads
};

using Script = std::vector<Action>;

/// A backward script goes forward first, keeps only each block's input, and computes the rest again on its way back.
Script record_script(const LazyModel& model, const train::Pack& pack, Direction direction);

/// Whether the step is `linear`, `grouped_linear` or `linear_cross_entropy`, and then with which matrix.
const Matrix* multiplier_of(const LazyModel& model, const Node& node);

}  // namespace treadle::compress
