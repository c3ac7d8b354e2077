// What the recurrent kernels take. The ops' headers define the arithmetic.
#pragma once

#include "treadle/backends/cuda/stream.h"

namespace treadle::cuda {

struct SlotTable {
  const int32_t* starts;
  const int32_t* sources;
  const int32_t* destinations;
  float* states;
  int64_t slot_stride;
  int slots;
  int sequences;
  int tokens;
  Fault bad_start;
  Fault bad_slot;
};

struct ConvolutionArguments {
  SlotTable table;
  int channels;
  int taps;
  bool silu;
  const float* x;
  const float* weight;
  const float* bias;
  const float* input_gate;
  const float* output_gate;
  float* out;
};

inline constexpr int most_taps = 4;

void launch_convolution(const ConvolutionArguments& convolution, const Stream& stream);

/// Of either scan.
struct ScanArguments {
  SlotTable table;
  bool delta;  // gated DeltaNet's, or else Mamba-2's
  int heads;
  int key_heads;
  bool tiled;
  int key_width;
  int value_width;
  int stride;  // of the next three, from token to token
  const float* queries;
  const float* keys;
  const float* values;
  const float* steps;
  const float* step_bias;
  const float* log_rates;
  const float* gate;
  float* out;

  const float* skip;  // Mamba-2's
  float least_step;
  float most_step;

  const float* strengths;  // DeltaNet's
  const float* norm_weight;
  float epsilon;
  float unit_epsilon;
};

/// A token at a time, in f32. Its results do not depend on the batch.
bool can_scan_steps(int64_t key_width, int64_t value_width);
void launch_scan_steps(const ScanArguments& scan, const Stream& stream);

/// The op "convolved_delta", where each sequence has one token.
struct ConvolvedDeltaArguments {
  ConvolutionArguments convolution;
  ScanArguments scan;
  bool settled;
  unsigned* arrivals;  // [sequences, key heads]; zeros between launches
  const char* next_weight;
  int next_bytes;
};

inline constexpr int convolved_taps = 4;
bool can_convolve_and_scan(int64_t key_width, int64_t value_width);
void launch_convolved_delta(const ConvolvedDeltaArguments& arguments, const Stream& stream);

/// This many tokens at a time, on the tensor cores.
inline constexpr int chunk_tokens = 16;
bool can_scan_chunks(int64_t key_width, int64_t value_width);
int64_t scan_chunks_workspace(const ScanArguments& scan);
void launch_scan_chunks(const ScanArguments& scan, void* workspace, const Stream& stream);

}  // namespace treadle::cuda
