// The op as one CPU kernel, which reads the cache a page at a time and keeps no score.
#include <treadle/backends/cpu/cache/read_page.h>
#include <treadle/backends/cpu/kernel.h>
#include <treadle/ops/require.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sigmoid_llama.h"

using namespace treadle;

namespace sigmoid_llama {
namespace {

/// One token's heads that share a KV head. Sums run along the positions, so batching and threads change no bit.
void attend(const Node& node, int64_t token, int64_t kv_head, std::span<float> keys, std::span<float> values) {
  const std::vector<Tensor>& in = node.inputs;
  const Scoring scoring = node.get<Scoring>();
  const int64_t heads = in[0].size(1), width = in[0].size(2), group = heads / in[1].size(1);
  const int64_t offset = (token * heads + kv_head * group) * width;
  const float* queries = cpu::data<float>(in[0]) + offset;
  float* results = cpu::data<float>(node.outputs[0]) + offset;

  const int32_t* ends = cpu::data<int32_t>(in[4]) + 1;
  const int64_t sequence = std::upper_bound(ends, ends + in[5].size(0), token) - ends;
  const int64_t last = cpu::data<int32_t>(in[3])[token];
  require(node, sequence < in[5].size(0) && last < in[5].size(1) * page_tokens, "token ", token, " has no page.");
  const int32_t* pages = cpu::data<int32_t>(in[5]) + sequence * in[5].size(1);

  std::fill_n(results, group * width, 0.0f);
  for (int64_t position = 0; position <= last; ++position) {
    const int64_t row = position % page_tokens * width;
    if (row == 0) {
      cpu::read_page(in[1], pages[position / page_tokens], kv_head, keys);
      cpu::read_page(in[2], pages[position / page_tokens], kv_head, values);
    }
    for (int64_t head = 0; head < group; ++head) {
      const float product = std::inner_product(queries + head * width, queries + (head + 1) * width, &keys[row], 0.0f);
      const float weight = 1 / (1 + std::exp(-(product * scoring.scale + scoring.bias)));
      for (int64_t i = 0; i < width; ++i) results[head * width + i] += weight * values[row + i];
    }
  }
}

bool prepare(const Node& node, cpu::Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!cpu::is_dense(in[0]) || !std::all_of(in.begin() + 3, in.end(), cpu::is_dense)) return false;
  const int64_t kv_heads = in[1].size(1), page_values = page_tokens * in[0].size(2);
  kernel.add_loop(in[0].size(0) * kv_heads, 8 * page_values * in[5].size(1), [=](cpu::Range range) {
    thread_local std::vector<float> keys, values;  // so that a decode step allocates nothing
    keys.resize(page_values);
    values.resize(page_values);
    for (int64_t item = range.begin; item < range.end; ++item) {
      attend(node, item / kv_heads, item % kv_heads, keys, values);
    }
  });
  return true;
}

}  // namespace

void register_cpu_kernel() { cpu::register_kernel("sigmoid_attention", prepare); }

}  // namespace sigmoid_llama
