// One kernel for `rope`, `write_cache` and `rope_write_cache`, each of which leaves out some of its operands.
#include "treadle/backends/cuda/cache/pool.cuh"
#include "treadle/backends/cuda/cache/rope_write_cache.h"
#include "treadle/backends/cuda/position/rotation.cuh"
#include "treadle/backends/cuda/ptx.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = 8;
constexpr int values_per_lane = 4;  // loaded together

struct Arguments {
  const float *query, *key, *value;
  float* turned;
  int query_heads, query_width;
  const int* positions;
  Rotation rotation;
  Slots slots;
  Pool keys, values;
  int tokens;
  const int* starts;
  int sequences, most_tokens;
  int token_blocks;  // the blocks that share a token
};

using Turns = Turn[values_per_lane];

/// A lane turns its values of one head, from `first` on, and writes them to `row`.
template <DType dtype>
__device__ __forceinline__ void move_values(const float* x, int first, int width, const Turns& turns, char* row) {
  float2 loaded[values_per_lane] = {};
#pragma unroll
  for (int i = 0; i < values_per_lane; ++i) {
    if (const int column = first + i * warp_size; column < width) loaded[i] = turns[i].load(x + column);
  }
  float turned[values_per_lane];
#pragma unroll
  for (int i = 0; i < values_per_lane; ++i) turned[i] = turns[i].apply(loaded[i]);
  write_values<dtype>(row, first & -warp_size, width, turned);
}

__device__ __forceinline__ void store_values(const float* x, int first, const Turns& turns, const Pool& pool,
                                             char* row) {
  if (row == nullptr) return;
  if (pool.dtype == DType::f16) return move_values<DType::f16>(x, first, pool.width, turns, row);
  if (pool.dtype == DType::f32) return move_values<DType::f32>(x, first, pool.width, turns, row);
  if (pool.dtype == DType::fp8) return move_values<DType::fp8>(x, first, pool.width, turns, row);
  move_values<DType::q8_0>(x, first, pool.width, turns, row);
}

/// A whole block calls it.
__device__ __forceinline__ bool is_left_out(const Arguments& a, int64_t token) {
  bool found = false;
  for (int sequence = threadIdx.x; sequence < a.sequences; sequence += warps * warp_size) {
    const int begin = a.starts[sequence];
    const int end = a.starts[sequence + 1];
    found = found || (begin <= token && token < end && int64_t{end} - begin > a.most_tokens);
  }
  return __syncthreads_or(found ? 1 : 0) != 0;
}

/// A token's heads are dealt to the warps of its blocks.
__global__ void __launch_bounds__(warps* warp_size) turn_and_write(const __grid_constant__ Arguments a) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const int64_t token = blockIdx.x / a.token_blocks;
  if (token >= a.tokens) return;
  const int position = a.positions != nullptr ? a.positions[token] : 0;
  const int slot = a.slots.data != nullptr ? a.slots.data[token] : 0;
  const int query_heads = a.starts != nullptr && is_left_out(a, token) ? 0 : a.query_heads;
  const int warp = blockIdx.x % a.token_blocks * warps + threadIdx.x / warp_size;
  const int widest = max(a.query_width, max(a.keys.width, a.values.width));
  for (int first = threadIdx.x % warp_size; first < widest; first += values_per_lane * warp_size) {
    Turns turns;
#pragma unroll
    for (int i = 0; i < values_per_lane; ++i) turns[i] = Turn::of(a.rotation, position, first + i * warp_size);
    int head = warp;
    for (; head < query_heads; head += a.token_blocks * warps) {
      const int64_t at = (token * a.query_heads + head) * a.query_width;
      move_values<DType::f32>(a.query + at, first, a.query_width, turns, reinterpret_cast<char*>(a.turned + at));
    }
    for (head -= query_heads; head < a.keys.heads; head += a.token_blocks * warps) {
      const float* key = a.key + (token * a.keys.heads + head) * a.keys.width;
      store_values(key, first, turns, a.keys, checked_row(a.keys, a.slots, slot, head));
    }
    for (head -= a.keys.heads; head < a.values.heads; head += a.token_blocks * warps) {
      const float* value = a.value + (token * a.values.heads + head) * a.values.width;
      store_values(value, first, {}, a.values, checked_row(a.values, a.slots, slot, head));
    }
  }
}

void launch_turn_and_write(Arguments arguments, const Stream& stream) {
  const Properties& card = stream.properties;
  const int heads = arguments.query_heads + arguments.keys.heads + arguments.values.heads;
  arguments.token_blocks = max(min(divide_up(heads, warps), card.multiprocessors / arguments.tokens), 1);
  const int blocks = arguments.tokens * arguments.token_blocks;
  // In a decode step it holds one place on each multiprocessor, for the reason that launch_decode_attention gives.
  const bool holds_places = card.hopper && blocks <= card.multiprocessors;
  launch(turn_and_write,
         {.grid = dim3(holds_places ? card.multiprocessors : blocks),
          .block = warps * warp_size,
          .shared_bytes = static_cast<size_t>(holds_places ? card.shared_bytes_per_multiprocessor / 3 : 0),
          .overlap = true},
         stream, arguments);
}

bool add_node(const Node& node, Kernel& kernel, TurnAndWrite operands) {
  for (const Tensor& input : node.inputs) {
    if (!is_dense(input)) return false;
  }
  if (operands.query.defined()) {
    operands.rope = node.get<RopeAttributes>();
    operands.turned = node.outputs[0];
  }
  add_turn_and_write(operands, kernel);
  return true;
}

}  // namespace

void add_turn_and_write(const TurnAndWrite& operands, Kernel& kernel) {
  kernel.add_launch([in = operands, outside = kernel.fault(slot_outside)](const Stream& stream) {
    const auto size = [&](const Tensor& x, int dimension) {
      return x.defined() ? static_cast<int>(x.size(dimension)) : 0;
    };
    const Arguments arguments = {
        .query = data<float>(in.query),
        .key = data<float>(in.key),
        .value = data<float>(in.value),
        .turned = data<float>(in.turned),
        .query_heads = size(in.query, 1),
        .query_width = size(in.query, 2),
        .positions = data<int>(in.positions),
        .rotation = {data<float>(in.frequencies), size(in.frequencies, 0), in.rope.interleaved, in.rope.scale},
        .slots = {data<int>(in.slots), outside},
        .keys = Pool::of(in.keys),
        .values = Pool::of(in.values),
        .tokens = size(in.query.defined() ? in.query : in.key, 0),
        .starts = data<int>(in.starts),
        .sequences = size(in.starts, 0) - 1,
        .most_tokens = in.most_tokens};
    if (arguments.tokens > 0) launch_turn_and_write(arguments, stream);
  });
}

bool rope_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_node(node, kernel, {.query = in[0], .positions = in[1], .frequencies = in[2]});
}

bool write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_node(node, kernel, {.key = in[0], .value = in[1], .slots = in[2], .keys = in[3], .values = in[4]});
}

bool rope_write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_node(node, kernel, {in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]});
}

}  // namespace treadle::cuda
