#pragma once

#include "treadle/backends/cuda/architecture/state_slots.cuh"

namespace treadle::cuda {

/// One channel's filter, and its last inputs.
template <int Taps>
class Window {
 public:
  static constexpr int kept = Taps - 1;

  /// Reads only weights.
  __device__ Window(const ConvolutionArguments& arguments, int channel)
      : arguments_(arguments), channel_(channel), bias_(arguments.bias != nullptr ? arguments.bias[channel] : 0) {
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) weights_[tap] = arguments.weight[channel * Taps + tap];
  }

  __device__ float input(int token) const {
    const float x = arguments_.x[at(token)];
    return arguments_.input_gate != nullptr ? __fmul_rn(x, arguments_.input_gate[at(token)]) : x;
  }

  __device__ void restore(int slot) {
    const float* state = state_in(arguments_.table, slot);
#pragma unroll
    for (int tap = 0; tap < kept; ++tap) inputs_[tap] = state != nullptr ? state[at(tap)] : 0;
  }

  /// Takes the inputs before `token` from the batch, as far as it has them.
  __device__ void move_to(int token) {
#pragma unroll
    for (int tap = 0; tap < kept; ++tap) inputs_[tap] = token - kept + tap >= 0 ? input(token - kept + tap) : 0;
  }

  /// Returns the filter's result.
  __device__ float push(float newest) {
    float sum = fmaf(newest, weights_[kept], bias_);
#pragma unroll
    for (int tap = 0; tap < kept; ++tap) {
      sum = fmaf(inputs_[tap], weights_[tap], sum);
      inputs_[tap] = tap + 1 < kept ? inputs_[(tap + 1) % kept] : newest;
    }
    return sum;
  }

  __device__ void write(int token, float sum) const {
    if (arguments_.silu) sum = activate(Activation::silu, sum);
    arguments_.out[at(token)] = arguments_.output_gate != nullptr ? sum * arguments_.output_gate[at(token)] : sum;
  }

  __device__ void save(int slot) const {
    float* state = state_in(arguments_.table, slot);
    if (state == nullptr) return;
#pragma unroll
    for (int tap = 0; tap < kept; ++tap) state[at(tap)] = inputs_[tap];
  }

 private:
  __device__ int64_t at(int row) const { return int64_t{row} * arguments_.channels + channel_; }

  const ConvolutionArguments& arguments_;
  int channel_;
  float bias_;
  float weights_[Taps];
  float inputs_[kept];  // the oldest first
};

}  // namespace treadle::cuda
