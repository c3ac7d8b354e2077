// What the recurrent kernels share.
#pragma once

#include <functional>

#include "treadle/backends/cpu/architecture/recurrent_routines.h"
#include "treadle/backends/cpu/kernel.h"
#include "treadle/ops/architecture/state_slots.h"

namespace treadle::cpu {

/// One independent part (a head, or a block of channels) of one sequence.
struct SequencePart {
  int64_t part;
  int64_t first_token;
  SequenceStates states;
};

struct StateParts {
  int64_t count;
  int64_t stride;  // values from one part's start to the next's, within a slot
  int64_t cost;    // simple operations for each token of a part
};

/// Adds a phase that does `work` for each part of each sequence. A slot outside the pool is an error.
void add_sequence_parts(const Node& node, Kernel& kernel, const StateParts& parts,
                        std::function<void(const SequencePart&)> work);

/// The same for each head of a scan. `work` gets queries, keys and values that all point at the start of the first
/// token's row of x, and steps to fill.
void add_head_scans(const Node& node, Kernel& kernel, std::function<void(const HeadScan&, const SequencePart&)> work);

float softplus(float x);
/// exp(exponent), or 0 where its products would be subnormal, which some processors take a hundred times as long for.
float decay_of(float exponent);

}  // namespace treadle::cpu
