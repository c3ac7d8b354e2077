// A thread is a channel. One block takes a sequence's first tokens, which read its source, and also saves its last
// state, which may overwrite that source. The other tokens need only the batch, and go to other blocks in tiles.
#include "treadle/backends/cuda/architecture/state_slots.cuh"
#include "treadle/backends/cuda/block.cuh"

namespace treadle::cuda {
namespace {

constexpr int block_channels = 256;
constexpr int tile_tokens = 8;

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

template <int Taps>
__device__ void convolve_ends(const SlotTable& table, Window<Taps>& window, int sequence) {
  const int source = table.sources[sequence];
  const auto [begin, end] = span_of(table, sequence);
  window.restore(source);
  for (int token = begin; token < min(end, begin + Taps - 1); ++token) {
    const int destination = table.destinations[token];
    window.write(token, window.push(window.input(token)));
    window.save(destination);
  }
  if (end - begin < Taps) return;
  window.move_to(end);
  window.save(table.destinations[end - 1]);
}

template <int Taps>
__device__ void convolve_tile(const SlotTable& table, Window<Taps>& window, int first) {
  float inputs[tile_tokens];
#pragma unroll
  for (int i = 0; i < tile_tokens; ++i) inputs[i] = first + i < table.tokens ? window.input(first + i) : 0;
  window.move_to(first);
  int sequence = find_sequence(table, first, [&](int index) { return table.starts[index]; });
  TokenSpan span = span_of(table, sequence);
#pragma unroll
  for (int i = 0; i < tile_tokens; ++i) {
    const int token = first + i;
    while (token >= span.end && sequence + 1 < table.sequences) span = span_of(table, ++sequence);
    const float sum = window.push(inputs[i]);
    if (token < span.begin + Taps - 1 || token >= span.end) continue;
    window.write(token, sum);
    if (token + 1 < span.end) window.save(table.destinations[token]);
  }
}

template <int Taps>
__global__ void __launch_bounds__(block_channels) convolve(const __grid_constant__ ConvolutionArguments arguments) {
  const int channel = static_cast<int>(blockIdx.y * block_channels + threadIdx.x);
  Window<Taps> window(arguments, min(channel, arguments.channels - 1));
  follow_previous_kernel();
  if (channel >= arguments.channels) return;
  const int item = static_cast<int>(blockIdx.x);
  const SlotTable& table = arguments.table;
  if (item < table.sequences) {
    convolve_ends(table, window, item);
  } else {
    convolve_tile(table, window, (item - table.sequences) * tile_tokens);
  }
}

}  // namespace

void launch_convolution(const ConvolutionArguments& convolution, const Stream& stream) {
  const SlotTable& table = convolution.table;
  const int tiles = table.tokens > table.sequences ? divide_up(table.tokens, tile_tokens) : 0;
  constexpr decltype(&convolve<2>) kernels[most_taps - 1] = {convolve<2>, convolve<3>, convolve<4>};
  launch(kernels[convolution.taps - 2],
         {.grid = dim3(table.sequences + tiles, divide_up(convolution.channels, block_channels)),
          .block = block_channels,
          .overlap = true},
         stream, convolution);
}

}  // namespace treadle::cuda
