// One kernel for `rope`, `write_cache` and `rope_write_cache`, each of which leaves out some of its operands.
#include "treadle/backends/cuda/cache/pool.cuh"
#include "treadle/backends/cuda/kernel.h"
#include "treadle/backends/cuda/position/rotation.cuh"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/ops/position/rope.h"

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
};

/// A warp turns one head, and writes it to `row`.
__device__ void move_head(const float* x, int width, const Rotation& rotation, DType dtype, char* row) {
  if (row == nullptr) return;
  for (int first = threadIdx.x % warp_size; first < width; first += values_per_lane * warp_size) {
    float turned[values_per_lane];
#pragma unroll
    for (int i = 0; i < values_per_lane; ++i) {
      const int column = min(first + i * warp_size, width - 1);
      const Pairing pairing = Pairing::of(rotation, column);
      turned[i] = pairing.turn(x[column], x[pairing.partner], ptx::dynamic_shared<float2>());
    }
#pragma unroll
    for (int i = 0; i < values_per_lane; ++i) {
      if (const int column = first + i * warp_size; column < width) write_value(dtype, row, column, turned[i]);
    }
  }
}

/// A token's query, key and value heads are dealt to the warps of its column of blocks.
__global__ void __launch_bounds__(warps* warp_size) turn_and_write(const __grid_constant__ Arguments a) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const int64_t token = blockIdx.x;
  for (int pair = threadIdx.x; pair < a.rotation.pairs; pair += blockDim.x) {
    ptx::dynamic_shared<float2>()[pair] = turn_of(a.rotation, a.positions[token], pair);
  }
  const int slot = a.slots.data != nullptr ? a.slots.data[token] : 0;
  __syncthreads();

  const int heads = a.query_heads + a.keys.heads + a.values.heads;
  for (int task = blockIdx.y * warps + threadIdx.x / warp_size; task < heads; task += gridDim.y * warps) {
    if (task < a.query_heads) {
      const int64_t at = (token * a.query_heads + task) * a.query_width;
      move_head(a.query + at, a.query_width, a.rotation, DType::f32, reinterpret_cast<char*>(a.turned + at));
      continue;
    }
    const bool is_key = task - a.query_heads < a.keys.heads;
    const Pool& pool = is_key ? a.keys : a.values;
    const int head = task - a.query_heads - (is_key ? 0 : a.keys.heads);
    move_head((is_key ? a.key : a.value) + (token * pool.heads + head) * pool.width, pool.width,
              is_key ? a.rotation : Rotation{}, pool.dtype, checked_row(pool, a.slots, slot, head));
  }
}

struct Operands {
  Tensor query, key, value, positions, frequencies, slots, keys, values;
};

bool add_turn_and_write(const Node& node, Kernel& kernel, const Operands& in) {
  for (const Tensor& input : node.inputs) {
    if (!is_dense(input)) return false;
  }
  const bool turns = in.query.defined();
  const RopeAttributes rope = turns ? node.get<RopeAttributes>() : RopeAttributes{};
  const Tensor turned = turns ? node.outputs[0] : Tensor();
  const Fault outside = kernel.fault(slot_outside);
  kernel.add_launch([=](const Stream& stream) {
    const auto size = [&](const Tensor& x, int dimension) { return turns ? static_cast<int>(x.size(dimension)) : 0; };
    const Arguments arguments = {
        .query = data<float>(in.query),
        .key = data<float>(in.key),
        .value = data<float>(in.value),
        .turned = data<float>(turned),
        .query_heads = size(in.query, 1),
        .query_width = size(in.query, 2),
        .positions = data<int>(in.positions),
        .rotation = {data<float>(in.frequencies), size(in.frequencies, 0), rope.interleaved, rope.scale},
        .slots = {data<int>(in.slots), outside},
        .keys = Pool::of(in.keys),
        .values = Pool::of(in.values)};
    const auto tokens = static_cast<int>((turns ? in.query : in.key).size(0));
    const int heads = arguments.query_heads + arguments.keys.heads + arguments.values.heads;
    // Few tokens cannot fill the device, so each gets several blocks, which all compute its angles.
    const int blocks = min(divide_up(heads, warps), divide_up(8 * stream.properties.multiprocessors, max(tokens, 1)));
    launch(turn_and_write,
           {.grid = dim3(tokens, blocks),
            .block = warps * warp_size,
            .shared_bytes = arguments.rotation.pairs * sizeof(float2),
            .overlap = true},
           stream, arguments);
  });
  return true;
}

}  // namespace

bool rope_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_turn_and_write(node, kernel, {.query = in[0], .positions = in[1], .frequencies = in[2]});
}

bool write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_turn_and_write(node, kernel,
                            {.key = in[0], .value = in[1], .slots = in[2], .keys = in[3], .values = in[4]});
}

bool rope_write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  return add_turn_and_write(node, kernel, {in[0], in[1], in[2], in[3], in[4], in[5], in[6], in[7]});
}

}  // namespace treadle::cuda
