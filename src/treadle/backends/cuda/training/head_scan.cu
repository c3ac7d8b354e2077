// The ops "head_scan" and "head_scan_gradient". A state's columns are independent, so a block takes 32 of one head
// through all tokens, in registers: a warp has four columns, and a lane every 32nd row. The gradient keeps the state
// before every `span` tokens, and makes a span's states again when it gets there.
#include "treadle/ops/architecture/head_scan.h"

#include <algorithm>

#include "treadle/backends/cuda/architecture/state_slots.cuh"
#include "treadle/backends/cuda/architecture/state_slots.h"
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

constexpr int warps = 8;
constexpr int threads = warps * warp_size;
constexpr int own_columns = 4;
constexpr int strip_columns = warps * own_columns;
constexpr int span = 16;
constexpr int continues = INT32_MIN;  // in place of a source, for a token that is not its sequence's first

struct Scan {
  SlotTable table;
  HeadScanAttributes attributes;
  int heads, key_heads, key_width, value_width;
  const float *values, *queries, *keys, *decays, *strengths;
  const float* given;
  int* sources;  // of each token
  float* out;    // the result, or the values' gradient
  float4* kept;  // [blocks, spans + span, rows of a lane, threads]
  float* parts;  // [strips, tokens, heads, `part_width`]

  /// The gradients of a query, a key, a decay and a strength.
  __host__ __device__ int part_width() const { return 2 * key_width + 2; }
  __host__ __device__ int strips() const { return divide_up(value_width, strip_columns); }
};

struct FindSources : Scan {
  __device__ void operator()(int64_t token) const {
    const int sequence = find_sequence(table, static_cast<int>(token), [&](int s) { return table.starts[s]; });
    sources[token] = span_of(table, sequence).begin == token ? table.sources[sequence] : continues;
  }
};

/// One thread's view of its block's strip. What lies outside the state is zeros.
template <int Rows>
struct Strip {
  using State = float[Rows][own_columns];
  using Columns = float[own_columns];

  struct Token {
    float query[Rows], key[Rows];
    Columns value, given;
    float decay, strength;
    int source;
  };

  template <class Use>
  static __device__ __forceinline__ void each(const Use& use) {
#pragma unroll
    for (int at = 0; at < Rows * own_columns; ++at) use(at / own_columns, at % own_columns);
  }

  static __device__ int row(int i) { return i * warp_size + static_cast<int>(threadIdx.x % warp_size); }
  static __device__ int column(int c) {
    return static_cast<int>(blockIdx.y * warps + threadIdx.x / warp_size) * own_columns + c;
  }
  __device__ int64_t head_of(int token) const { return int64_t{token} * scan.heads + blockIdx.x; }

  __device__ int64_t keys_of(int token) const {
    const int key_head =
        scan.attributes.tiled ? blockIdx.x % scan.key_heads : blockIdx.x / (scan.heads / scan.key_heads);
    return (int64_t{token} * scan.key_heads + key_head) * scan.key_width;
  }

  /// Brings a span's inputs into L2, since a token takes less time than a load from memory. Half a warp has a token.
  __device__ void warm(int first) const {
    const int token = first + static_cast<int>(threadIdx.x) / (threads / span);
    const int part = static_cast<int>(threadIdx.x) % (threads / span);
    if (token < 0 || token >= scan.table.tokens) return;
    if (part * 16 < scan.key_width) {
      ptx::prefetch(scan.queries + keys_of(token) + part * 16);
      ptx::prefetch(scan.keys + keys_of(token) + part * 16);
    }
    if (const int at = static_cast<int>(blockIdx.y) * strip_columns + part % 2 * 16; part < 4 && at < scan.value_width)
      ptx::prefetch((part < 2 || scan.given == nullptr ? scan.values : scan.given) + head_of(token) * scan.value_width +
                    at);
    if (part == 4 || part == 5) ptx::prefetch((part == 4 ? scan.decays : scan.strengths) + head_of(token));
  }

  /// A token past either end stands for the nearest, so that a loop can load one ahead.
  __device__ __forceinline__ Token load(int token) const {
    token = max(min(token, scan.table.tokens - 1), 0);
    const int64_t keys = keys_of(token);
    const int64_t values = head_of(token) * scan.value_width;
    Token own = {.decay = scan.decays[head_of(token)],
                 .strength = scan.strengths[head_of(token)],
                 .source = scan.sources[token]};
    each([&](int i, int c) {
      if (c == 0 && row(i) < scan.key_width) own.query[i] = scan.queries[keys + row(i)];
      if (c == 0 && row(i) < scan.key_width) own.key[i] = scan.keys[keys + row(i)];
      if (i == 0 && column(c) < scan.value_width) own.value[c] = scan.values[values + column(c)];
      if (i == 0 && column(c) < scan.value_width && scan.given != nullptr)
        own.given[c] = scan.given[values + column(c)];
    });
    return own;
  }

  template <class Use>
  __device__ __forceinline__ void each_in_slot(int slot, const Use& use) const {
    float* pool = state_in(scan.table, slot);
    if (pool == nullptr) return;
    each([&](int i, int c) {
      if (row(i) < scan.key_width && column(c) < scan.value_width)
        use(i, c, pool[(int64_t{blockIdx.x} * scan.key_width + row(i)) * scan.value_width + column(c)]);
    });
  }

  __device__ __forceinline__ void begin(State& state, const Token& token) const {
    if (token.source == continues) return;
    each([&](int i, int c) { state[i][c] = 0; });
    each_in_slot(token.source, [&](int i, int c, const float& value) { state[i][c] = value; });
  }

  /// sums = vector state
  static __device__ __forceinline__ void recall(Columns& sums, const float (&vector)[Rows], const State& state) {
    each([&](int i, int c) { sums[c] = (i == 0 ? 0 : sums[c]) + vector[i] * state[i][c]; });
#pragma unroll
    for (float& sum : sums) sum = warp_sum(sum);
  }

  /// What the token writes, before its strength.
  __device__ __forceinline__ void find_news(Columns& news, const State& before, const Token& token) const {
    Columns recalled = {};
    if (scan.attributes.delta) recall(recalled, token.key, before);
#pragma unroll
    for (int c = 0; c < own_columns; ++c) news[c] = token.value[c] - token.decay * recalled[c];
  }

  __device__ __forceinline__ void advance(State& state, const Token& token) const {
    Columns news;
    find_news(news, state, token);
    each([&](int i, int c) { state[i][c] = token.decay * state[i][c] + token.key[i] * (token.strength * news[c]); });
  }

  __device__ __forceinline__ void write_columns(int token, const Columns& values) const {
#pragma unroll
    for (int c = 0; c < own_columns; ++c) {
      if (row(0) == c && column(c) < scan.value_width)
        scan.out[head_of(token) * scan.value_width + column(c)] = values[c];
    }
  }

  __device__ float4& kept(int place, int i) const {
    const int64_t first = int64_t{blockIdx.y * gridDim.x + blockIdx.x} * (divide_up(scan.table.tokens, span) + span);
    return scan.kept[((first + place) * Rows + i) * threads + threadIdx.x];
  }

  __device__ __forceinline__ void keep(int place, const State& state) const {
#pragma unroll
    for (int i = 0; i < Rows; ++i) kept(place, i) = {state[i][0], state[i][1], state[i][2], state[i][3]};
  }

  __device__ __forceinline__ void restore(State& state, int place) const {
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const float4 four = kept(place, i);
      state[i][0] = four.x;
      state[i][1] = four.y;
      state[i][2] = four.z;
      state[i][3] = four.w;
    }
  }

  /// Calls `use(at, token)` once the state is that before the token.
  template <class Use>
  __device__ __forceinline__ void walk(State& state, int first, int end, const Use& use) const {
    Token next = load(first);
    for (int at = first; at < end; ++at) {
      const Token token = next;
      next = load(at + 1);
      begin(state, token);
      use(at, token);
    }
  }

  /// Turns the gradient of the state after a token into that of the state before it. `part` is the warp's share of the
  /// sums over columns.
  __device__ __forceinline__ void retreat(State& of_state, const State& before, int at, const Token& token,
                                          float* part) const {
    Columns news;
    Columns of_value;
    find_news(news, before, token);
    each([&](int i, int c) { of_state[i][c] += token.query[i] * token.given[c]; });
    recall(of_value, token.key, of_state);
    float of_strength = 0;
#pragma unroll
    for (int c = 0; c < own_columns; ++c) {
      of_strength += of_value[c] * news[c];
      of_value[c] *= token.strength;
    }
    write_columns(at, of_value);
    float of_query[Rows] = {};
    float of_key[Rows] = {};
    float of_decay = 0;
    each([&](int i, int c) {
      const float decayed = token.decay * before[i][c];
      const float written = token.strength * news[c];
      const float of_recalled = scan.attributes.delta ? -of_value[c] : 0;
      of_query[i] += (decayed + token.key[i] * written) * token.given[c];
      of_key[i] += of_state[i][c] * written + decayed * of_recalled;
      const float of_decayed = of_state[i][c] + token.key[i] * of_recalled;
      of_decay += of_decayed * before[i][c];
      of_state[i][c] = token.source == continues ? token.decay * of_decayed : 0;
    });
    of_decay = warp_sum(of_decay);
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      if (row(i) < scan.key_width) part[row(i)] = of_query[i];
      if (row(i) < scan.key_width) part[scan.key_width + row(i)] = of_key[i];
    }
    if (row(0) < 2) part[2 * scan.key_width + row(0)] = row(0) == 0 ? of_decay : of_strength;
  }

  const Scan& scan;
};

template <int Rows>
__global__ void __launch_bounds__(threads) scan_forward(const __grid_constant__ Scan scan) {
  follow_previous_kernel();
  const Strip<Rows> strip = {scan};
  typename Strip<Rows>::State state = {};
  strip.walk(state, 0, scan.table.tokens, [&](int at, const auto& token) {
    const int destination = scan.table.destinations[at];
    if (at % span == 0) strip.warm(at + span);
    float results[own_columns];
    strip.advance(state, token);
    strip.recall(results, token.query, state);
    strip.write_columns(at, results);
    strip.each_in_slot(destination, [&](int i, int c, float& value) { value = state[i][c]; });
  });
}

template <int Rows>
__global__ void __launch_bounds__(threads) scan_backward(const __grid_constant__ Scan scan) {
  __shared__ float of_warps[2][warps][2 * Rows * warp_size + 2];  // tokens take turns, so one barrier is enough
  follow_previous_kernel();
  const Strip<Rows> strip = {scan};
  const int tokens = scan.table.tokens;
  typename Strip<Rows>::State state = {};
  typename Strip<Rows>::State of_state = {};
  strip.walk(state, 0, tokens, [&](int at, const auto& token) {
    if (at % span == 0) {
      strip.warm(at + span);
      strip.keep(span + at / span, state);
    }
    strip.advance(state, token);
  });
  for (int first = (tokens - 1) / span * span; first >= 0; first -= span) {
    const int end = min(first + span, tokens);
    strip.warm(first - span);
    strip.restore(state, span + first / span);
    strip.walk(state, first, end, [&](int at, const auto& token) {
      strip.keep(at - first, state);
      strip.advance(state, token);
    });
    auto token = strip.load(end - 1);
    strip.restore(state, end - 1 - first);
    for (int at = end - 1; at >= first; --at) {
      const auto next = strip.load(at - 1);
      strip.retreat(of_state, state, at, token, of_warps[at % 2][threadIdx.x / warp_size]);
      token = next;
      strip.restore(state, max(at - 1 - first, 0));
      __syncthreads();
      float* part = scan.parts + (int64_t{blockIdx.y} * tokens * scan.heads + strip.head_of(at)) * scan.part_width();
      for (int i = static_cast<int>(threadIdx.x); i < scan.part_width(); i += threads) {
        float sum = 0;
        for (const auto& of_warp : of_warps[at % 2]) sum += of_warp[i];
        part[i] = sum;
      }
    }
  }
}

struct AddStrips : Scan {
  __device__ void operator()(int64_t at) const {
    float sum = 0;
    for (int strip = 0; strip < strips(); ++strip)
      sum += parts[int64_t{strip} * table.tokens * heads * part_width() + at];
    const int64_t head = at / part_width();
    const auto i = static_cast<int>(at - head * part_width());
    if (i < 2 * key_width) (i < key_width ? of_queries : of_keys)[head * key_width + i % key_width] = sum;
    if (i >= 2 * key_width) (i == 2 * key_width ? of_decays : of_strengths)[head] = sum;
  }

  float *of_queries, *of_keys, *of_decays, *of_strengths;
};

}  // namespace

bool head_scan_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  const auto size = [&](int input, int dimension) { return static_cast<int>(in[input].size(dimension)); };
  if (!std::ranges::all_of(in, is_dense) || size(1, 2) > 8 * warp_size || size(0, 0) == 0) return false;
  const bool backward = node.outputs.size() > 1;
  const int rows = size(1, 2) > 4 * warp_size ? 8 : 4;
  const Scan sizes = {{}, node.get<HeadScanAttributes>(), size(1, 1), size(5, 1), size(1, 2), size(1, 3)};
  const int64_t tokens = size(0, 0);
  const int64_t blocks = backward ? int64_t{sizes.heads} * sizes.strips() : 0;
  const Tensor sources = kernel.add_workspace(tokens * 4);
  const Tensor kept = kernel.add_workspace(blocks * (divide_up<int64_t>(tokens, span) + span) * rows * threads * 16);
  const Tensor parts = kernel.add_workspace(blocks * tokens * sizes.part_width() * 4);
  kernel.add_launch([=, out = node.outputs, table = slot_table(node, kernel)](const Stream& stream) {
    const auto floats = [](const Tensor& tensor) { return data<float>(tensor); };
    const Scan scan = {table(),
                       sizes.attributes,
                       sizes.heads,
                       sizes.key_heads,
                       sizes.key_width,
                       sizes.value_width,
                       floats(in[0]),
                       floats(in[5]),
                       floats(in[6]),
                       floats(in[7]),
                       floats(in[8]),
                       backward ? floats(in.back()) : nullptr,
                       data<int>(sources),
                       floats(out[0]),
                       data<float4>(kept),
                       floats(parts)};
    launch_values(stream, tokens, FindSources{scan});
    launch(
        backward ? (rows == 4 ? scan_backward<4> : scan_backward<8>) : (rows == 4 ? scan_forward<4> : scan_forward<8>),
        {.grid = dim3(scan.heads, scan.strips()), .block = threads, .overlap = true}, stream, scan);
    if (!backward) return;
    launch_values(stream, tokens * scan.heads * scan.part_width(),
                  AddStrips{scan, floats(out[1]), floats(out[2]), floats(out[3]), floats(out[4])});
  });
  return true;
}

}  // namespace treadle::cuda
