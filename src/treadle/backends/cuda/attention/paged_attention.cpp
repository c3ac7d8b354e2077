// Chooses among the attention kernels by shapes alone: how long a sequence is, and how many tokens it adds, are data.
#include <algorithm>
#include <optional>

#include "treadle/backends/cuda/attention/problem.h"
#include "treadle/backends/cuda/cache/rope_write_cache.h"
#include "treadle/backends/cuda/flash/flash.h"
#include "treadle/backends/cuda/kernel.h"
#include "treadle/ops/attention/write_and_attend.h"

namespace treadle::cuda {
namespace {

int size_of(const Tensor& tensor, int dimension) { return static_cast<int>(tensor.size(dimension)); }

/// All but its pointers and pools, which `bind` adds.
AttentionProblem describe(const WriteAndAttend& parts, const Node& node, const Kernel& kernel) {
  const AttentionAttributes& attributes = parts.attention;
  return {
      .keys = {.heads = size_of(parts.cache.keys, 1), .width = size_of(parts.cache.keys, 3)},
      .value_width = size_of(node.outputs[0], 2),
      .group = size_of(parts.x.query, 1) / size_of(parts.cache.keys, 1),
      .tokens = size_of(parts.x.query, 0),
      .sequences = size_of(parts.sequences.pages, 0),
      .table_width = size_of(parts.sequences.pages, 1),
      .scale = attributes.scale * log2_e,
      .soft_cap = attributes.soft_cap * log2_e,
      .window = attributes.window == 0 ? no_window : static_cast<int>(std::min<int64_t>(attributes.window, no_window)),
      .causal = attributes.causal,
      .bad_start = kernel.fault("paged_attention: the starts must rise from 0 to the {1} tokens; one is {0}."),
      .bad_position = kernel.fault("paged_attention: position {0} is outside a table of {1} pages."),
      .bad_page = kernel.fault("paged_attention: page {0} is outside a pool of {1}.")};
}

Heads heads_of(const Tensor& x, const WriteAndAttend::HeadNorm& norm) {
  return {data<float>(x), data<float>(norm.weight), norm.epsilon};
}

AttentionProblem bind(AttentionProblem problem, const WriteAndAttend& parts, const Tensor& result) {
  problem.query = heads_of(parts.x.query, parts.norms[0]);
  problem.result = data<float>(result);
  problem.keys = Pool::of(parts.cache.keys);
  problem.values = parts.cache.values.defined() ? Pool::of(parts.cache.values) : problem.keys;
  problem.positions = data<int>(parts.sequences.positions);
  problem.starts = data<int>(parts.sequences.starts);
  problem.pages = data<int>(parts.sequences.pages);
  problem.sinks = data<float>(parts.terms.sinks);
  problem.slopes = data<float>(parts.terms.slopes);
  return problem;
}

/// The most tiles of so many rows that the batch can have, however its tokens are shared out.
int most_row_tiles(const AttentionProblem& problem, int rows) {
  const int64_t tokens = std::min<int64_t>(problem.tokens, int64_t{problem.sequences} * problem.most_tokens);
  const int64_t sequences = std::min(problem.sequences, problem.tokens / problem.fewest_tokens);
  return static_cast<int>(
      std::min(tokens * divide_up(problem.group, rows), (tokens * problem.group + sequences * (rows - 1)) / rows));
}

/// None where only the exact kernel will do.
std::optional<TileWidths> widths_for(const AttentionProblem& problem, const WriteAndAttend& parts) {
  constexpr int copy_bytes = 16;
  const bool aligned = std::ranges::all_of(std::array{parts.x.query, parts.cache.keys, parts.cache.values},
                                           [](const Tensor& x) { return x.offset() % copy_bytes == 0; });
  if (parts.cache.keys.dtype() == DType::f32 || !aligned || problem.keys.width % 8 != 0 ||
      problem.value_width % 8 != 0) {
    return std::nullopt;
  }
  for (const TileWidths& widths : tile_widths) {
    if (problem.keys.width <= widths.key && (problem.value_width <= widths.value || widths.value == 256)) return widths;
  }
  return std::nullopt;
}

int blocks_for_each_tile(const AttentionProblem& problem, const TileWidths& widths) {
  return problem.keys.heads * slices_of(problem.value_width, widths.value);
}

int pairs_of(const WriteAndAttend& parts) { return parts.frequencies.defined() ? size_of(parts.frequencies, 0) : 0; }

Rotation rotation_of(const WriteAndAttend& parts) {
  return {data<float>(parts.frequencies), pairs_of(parts), parts.rope.interleaved, parts.rope.scale};
}

bool whole_heads(const AttentionProblem& problem, const KvPages& cache) {
  const int width = problem.keys.width;
  return cache.values.defined() && problem.value_width == width && (width == 64 || width == 128);
}

DecodePlan plan_decode(const AttentionProblem& problem, const WriteAndAttend& parts, const TileWidths& widths,
                       const Properties& properties) {
  DecodePlan plan = {
      .widths = widths,
      .whole_heads = whole_heads(problem, parts.cache),
      .staged_tokens = parts.x.key.defined() ? std::min(problem.tokens, DecodePlan::most_staged_tokens) : 0,
      .columns = blocks_for_each_tile(problem, widths),
      .row_tiles = most_row_tiles(problem, mma_side)};
  // Where the device has room, one block for each multiprocessor. Where the sequences fill it, splits only keep long
  // ones from holding up the rest.
  const bool roomy = 2 * plan.row_tiles * plan.columns <= properties.multiprocessors;
  plan.split_keys = roomy ? DecodePlan::warps(widths.key) * mma_side : 768;
  plan.shares = roomy ? properties.multiprocessors / plan.columns
                      : plan.row_tiles + divide_up(3 * properties.multiprocessors, plan.columns);
  const int64_t most_keys = std::min<int64_t>(int64_t{problem.table_width} * page_rows, int64_t{2} * problem.window);
  plan.shares =
      static_cast<int>(std::min<int64_t>(plan.shares, plan.row_tiles * divide_up<int64_t>(most_keys, plan.split_keys)));
  return plan;
}

/// At most one of so many equal parts of the weight.
Lookahead look_ahead(const Tensor& weight, int parts, int most_bytes, const DecodePlan& plan, const Properties& card) {
  if (!weight.defined() || plan.shares * plan.columns > card.multiprocessors) return {};
  const auto bytes = static_cast<int64_t>(weight.storage()->size - weight.offset());
  const int warps = card.multiprocessors * DecodePlan::warps(plan.widths.key);
  const int64_t pieces = std::min<int64_t>(bytes / parts, most_bytes) / (int64_t{warps} * Lookahead::piece_bytes);
  if (pieces == 0) return {};
  return {data<char>(weight), static_cast<int>(pieces), static_cast<int>(bytes / (pieces * warps) / 128 * 128)};
}

/// The next product has time to load its own weights, so it is better to begin with those of the one after it.
std::array<Lookahead, 2> looks_ahead(const WriteAndAttend& parts, const DecodePlan& plan, const Properties& card) {
  const auto& [first, second] = parts.later_weights;
  if (!first.defined()) return {look_ahead(parts.next_weight, 1, card.l2_bytes / 5, plan, card)};
  return {look_ahead(first, 3, card.l2_bytes / 8, plan, card), look_ahead(second, 3, card.l2_bytes / 8, plan, card)};
}

void add_decode(const AttentionProblem& problem, const WriteAndAttend& parts, const TileWidths& widths,
                const Node& node, Kernel& kernel) {
  const DecodePlan plan = plan_decode(problem, parts, widths, kernel.properties());
  const int64_t blocks = int64_t{plan.shares} * plan.columns;
  const bool splits = plan.shares > plan.row_tiles;
  const Tensor partials = splits ? kernel.add_workspace(blocks * partial_bytes(widths)) : Tensor();
  const Tensor arrivals = splits ? kernel.make_counters(blocks) : Tensor();
  const Fault outside = kernel.fault(slot_outside);
  const Fault gap =
      kernel.fault("write_and_attend: a sequence's positions must be consecutive, but {0} stands for {1}.");
  kernel.add_launch([=, result = node.outputs[0]](const Stream& stream) {
    DecodePlan placed = plan;
    placed.partials = data<float>(partials);
    placed.arrivals = data<unsigned>(arrivals);
    const NewTokens fresh = {.key = heads_of(parts.x.key, parts.norms[1]),
                             .value = heads_of(parts.x.value, parts.norms[2]),
                             .rotation = rotation_of(parts),
                             .slots = {data<int>(parts.slots), outside},
                             .gap = gap,
                             .settled = parts.settled,
                             .ahead = looks_ahead(parts, plan, stream.properties)};
    launch_decode_attention(bind(problem, parts, result), fresh, placed, stream);
  });
}

PromptPlan plan_prompt(const AttentionProblem& problem, const TileWidths& widths, const Properties& properties) {
  // Taller tiles read shared memory half as often, but a short prompt has too few of them to fill the device evenly.
  PromptPlan plan = {.widths = widths, .rows = 128};
  const int tall_blocks = most_row_tiles(problem, plan.rows) * blocks_for_each_tile(problem, widths);
  if (widths.key > 128 || tall_blocks < 3 * properties.multiprocessors) plan.rows = 64;
  plan.row_tiles = most_row_tiles(problem, plan.rows);
  return plan;
}

bool suits_warpgroups(const WriteAndAttend& parts, const TileWidths& widths, const Properties& properties) {
  return properties.warpgroups && parts.cache.keys.dtype() == DType::f16 && widths.key <= flash::widest_head &&
         !parts.terms.slopes.defined();
}

/// The most tokens of a sequence that the decode kernel takes beside a prompt.
int few_tokens_of(const AttentionProblem& problem) { return std::max(8, 128 / problem.group); }

void add_prompt(const AttentionProblem& problem, const WriteAndAttend& parts, const PromptPlan& plan, const Node& node,
                Kernel& kernel) {
  const bool on_warpgroups = suits_warpgroups(parts, plan.widths, kernel.properties());
  const Tensor counters = on_warpgroups ? kernel.make_counters(1) : Tensor();
  kernel.add_launch([=, result = node.outputs[0]](const Stream& stream) {
    const AttentionProblem bound = bind(problem, parts, result);
    if (!on_warpgroups) return launch_prompt_attention(bound, plan, stream);
    flash::attend_paged(bound, rotation_of(parts), most_row_tiles(problem, flash::own_rows), data<unsigned>(counters),
                        stream);
  });
}

/// Gives the sequences that add many tokens to the prompt kernel, and the rest to the decode kernel.
void add_tiled(AttentionProblem problem, const WriteAndAttend& parts, const TileWidths& widths, const Node& node,
               Kernel& kernel) {
  const int few_tokens = few_tokens_of(problem);
  AttentionProblem many = problem;
  many.fewest_tokens = few_tokens + 1;
  const PromptPlan plan = plan_prompt(many, widths, kernel.properties());
  if (problem.tokens > problem.sequences - 1 + few_tokens &&
      plan.shared_bytes() <= kernel.properties().shared_bytes_per_block) {
    add_prompt(many, parts, plan, node, kernel);
    if (problem.sequences == 1) return;
    problem.most_tokens = few_tokens;
  }
  add_decode(problem, parts, widths, node, kernel);
}

/// Hopper's prompt kernel turns its own queries, which saves writing and reading them. Returns false where it cannot.
bool add_turning_prompt(AttentionProblem problem, const WriteAndAttend& parts, const TileWidths& widths,
                        const Node& node, Kernel& kernel) {
  const int few_tokens = few_tokens_of(problem);
  if (!suits_warpgroups(parts, widths, kernel.properties()) || 2 * pairs_of(parts) != widths.key ||
      problem.tokens < problem.sequences + few_tokens ||
      std::ranges::any_of(parts.norms, [](const auto& norm) { return norm.weight.defined(); })) {
    return false;
  }
  const bool is_mixed = problem.sequences > 1;
  const Tensor turned = is_mixed ? kernel.add_workspace(static_cast<int64_t>(parts.x.query.bytes())) : Tensor();
  add_turn_and_write({is_mixed ? parts.x.query : Tensor(), parts.x.key, parts.x.value, parts.sequences.positions,
                      parts.frequencies, parts.slots, parts.cache.keys, parts.cache.values, turned, parts.rope,
                      is_mixed ? parts.sequences.starts : Tensor(), few_tokens},
                     kernel);
  AttentionProblem many = problem;
  many.fewest_tokens = few_tokens + 1;
  add_prompt(many, parts, {.widths = widths}, node, kernel);
  if (!is_mixed) return true;
  problem.most_tokens = few_tokens;
  add_decode(problem,
             {.x = {.query = turned}, .cache = parts.cache, .sequences = parts.sequences, .terms = parts.terms}, widths,
             node, kernel);
  return true;
}

/// Returns false where the card has too little shared memory for the widths.
bool add_ordered(const AttentionProblem& problem, const WriteAndAttend& parts, const TileWidths& widths,
                 const Node& node, Kernel& kernel) {
  const Properties& card = kernel.properties();
  const int columns = blocks_for_each_tile(problem, widths);
  const int64_t most_keys = std::min<int64_t>(int64_t{problem.table_width} * page_rows, INT_MAX);
  OrderedPlan plan = {.widths = widths, .spans = OrderedPlan::span_of(most_keys - 1) + 1};
  if (plan.shared_bytes() > card.shared_bytes_per_block) return false;
  if (const int teams = most_row_tiles(problem, mma_side) * columns; teams <= card.multiprocessors) {
    plan.splits = std::min(plan.spans, divide_up(4 * card.multiprocessors, teams));
  }
  plan.teams = most_row_tiles(problem, plan.tile_rows()) * columns;
  const bool splits = plan.splits > 1;
  const Tensor partials = splits ? kernel.add_workspace(partial_bytes(widths) * plan.teams * plan.spans) : Tensor();
  const Tensor arrivals = splits ? kernel.make_counters(plan.teams) : Tensor();
  kernel.add_launch([=, result = node.outputs[0]](const Stream& stream) {
    OrderedPlan placed = plan;
    placed.partials = data<float>(partials);
    placed.arrivals = data<unsigned>(arrivals);
    launch_ordered_attention(bind(problem, parts, result), placed, stream);
  });
  return true;
}

}  // namespace

bool paged_attention_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  if (node.outputs[0].count() == 0) return true;
  const WriteAndAttend parts = WriteAndAttend::of(node);
  const AttentionProblem problem = describe(parts, node, kernel);
  if (const auto widths = widths_for(problem, parts)) {
    kernel.arithmetic = "f16";
    if (!kernel.properties().deterministic) {
      add_tiled(problem, parts, *widths, node, kernel);
      return true;
    }
    if (add_ordered(problem, parts, *widths, node, kernel)) return true;
    kernel.arithmetic = "f32";
  }
  kernel.add_launch([=, result = node.outputs[0]](const Stream& stream) {
    launch_exact_attention(bind(problem, parts, result), most_row_tiles(problem, exact_tile_rows), stream);
  });
  return true;
}

bool write_and_attend_kernel(const Node& node, Kernel& kernel) {
  if (kernel.properties().deterministic) return false;  // its norms and RoPE round in their own way
  const auto operands = std::span(node.inputs).first(node.inputs.size() - 3);  // all but the weights that follow
  if (!std::ranges::all_of(operands, is_dense) || node.outputs[0].count() == 0) return false;
  const WriteAndAttend parts = WriteAndAttend::of(node);
  const AttentionProblem problem = describe(parts, node, kernel);
  const auto widths = widths_for(problem, parts);
  if (!widths || widths->key > DecodePlan::widest_new_key || problem.value_width > widths->value) return false;
  if (parts.cache.keys.dtype() != DType::f16 && !whole_heads(problem, parts.cache)) return false;
  kernel.arithmetic = "f16";
  // Each tile of a sequence's rows turns all its new keys, so that is for sequences that add few.
  if (problem.tokens >= problem.sequences + DecodePlan::most_staged_tokens)
    return add_turning_prompt(problem, parts, *widths, node, kernel);
  add_decode(problem, parts, *widths, node, kernel);
  return true;
}

}  // namespace treadle::cuda
