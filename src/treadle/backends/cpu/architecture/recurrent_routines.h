// The arguments of the vector routines in simd/convolution.h and simd/scan.h.
#pragma once

#include <cstdint>

namespace treadle::cpu {

/// One sequence's tokens, and its part of each slot of a pool.
struct SequenceStates {
  int64_t tokens;
  const float* source;          // null for zeros
  const int32_t* destinations;  // [tokens]; -1 for none
  float* pool;                  // the part in slot 0
  int64_t slot_stride;
};

inline constexpr int most_taps = 8;
inline constexpr int block_channels = 256;

/// Some neighbouring channels of one sequence. All pointers are at the first of them; null parts are left out.
struct ConvolutionBlock {
  SequenceStates states;  // each is [taps - 1][stride]
  int channels;           // at most block_channels
  int taps;
  int64_t stride;       // from token to token
  const float* weight;  // [channels][taps]
  const float* bias;
  const float* x;
  const float* input_gate;
  const float* output_gate;
  bool silu;
  float* out;
};

/// What one token does to one head.
struct ScanStep {
  float decay;
  float strength;  // of what is written
  // The routine's own, for the delta rule.
  float key_scale;
  float query_scale;
  float overlap;  // the scaled key times the query
};

/// A scan takes this many of a state's columns at most through all tokens, before it turns to the next.
inline constexpr int most_strip_columns = 64;

/// One head of one sequence.
struct HeadScan {
  SequenceStates states;  // each is [key_width][value_width]
  int key_width;
  int value_width;
  int64_t stride;  // of queries, keys and values, from token to token
  const float* queries;
  const float* keys;
  const float* values;
  ScanStep* steps;  // [tokens]
  float* strip;     // scratch: [key_width][most_strip_columns]
  float* out;
  int64_t out_stride;
  float unit_epsilon;  // for the delta rule
};

}  // namespace treadle::cpu
