// What the host tells the kernels that multiply each choice's row by its own layer of a stack. A choice is one of a
// token's experts.
#pragma once

#include <algorithm>

#include "treadle/backends/cuda/architecture/route.h"
#include "treadle/ops/architecture/expert_mlp.h"

namespace treadle::cuda {

struct GroupedProduct {
  ProductInput input;
  const std::byte* units = nullptr;
  const std::byte* up_units = nullptr;  // a second stack of this shape and format, which scales the activation
  const float* bias = nullptr;
  const float* up_bias = nullptr;
  DType dtype = DType::f32;
  int unit_bytes = 0;
  int columns = 0;
  int rows = 0;  // of one layer, in whole tiles
  Activation activation = {};
  bool clamps = false;
  GateClamp clamp;
  const float* residual = nullptr;  // for `mix_choices`
  float* out = nullptr;

  constexpr int64_t tile_offset(int layer, int tile) const {
    return (static_cast<int64_t>(layer) * (rows / tile_rows) + tile) * columns * unit_bytes;
  }
};

/// Where few choices share a layer, each reads its own, and that is bound by memory. Writes [choices, rows] from a row
/// of the input for each token.
void multiply_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream);
/// Must follow that. Writes [tokens, rows], the weighted sums, from a row of the input for each choice.
void mix_choices(const GroupedProduct& product, const RouteSource& source, const Stream& stream);

/// Neighbouring places of one layer. A place is a choice's index once they are sorted by layer.
struct ChoiceGroup {
  int layer;
  int first;
  int rows;
};

inline constexpr int most_sorted_layers = 1024;

/// Many choices, sorted so that a layer is read once for a group of them.
struct SortedChoices {
  int choices = 0;
  int chosen = 0;  // for each token
  int layers = 0;
  int group_rows = 0;             // at most
  int32_t* places = nullptr;      // of each choice
  int32_t* ranks = nullptr;       // of each place, within its layer
  ChoiceGroup* groups = nullptr;  // `most_groups` of them; the last may be empty
  std::byte* chunks = nullptr;    // room for a product's input: [column][place]
  float* scales = nullptr;        // only for products in f16: `chunks` is then a HalfInput's slabs
};

/// `group_rows` for other products than those in f16.
inline constexpr int chunk_group_rows = 64;

inline int most_groups(const SortedChoices& sorted) {
  return std::min(sorted.choices, sorted.layers + sorted.choices / sorted.group_rows);
}

void sort_choices(const SortedChoices& sorted, const RouteSource& source, const Stream& stream);
/// Writes a row for each place. The input has one for each token or, if `by_place`, for each place.
void multiply_sorted(const GroupedProduct& product, const SortedChoices& sorted, bool by_place, const Stream& stream);
/// What that calls where `sorted` has scales. `group_rows` is a plan's `band_tokens`.
void multiply_sorted_halves(const GroupedProduct& product, const SortedChoices& sorted, bool by_place,
                            const Stream& stream);

/// Undoes the permutation: a token's row of `out` is the sum of its choices' rows times their weights, plus a residual.
struct Gathering {
  const float* rows = nullptr;  // by place
  int width = 0;
  const float* weights = nullptr;  // optional, as is the residual
  const float* residual = nullptr;
  float* out = nullptr;
};

void gather_choices(const Gathering& gathering, const SortedChoices& sorted, const Stream& stream);

}  // namespace treadle::cuda
