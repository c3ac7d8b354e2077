// The causal convolution. A lane is a channel.
#pragma once

#include "treadle/backends/cpu/architecture/recurrent_routines.h"
#include "treadle/backends/cpu/simd/rows.h"

namespace treadle::cpu::TREADLE_SET {

class ConvolutionWindow {
 public:
  explicit ConvolutionWindow(const ConvolutionBlock& block) : block_(block) {
    const int padded = (block.channels + lanes - 1) / lanes * lanes;
    for (int tap = 0; tap < block.taps; ++tap) {
      rows_[tap] = inputs_[tap];
      for (int i = 0; i < block.channels; ++i) weights_[tap][i] = block.weight[i * block.taps + tap];
      for (int i = block.channels; i < padded; ++i) weights_[tap][i] = 0;
    }
    const float* source = block.states.source;
    for (int tap = 0; tap < block.taps - 1; ++tap) {
      for (int i = 0; i < block.channels; i += lanes) {
        store(rows_[tap] + i,
              source != nullptr ? load_first(source + tap * block.stride + i, block.channels - i) : Floats{});
      }
    }
  }

  /// Takes the token in, writes its result, and drops the oldest input.
  void advance(int64_t token) {
    const ConvolutionBlock block = block_;
    const int newest = block.taps - 1;
    for (int i = 0; i < block.channels; i += lanes) {
      const int count = block.channels - i;
      const int64_t at = token * block.stride + i;
      __builtin_prefetch(block.x + at + 2 * block.stride);  // each token's channels are on another page
      Floats input = load_first(block.x + at, count);
      if (block.input_gate != nullptr) input *= load_first(block.input_gate + at, count);
      store(rows_[newest] + i, input);
      Floats sum = input * load<Floats>(weights_[newest] + i);
      for (int tap = 0; tap < newest; ++tap) {
        sum = multiply_add(load<Floats>(rows_[tap] + i), load<Floats>(weights_[tap] + i), sum);
      }
      if (block.bias != nullptr) sum += load_first(block.bias + i, count);
      if (block.silu) sum = activated(Activation::silu, sum);
      if (block.output_gate != nullptr) sum *= load_first(block.output_gate + at, count);
      store_first(block.out + at, count, sum);
    }
    float* oldest = rows_[0];
    for (int tap = 0; tap < newest; ++tap) rows_[tap] = rows_[tap + 1];
    rows_[newest] = oldest;
  }

  void save(float* state) const {
    for (int tap = 0; tap < block_.taps - 1; ++tap) {
      __builtin_memcpy(state + tap * block_.stride, rows_[tap], sizeof(float) * block_.channels);
    }
  }

 private:
  alignas(64) float weights_[most_taps][block_channels];
  alignas(64) float inputs_[most_taps][block_channels];
  float* rows_[most_taps];  // of the inputs, the oldest first
  const ConvolutionBlock& block_;
};

inline void convolve(const ConvolutionBlock& block) {
  ConvolutionWindow window(block);
  const SequenceStates& states = block.states;
  for (int64_t token = 0; token < states.tokens; ++token) {
    window.advance(token);
    if (const int32_t slot = states.destinations[token]; slot >= 0)
      window.save(states.pool + slot * states.slot_stride);
  }
}

}  // namespace treadle::cpu::TREADLE_SET
