// Flash attention on Hopper's warpgroups. A block stays on its multiprocessor and takes one item after another: 128
// rows of one head. One warp copies the tiles that they meet, and two warpgroups own 64 of the rows each.
#pragma once

#include "treadle/backends/cuda/position/rotation.h"
#include "treadle/backends/cuda/stream.h"

namespace treadle::cuda {

struct AttentionProblem;
struct PackedProblem;
struct PackedGradients;

namespace flash {

inline constexpr int own_rows = 128;
/// Narrower heads are padded with zeros, to this or to half of it.
inline constexpr int widest_head = 128;

/// Where heads of keys are too few to keep the card busy, the query heads that share one are cut into parts, whose
/// gradients are added afterwards.
struct KeyParts {
  int count = 1;
  float* scratch = nullptr;  // for more than one: so many floats for each value of the keys and the values
};
int count_key_parts(int tokens, int heads, int key_heads, const Properties& properties);

// None of these takes slopes. `counters` are from `Kernel::make_counters`: one for each, and two for the gradient.

/// For an f16 cache. `row_tiles` is the most tiles of `own_rows` that the batch can have. The queries still need
/// `rotation`, which has no pairs, or those of a whole head of 64 or 128.
void attend_paged(const AttentionProblem& problem, const Rotation& rotation, int row_tiles, unsigned* counters,
                  const Stream& stream);
/// For a positive scale.
void attend_packed(const PackedProblem& problem, unsigned* counters, const Stream& stream);
/// For no soft cap, and after `write_statistics`.
void differentiate_packed(const PackedProblem& problem, const PackedGradients& gradients, const KeyParts& parts,
                          unsigned* counters, const Stream& stream);

}  // namespace flash
}  // namespace treadle::cuda
