// The op "rope" on mixed operands. A thread takes eight pairs of a head, or 16 values that are not turned.
#include "treadle/backends/cuda/position/rotation.cuh"
#include "treadle/backends/cuda/training/mixed.cuh"
#include "treadle/ops/position/rope.h"

namespace treadle::cuda {
namespace {

struct TurnPairs {
  __device__ __forceinline__ void turn(float& first, float& second, float angle) const {
    const float cosine = __cosf(angle) * rotation.scale;
    const float sine = __sinf(angle) * rotation.scale;
    const float turned = first * cosine - second * sine;
    second = second * cosine + first * sine;
    first = turned;
  }

  __device__ void operator()(int64_t thread) const {
    const int64_t token = thread / token_threads;
    const auto within = static_cast<unsigned>(thread - token * token_threads);
    const auto pair = static_cast<int>(within % (width / 16)) * 8;
    const bool turns = pair < rotation.pairs;
    const bool apart = turns && !rotation.interleaved;
    const int64_t low = thread * 16 - (apart ? pair : 0);
    const int64_t high = low + (apart ? rotation.pairs : 8);
    const Mixed<8>::Piece loaded[] = {x.load(low), x.load(high)};
    const auto position = static_cast<float>(positions[token]);
    float frequencies[8];
    read_eight(frequencies, rotation.frequencies + (turns ? pair : 0));
    float values[2][8];
    x.unpack(values[0], loaded[0]);
    x.unpack(values[1], loaded[1]);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float angle = within_one_turn(__fmul_rn(position, frequencies[i]));
      if (apart) turn(values[0][i], values[1][i], angle);
      if (turns && !apart) turn(values[i / 4][i % 4 * 2], values[i / 4][i % 4 * 2 + 1], angle);
    }
    y.write(low, values[0]);
    y.write(high, values[1]);
  }

  Mixed<8> x;
  Mixed<8> y;
  const int32_t* positions;
  Rotation rotation;
  unsigned width;
  int64_t token_threads;
};

}  // namespace

bool mixed_rope_kernel(const Node& node, Kernel& kernel) {
  if (!has_narrow_operand(node)) return false;
  kernel.add_launch([in = node.inputs, y = node.outputs[0], rope = node.get<RopeAttributes>()](const Stream& stream) {
    const Rotation rotation = {data<float>(in[2]), static_cast<int>(in[2].size(0)), rope.interleaved, rope.scale};
    launch_values(stream, y.count() / 16,
                  TurnPairs{in[0], y, data<int32_t>(in[1]), rotation, static_cast<unsigned>(y.size(2)),
                            y.size(1) * y.size(2) / 16});
  });
  return true;
}

}  // namespace treadle::cuda
