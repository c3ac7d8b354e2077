#include <algorithm>

#include "treadle/backends/webgpu/kernels/cache.h"
#include "treadle/base/format.h"
#include "treadle/ops/attention/write_and_attend.h"

namespace treadle::webgpu {
namespace {

constexpr int threads = 128;  // and keys in a step
constexpr int64_t most_width = 640;
constexpr int64_t most_value_width = int64_t{4} * threads;
constexpr int64_t wanted_groups = 256;  // with fewer, a sequence's keys are split
constexpr int64_t most_splits = 16;

/// All that is the same for each piece of the cache, but for the results.
Dispatch describe(Kernel& kernel, const WriteAndAttend& parts, int64_t value_width) {
  const Tensor& query = parts.x.query;
  const Tensor& keys = parts.cache.keys;
  const auto& [positions, starts, pages] = parts.sequences;
  const AttentionAttributes& attributes = parts.attention;
  const int64_t width = query.size(2);
  return Dispatch("paged_attention", threads)
      .constant("QUADS", (width <= 128 ? 128 : most_width) / 4)
      .tensor("query", kernel.dense(query))
      .tensor("positions", kernel.dense(positions))
      .tensor("starts", kernel.dense(starts))
      .tensor("pages", kernel.dense(pages))
      .tensor("sinks", kernel.dense(parts.terms.sinks))
      .tensor("slopes", kernel.dense(parts.terms.slopes))
      .number("tokens", query.size(0))
      .number("heads", query.size(1))
      .number("width", width)
      .number("value_width", value_width)
      .number("lanes", std::max(4U, std::bit_ceil(static_cast<uint32_t>(divide_up(value_width, 4)))))
      .number("group_heads", query.size(1) / keys.size(1))
      .number("sequences", pages.size(0))
      .number("table_pages", pages.size(1))
      .number("window", attributes.window > 0 ? std::min<int64_t>(attributes.window, INT32_MAX) : INT32_MAX)
      .number("causal", attributes.causal)
      .real("scale", attributes.scale)
      .real("soft_cap", attributes.soft_cap)
      .fault("bad_start", "paged_attention: the starts must rise from 0 to the {1} tokens; one is {0}.")
      .fault("bad_position", "paged_attention: position {0} is outside a table of {1} pages.")
      .fault("bad_page", "paged_attention: page {0} is outside a pool of {1}.");
}

}  // namespace

bool paged_attention_kernel(const Node& node, Kernel& kernel) {
  const WriteAndAttend parts = WriteAndAttend::of(node);
  const auto& [keys, values] = parts.cache;
  const Tensor& y = node.outputs[0];
  const int64_t value_width = y.size(2);
  if (!is_repacked(parts.cache) || keys.size(3) > most_width || value_width > most_value_width) return false;
  if (y.count() == 0) return true;

  const int64_t sequences = parts.sequences.pages.size(0);
  const int64_t rows = y.size(0) * y.size(1) / keys.size(1);  // of one KV head
  const int64_t packs = rows > 4 * sequences ? 2 : 1;
  const int64_t groups = (rows / (4 * packs) + sequences) * keys.size(1);
  const int64_t steps = divide_up(parts.sequences.pages.size(1) * page_tokens, threads);
  const int64_t splits = std::clamp<int64_t>(wanted_groups / groups, 1, std::min(steps, most_splits));
  const std::vector<CachePiece> pieces = pieces_of(parts.cache, kernel.properties());
  const int64_t count = splits * std::ssize(pieces);
  const Tensor results = count > 1 ? kernel.add_workspace({{y.size(0), y.size(1), count, value_width}}) : y;
  const Tensor totals = count > 1 ? kernel.add_workspace({{y.size(0), y.size(1), count, 2}}) : Tensor();

  const Dispatch common = describe(kernel, parts, value_width);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    Dispatch attend = common;
    pieces[i].bind_for_reading(attend, {keys, values.defined() ? values : keys}, kernel.properties());
    kernel.add(attend.constant("PACKS", packs)
                   .tensor("y", results)
                   .tensor("totals", totals)
                   .number("splits", splits)
                   .number("parts", count)
                   .number("first_part", i * splits)
                   .groups(groups * splits));
  }
  if (count == 1) return true;
  kernel.add(Dispatch("merge_attention")
                 .tensor("x", results)
                 .tensor("totals", totals)
                 .tensor("y", y)
                 .number("value_width", value_width)
                 .number("parts", count)
                 .number("count", y.count())
                 .threads(y.count()));
  return true;
}

}  // namespace treadle::webgpu
