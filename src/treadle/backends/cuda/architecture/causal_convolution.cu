// A thread is a channel. One block takes a sequence's first tokens, which read its source, and also saves its last
// state, which may overwrite that source. The other tokens need only the batch, and go to other blocks in tiles.
#include "treadle/backends/cuda/architecture/window.cuh"
#include "treadle/backends/cuda/block.cuh"

namespace treadle::cuda {
namespace {

constexpr int block_channels = 256;
constexpr int tile_tokens = 8;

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
