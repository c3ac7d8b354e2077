// The ops "norm" and "norm_gradient" on mixed operands. A block holds a row in its registers, so each value is read
// once. For the gradients of the weight and the bias, it takes many rows in turn and keeps sums of its own.
//
// Fusion may give "norm_gradient" a fourth input, which is added to x's gradient, and a last output, for that as bf16.
#include "treadle/backends/cuda/training/mixed.cuh"
#include "treadle/ops/reduce/norm_gradient.h"

namespace treadle::cuda {
namespace {

using Four = Mixed<4>;
constexpr int pieces = 2;  // of a thread
using Share = float[pieces][4];

/// A thread's part of each row. What lies past the row's end reads as zeros.
class Columns {
 public:
  __device__ explicit Columns(int width) : width_(width) {}

  __device__ bool has(int piece) const { return first(piece) < width_; }

  __device__ __forceinline__ void load(Four::Piece (&to)[pieces], const Four& from, int64_t row) const {
#pragma unroll
    for (int p = 0; p < pieces; ++p)
      to[p] = has(p) && from.present() ? from.load(row * width_ + first(p)) : Four::Piece{};
  }

  static __device__ __forceinline__ void unpack(Share& to, const Four& from, const Four::Piece (&loaded)[pieces]) {
#pragma unroll
    for (int p = 0; p < pieces; ++p) from.unpack(to[p], loaded[p]);
  }

  __device__ __forceinline__ void read_floats(Share& to, const float* from, int64_t row = 0) const {
#pragma unroll
    for (int p = 0; p < pieces; ++p) {
      const float4 four = has(p) && from != nullptr ? *reinterpret_cast<const float4*>(from + row * width_ + first(p))
                                                    : make_float4(0, 0, 0, 0);
      to[p][0] = four.x;
      to[p][1] = four.y;
      to[p][2] = four.z;
      to[p][3] = four.w;
    }
  }

  __device__ __forceinline__ void write(const Four& to, int64_t row, const Share& values) const {
#pragma unroll
    for (int p = 0; p < pieces; ++p) {
      if (has(p) && to.present()) to.write(row * width_ + first(p), values[p]);
    }
  }

  /// Of two numbers over the row. Calls take turns at two places in shared memory, so one barrier is enough.
  __device__ __forceinline__ float2 means(float2 sums) {
    __shared__ float2 of_warps[2][most_threads / warp_size];
    const unsigned lane = threadIdx.x % warp_size;
    sums = {warp_sum(sums.x), warp_sum(sums.y)};
    if (lane == 0) of_warps[turn_][threadIdx.x / warp_size] = sums;
    __syncthreads();
    sums = lane < blockDim.x / warp_size ? of_warps[turn_][lane] : make_float2(0, 0);
    turn_ ^= 1;
    const float share = __fdividef(1, static_cast<float>(width_));
    return {warp_sum(sums.x) * share, warp_sum(sums.y) * share};
  }

 private:
  __device__ static int first(int piece) { return static_cast<int>(piece * blockDim.x + threadIdx.x) * 4; }

  int width_;
  int turn_ = 0;
};

template <class Use>
__device__ __forceinline__ void for_each_own(const Use& use) {
#pragma unroll
  for (int at = 0; at < pieces * 4; ++at) use(at / 4, at % 4);
}

struct Normalization {
  __device__ void operator()(int64_t row) const {
    Columns own(width);
    Share values;
    Share weights;
    Share biases;
    own.read_floats(values, x, row);
    own.read_floats(weights, weight);
    own.read_floats(biases, bias);
    if (norm.centered) {
      float sum = 0;
      for_each_own([&](int p, int i) { sum += values[p][i]; });
      const float mean = own.means({sum, 0}).x;
      for_each_own([&](int p, int i) { values[p][i] -= own.has(p) ? mean : 0; });
    }
    float squares = 0;
    for_each_own([&](int p, int i) { squares += values[p][i] * values[p][i]; });
    const float inverse = rsqrtf(own.means({squares, 0}).x + norm.epsilon);
    for_each_own([&](int p, int i) { values[p][i] = values[p][i] * inverse * weights[p][i] + biases[p][i]; });
    own.write(y, row, values);
  }

  NormAttributes norm;
  int width;
  const float* x;
  const float* weight;
  const float* bias;
  Four y;
};

struct Differentiation {
  __device__ __forceinline__ void take_row(Columns& own, int64_t row, Share& of_weight, Share& of_bias) const {
    Share values;
    Share slopes;
    Share weights;
    Share sums;
    Four::Piece loaded[pieces];
    own.read_floats(values, x, row);
    own.load(loaded, given, row);
    own.read_floats(sums, earlier, row);
    own.read_floats(weights, weight);
    Columns::unpack(slopes, given, loaded);
    float2 centers = {0, 0};  // of x, and of the weighted gradient
    if (norm.centered) {
      for_each_own(
          [&](int p, int i) { centers = {centers.x + values[p][i], centers.y + slopes[p][i] * weights[p][i]}; });
      centers = own.means(centers);
      for_each_own([&](int p, int i) { values[p][i] -= own.has(p) ? centers.x : 0; });
    }
    float2 moments = {0, 0};  // x's square, and its agreement with that gradient
    for_each_own([&](int p, int i) {
      moments = {moments.x + values[p][i] * values[p][i], moments.y + values[p][i] * (slopes[p][i] * weights[p][i])};
    });
    moments = own.means(moments);
    const float inverse = rsqrtf(moments.x + norm.epsilon);
    const float pull = moments.y * inverse * inverse;
    for_each_own([&](int p, int i) {
      sums[p][i] += (slopes[p][i] * weights[p][i] - centers.y - values[p][i] * pull) * inverse;
      of_weight[p][i] += slopes[p][i] * values[p][i] * inverse;
      of_bias[p][i] += slopes[p][i];
    });
    own.write(of_x, row, sums);
    own.write(rounded, row, sums);
  }

  __device__ void operator()(int64_t block) const {
    Columns own(width);
    Share of_weight = {};
    Share of_bias = {};
    for (int64_t row = block; row < rows; row += gridDim.x) take_row(own, row, of_weight, of_bias);
    own.write(weight_parts, block, of_weight);
    own.write(bias_parts, block, of_bias);
  }

  NormAttributes norm;
  int64_t rows;
  int width;
  const float* x;
  const float* weight;
  Four given;
  const float* earlier;
  Four of_x;
  Four rounded;
  Four weight_parts;  // [blocks, width]
  Four bias_parts;
};

int64_t threads_for(int64_t width) { return divide_up<int64_t>(width, pieces * 4 * warp_size) * warp_size; }

template <class Work>
void launch_rows(const Stream& stream, int64_t blocks, const Work& work) {
  launch(for_each_line<Work>, {.grid = dim3(blocks), .block = dim3(threads_for(work.width)), .overlap = true}, stream,
         work);
}

}  // namespace

bool mixed_norm_kernel(const Node& node, Kernel& kernel) {
  if (!has_narrow_operand(node)) return false;
  kernel.add_launch([node](const Stream& stream) {
    const std::vector<Tensor>& in = node.inputs;
    launch_rows(stream, line_count(in[0]),
                Normalization{node.get<NormAttributes>(), static_cast<int>(in[0].size(-1)), data<float>(in[0]),
                              data<float>(in[1]), data<float>(in[2]), node.outputs[0]});
  });
  return true;
}

bool mixed_norm_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!is_mixable_norm(node)) return false;
  const auto [norm, parameters] = node.get<NormGradientAttributes>();
  const int64_t width = node.inputs[0].size(-1);
  const int64_t rows = line_count(node.inputs[0]);
  const int64_t resident = most_threads / threads_for(width) * kernel.properties().multiprocessors;
  const int64_t blocks = parameters ? std::min(rows, resident) : rows;
  const auto add_parts = [&, wanted = parameters] {
    return wanted ? kernel.workspaces.emplace_back(Tensor::unplaced({{blocks, width}}, kernel.device())) : Tensor();
  };
  const Tensor weight_parts = add_parts();
  const Tensor bias_parts = add_parts();
  const Tensor earlier = node.inputs.size() > 3 ? node.inputs[3] : Tensor();
  const Tensor rounded = node.outputs.size() % 2 == 0 ? node.outputs.back() : Tensor();
  kernel.add_launch([=, attributes = norm, in = node.inputs, of_x = node.outputs[0]](const Stream& stream) {
    launch_rows(stream, blocks,
                Differentiation{attributes, rows, static_cast<int>(width), data<float>(in[0]), data<float>(in[1]),
                                in[2], data<float>(earlier), of_x, rounded, weight_parts, bias_parts});
  });
  if (!parameters) return true;
  const Tensor scratch = kernel.add_workspace(column_scratch_bytes(blocks, width, kernel.properties()));
  kernel.add_launch([=, out = node.outputs](const Stream& stream) {
    sum_columns(weight_parts, scratch, out[1], stream);
    sum_columns(bias_parts, scratch, out[2], stream);
  });
  return true;
}

}  // namespace treadle::cuda
