// A batch's sequences and slots, as the recurrent kernels read them. What is out of range is reported and left out.
#pragma once

#include "treadle/backends/cuda/architecture/recurrent_arguments.h"
#include "treadle/backends/cuda/elementwise/activation.cuh"
#include "treadle/backends/cuda/launch.cuh"

namespace treadle::cuda {

struct TokenSpan {
  int begin;
  int end;
};

__device__ inline TokenSpan span_of(const SlotTable& table, int sequence) {
  const int begin = table.starts[sequence];
  const int end = table.starts[sequence + 1];
  const bool covers = (sequence > 0 || begin == 0) && (sequence + 1 < table.sequences || end == table.tokens);
  if (begin >= 0 && begin <= end && end <= table.tokens && covers) return {begin, end};
  report(table.bad_start, sequence, table.tokens);
  return {0, 0};
}

/// The last sequence whose `rank(sequence)`, which rises, is not above `value`.
template <class Rank>
__device__ int find_sequence(const SlotTable& table, int value, Rank rank) {
  int low = 0;
  for (int high = table.sequences - 1; low < high;) {
    const int middle = (low + high + 1) / 2;
    if (rank(middle) <= value) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// Null for -1.
__device__ inline float* state_in(const SlotTable& table, int slot) {
  if (slot >= 0 && slot < table.slots) return table.states + slot * table.slot_stride;
  if (slot != -1) report(table.bad_slot, slot, table.slots);
  return nullptr;
}

/// What one token does to one head.
struct ScanStep {
  float log_decay;
  float strength;  // of what is written
};

/// The weights that it needs.
struct HeadRates {
  float step_bias;
  float rate;
};

__device__ inline HeadRates rates_of(const ScanArguments& scan, int head) {
  return {scan.step_bias[head], expf(scan.log_rates[head])};
}

__device__ inline ScanStep step_of(const ScanArguments& scan, int token, int head, const HeadRates& rates) {
  const int64_t at = int64_t{token} * scan.heads + head;
  const float raw = scan.steps[at] + rates.step_bias;
  float step = fmaxf(raw, 0) + log1pf(expf(-fabsf(raw)));
  if (scan.delta) return {-rates.rate * step, activate(Activation::sigmoid, scan.strengths[at])};
  if (step < scan.least_step) step = scan.least_step;
  if (step > scan.most_step) step = scan.most_step;
  return {-rates.rate * step, step};
}

__device__ inline int key_head_of(const ScanArguments& scan, int head) {
  return scan.tiled ? head % scan.key_heads : head / (scan.heads / scan.key_heads);
}

}  // namespace treadle::cuda
