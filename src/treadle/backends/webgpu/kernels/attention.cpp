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
constexpr int step_threads = 256;
constexpr int64_t step_loads = 8;      // of keys, and of values, that a thread has under way
constexpr int64_t least_fixed = 1024;  // values of one token's result, from which the sizes are compiled in

/// What both shaders take.
Dispatch describe(Dispatch dispatch, Kernel& kernel, const WriteAndAttend& parts) {
  const auto& [positions, starts, pages] = parts.sequences;
  const AttentionAttributes& attributes = parts.attention;
  return dispatch.tensor("positions", kernel.dense(positions))
      .tensor("starts", kernel.dense(starts))
      .tensor("pages", kernel.dense(pages))
      .tensor("sinks", kernel.dense(parts.terms.sinks))
      .tensor("slopes", kernel.dense(parts.terms.slopes))
      .number("heads", parts.x.query.size(1))
      .number("group_heads", parts.x.query.size(1) / parts.cache.keys.size(1))
      .number("table_pages", pages.size(1))
      .number("window", attributes.window > 0 ? std::min<int64_t>(attributes.window, INT32_MAX) : INT32_MAX)
      .real("score_scale", attributes.scale)
      .real("soft_cap", attributes.soft_cap)
      .fault("bad_start", "paged_attention: the starts must rise from 0 to the {1} tokens; one is {0}.")
      .fault("bad_position", "paged_attention: position {0} is outside a table of {1} pages.")
      .fault("bad_page", "paged_attention: page {0} is outside a pool of {1}.");
}

/// Where each head's keys are taken in several parts: their results, and what merge_attention.wgsl weighs them by.
struct Partials {
  Partials(Kernel& kernel, const Tensor& y, int64_t count)
      : results(count > 1 ? kernel.add_workspace({{y.size(0), y.size(1), count, y.size(2)}}) : y),
        totals(count > 1 ? kernel.add_workspace({{y.size(0), y.size(1), count, 2}}) : Tensor()) {}

  void add_merge(Kernel& kernel, const Tensor& y) const {
    if (!totals.defined()) return;
    kernel.add(Dispatch("merge_attention")
                   .fix_numbers(y.size(0) == 1 && y.count() >= least_fixed)
                   .tensor("x", results)
                   .tensor("totals", totals)
                   .tensor("y", y)
                   .number("value_width", y.size(2))
                   .number("parts", totals.size(2))
                   .number("count", y.count())
                   .threads(y.count()));
  }

  Tensor results;
  Tensor totals;
};

/// Whether step_attention.wgsl can do it.
bool is_one_step(const WriteAndAttend& parts, const Properties& properties) {
  const auto& [keys, values] = parts.cache;
  const int64_t width = keys.size(3);
  return parts.x.query.size(0) == 1 && parts.sequences.pages.size(0) == 1 && parts.sequences.pages.size(1) > 0 &&
         is_repacked(parts.cache) && keys.dtype() == DType::f16 && values.dtype() == DType::f16 && keys.count() > 0 &&
         values.size(3) == width && width % 4 == 0 && width <= 256 && pieces_of(parts.cache, properties).size() == 1;
}

}  // namespace

bool write_and_attend_kernel(const Node& node, Kernel& kernel) {
  const WriteAndAttend parts = WriteAndAttend::of(node);
  const Tensor& y = node.outputs[0];
  if (!is_one_step(parts, kernel.properties()) || y.count() == 0) return false;
  const Tensor& keys = parts.cache.keys;
  const int64_t quads = std::max(16U, std::bit_ceil(static_cast<uint32_t>(y.size(2) / 4)));
  const int64_t step_keys = step_threads * step_loads / quads;
  const int64_t window = parts.attention.window > 0 ? parts.attention.window : INT32_MAX;
  const int64_t steps = divide_up(std::min(parts.sequences.pages.size(1) * page_tokens, window), step_keys);
  const int64_t splits = std::clamp<int64_t>(wanted_groups / y.size(1), 1, std::min(steps, most_splits));
  const Partials partials(kernel, y, splits);

  Dispatch attend = describe(Dispatch("step_attention", step_threads), kernel, parts);
  const CachePiece whole = {0, keys.size(0)};
  whole.bind(attend, 0, keys, "vec2u");
  whole.bind(attend, 1, parts.cache.values, "vec2u");
  const bool has_norms = std::ranges::any_of(parts.norms, [](const auto& norm) { return norm.weight.defined(); });
  const std::array heads = {parts.x.query, parts.x.key, parts.x.value};
  for (size_t i = 0; i < heads.size(); ++i) {
    attend.tensor(formatted("x{}", i), kernel.dense(heads[i], vector_bytes), "vec4f");
    if (!has_norms) continue;
    attend.tensor(formatted("norm{}", i), kernel.dense(parts.norms[i].weight))
        .real(formatted("epsilon{}", i), parts.norms[i].epsilon);
  }
  kernel.add(attend.constant("QUADS", quads)
                 .constant("LOADS", step_loads)
                 .constant("ROUNDS", divide_up(8 * quads, step_threads))
                 .fix_numbers(y.count() >= least_fixed)
                 .constant("TEAM_COUNT", step_threads / quads)
                 .constant("PART_COUNT", quads / step_loads)
                 .constant("NORMS", has_norms)
                 .constant("CAPS", parts.attention.soft_cap > 0)
                 .tensor("frequencies", kernel.dense(parts.frequencies))
                 .tensor("slots", kernel.dense(parts.slots))
                 .tensor("y", partials.results, "vec4f")
                 .tensor("totals", partials.totals)
                 .number("quads", y.size(2) / 4)
                 .number("pairs", parts.frequencies.defined() ? parts.frequencies.count() : 0)
                 .number("interleaved", parts.rope.interleaved)
                 .real("scale", parts.rope.scale)
                 .number("pages", keys.size(0))
                 .number("kv_heads", keys.size(1))
                 .number("splits", splits)
                 .fault("outside", slot_outside)
                 .groups(y.size(1) * splits));
  partials.add_merge(kernel, y);
  return true;
}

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
  const Partials partials(kernel, y, count);

  Dispatch common = describe(Dispatch("paged_attention", threads), kernel, parts);
  common.constant("QUADS", (keys.size(3) <= 128 ? 128 : most_width) / 4)
      .tensor("query", kernel.dense(parts.x.query))
      .number("tokens", y.size(0))
      .number("width", keys.size(3))
      .number("value_width", value_width)
      .number("lanes", std::max(4U, std::bit_ceil(static_cast<uint32_t>(divide_up(value_width, 4)))))
      .number("sequences", sequences)
      .number("causal", parts.attention.causal);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    Dispatch attend = common;
    pieces[i].bind_for_reading(attend, {keys, values.defined() ? values : keys}, kernel.properties());
    kernel.add(attend.constant("PACKS", packs)
                   .tensor("y", partials.results)
                   .tensor("totals", partials.totals)
                   .number("splits", splits)
                   .number("parts", count)
                   .number("first_part", i * splits)
                   .groups(groups * splits));
  }
  partials.add_merge(kernel, y);
  return true;
}

}  // namespace treadle::webgpu
