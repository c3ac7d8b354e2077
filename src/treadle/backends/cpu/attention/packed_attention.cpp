// Flash attention over packed sequences, forward and backward. A block of queries meets its keys a block at a time.
// Scores are [keys][queries], so that keys and values are the broadcast side of each product and need no packing.
// Blocks count from their sequence's start: a result does not depend on what the sequence is packed with.
#include "treadle/ops/attention/packed_attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>

#include "treadle/backends/cpu/linalg/product.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/backends/cpu/training_routines.h"
#include "treadle/base/format.h"

namespace treadle::cpu {
namespace {

constexpr int64_t block_keys = 96;  // whole tiles, and scores that stay in the first cache

/// Some neighbouring queries of one head.
struct Queries {
  Range sequence;
  int64_t head;
  int64_t first;
  int64_t count;
};

class AttentionKernel {
 public:
  AttentionKernel(const Node& node, Kernel& kernel)
      : node_(node),
        parts_(PackedAttention::of(node)),
        routines_(training_routines(kernel.routines())),
        strip_(kernel.routines().panel_rows),
        tokens_(parts_.query.size(0)),
        heads_(parts_.query.size(1)),
        group_(heads_ / parts_.key.size(1)),
        key_width_(parts_.key.size(2)),
        value_width_(parts_.value.size(2)),
        slots_((tokens_ + block_queries - 1) / block_queries),
        by_head_(add_floats(kernel, node, {parts_.key.size(1), tokens_, key_width_ + value_width_})) {
    const int64_t window = parts_.attributes.window;
    most_offset_ = static_cast<int32_t>(window > 0 && window < tokens_ ? window - 1 : tokens_);
    least_offset_ = parts_.attributes.causal ? 0 : -most_offset_;
  }

  static bool add_to(const Node& node, Kernel& kernel, bool backward) {
    if (node.inputs[0].dtype() != DType::f32 || !std::ranges::all_of(node.inputs, is_dense)) return false;
    const auto self = std::make_shared<AttentionKernel>(node, kernel);
    const int64_t width = self->key_width_ + self->value_width_;
    kernel.add_loop(self->tokens_, self->heads_ / std::max<int64_t>(self->group_, 1) * width,
                    [self](Range tokens) { self->gather(tokens); });
    if (backward) self->of_heads_ = add_floats(kernel, node, {self->heads_, self->tokens_, width});
    // Neighbouring items take very unequal times, so a task is a stride through them.
    const int64_t items = self->heads_ * self->slots_;
    const int tasks =
        backward ? static_cast<int>(std::min<int64_t>(items, 4096)) : kernel.tasks_for(items, self->tokens_ * width);
    if (items > 0) {
      kernel.add_phase(tasks, [self, items, backward](Task task) {
        for (int64_t item = task.index; item < items; item += task.count) self->run(item, backward);
      });
    }
    if (backward)
      kernel.add_loop(self->tokens_, self->heads_ * width, [self](Range tokens) { self->sum_groups(tokens); });
    return true;
  }

 private:
  /// A token's key and then its value, or their gradients.
  float* row_of(const Tensor& by_head, int64_t head, int64_t token) const {
    return data<float>(by_head) + (head * tokens_ + token) * (key_width_ + value_width_);
  }

  /// Of a tensor [tokens, heads, width].
  static float* head_of(const Tensor& x, int64_t token, int64_t head) {
    return data<float>(x) + (token * x.size(1) + head) * x.size(2);
  }

  void check_starts() const {
    const int32_t* starts = data<int32_t>(parts_.starts);
    const int32_t* end = starts + parts_.starts.count();
    if (starts[0] != 0 || end[-1] != tokens_ || !std::is_sorted(starts, end))
      fail(ErrorKind::invalid_argument, "{}: starts must rise from 0 to the {} tokens.", node_.op->name, tokens_);
  }

  /// Among all heads' keys, one head's would lie a power of two apart and share a few cache sets.
  void gather(Range tokens) const {
    if (tokens.begin == 0) check_starts();
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      for (int64_t head = 0; head < parts_.key.size(1); ++head) {
        std::copy_n(head_of(parts_.key, token, head), key_width_, row_of(by_head_, head, token));
        std::copy_n(head_of(parts_.value, token, head), value_width_, row_of(by_head_, head, token) + key_width_);
      }
    }
  }

  /// An item is a head and a slot of tokens. Forward it takes the blocks that start in the slot. Backward it takes the
  /// whole sequences that do, so that one task adds up each key's gradient, in order.
  void run(int64_t item, bool backward) const {
    const int64_t head = item / slots_;
    const int64_t begin = item % slots_ * block_queries;
    const int64_t end = std::min(tokens_, begin + block_queries);
    const int32_t* starts = data<int32_t>(parts_.starts);
    for (const int32_t* at = std::upper_bound(starts, starts + parts_.starts.count(), begin) - 1; *at < end; ++at) {
      const Range sequence = {at[0], at[1]};
      const auto block_at = [&](int64_t first) {
        return Queries{sequence, head, first, std::min<int64_t>(block_queries, sequence.end - first)};
      };
      if (!backward) {
        const int64_t first = sequence.begin >= begin ? sequence.begin : begin + sequence.begin % block_queries;
        if (first < sequence.end) attend(block_at(first));
      } else if (sequence.begin >= begin) {
        std::fill(row_of(of_heads_, head, sequence.begin), row_of(of_heads_, head, sequence.end), 0.0f);
        for (int64_t first = sequence.begin; first < sequence.end; first += block_queries)
          differentiate(block_at(first));
      }
    }
  }

  /// Calls `visit` with each block of keys that any of the queries sees, after multiplying it by `turned`.
  template <class Visit>
  void for_each_block(const Queries& queries, float* turned, const Visit& visit) const {
    const int64_t begin = std::max(queries.sequence.begin, queries.first - most_offset_);
    const int64_t end = std::min(queries.sequence.end, queries.first + queries.count - least_offset_);
    const float* slopes = data<float>(parts_.terms.slopes);
    for (int64_t key = begin; key < end; key += block_keys) {
      const ScoreBlock block = {.products = scratch<ScoreBlock>(block_keys * block_queries),
                                .keys = static_cast<int>(std::min(block_keys, end - key)),
                                .offset = static_cast<int32_t>(queries.first - key),
                                .least_offset = least_offset_,
                                .most_offset = most_offset_,
                                .scale = parts_.attributes.scale,
                                .soft_cap = parts_.attributes.soft_cap,
                                .slope = slopes != nullptr ? slopes[queries.head] : 0};
      const float* keys = row_of(by_head_, queries.head / group_, key);
      by_queries({keys, key_width_ + value_width_, 1}, block.keys, key_width_, turned, block.products, false);
      visit(block, keys, key);
    }
  }

  /// a times b, where b and c are [rows][block_queries].
  void by_queries(FloatMatrix a, int64_t rows, int64_t inner, float* b, float* c, bool adds) const {
    routines_.multiply({.a = a,
                        .b = {b, block_queries, strip_},
                        .c = c,
                        .c_step = block_queries,
                        .rows = rows,
                        .inner = inner,
                        .columns = block_queries,
                        .adds = adds});
  }

  /// The queries' rows of x as [width][block_queries], in the scratch memory of `Owner`.
  template <class Owner>
  float* turn(const Tensor& x, const Queries& queries) const {
    const int64_t width = x.size(2);
    float* turned = scratch<Owner>(width * block_queries);
    if (queries.count < block_queries) std::fill_n(turned, width * block_queries, 0.0f);
    routines_.pack({head_of(x, queries.first, queries.head), 1, heads_ * width}, width, queries.count,
                   {turned, block_queries, strip_});
    return turned;
  }

  /// The way back, each query scaled by its factor.
  static void turn_back(const float* turned, const Tensor& x, const Queries& queries, const float* factors) {
    const int64_t width = x.size(2);
    for (int64_t query = 0; query < queries.count; ++query) {
      float* out = head_of(x, queries.first + query, queries.head);
      const float factor = factors != nullptr ? factors[query] : 1;
      for (int64_t i = 0; i < width; ++i) out[i] = turned[i * block_queries + query] * factor;
    }
  }

  void attend(const Queries& queries) const {
    const float* sinks = data<float>(parts_.terms.sinks);
    float maxima[block_queries];
    float totals[block_queries];
    constexpr float lowest = std::numeric_limits<float>::lowest();  // infinity less infinity would be NaN
    const bool has_sink = sinks != nullptr && !(sinks[queries.head] < lowest);
    std::ranges::fill(maxima, has_sink ? sinks[queries.head] : lowest);
    std::ranges::fill(totals, has_sink ? 1 : 0);
    float* weighted = scratch<AttentionKernel>(value_width_ * block_queries);
    std::fill_n(weighted, value_width_ * block_queries, 0.0f);
    for_each_block(queries, turn<Queries>(parts_.query, queries),
                   [&](const ScoreBlock& block, const float* keys, int64_t) {
                     routines_.weigh_scores(block, maxima, totals, weighted, value_width_);
                     by_queries({keys + key_width_, 1, key_width_ + value_width_}, value_width_, block.keys,
                                block.products, weighted, true);
                   });
    for (int64_t query = 0; query < queries.count; ++query) {
      data<float>(node_.outputs[1])[(queries.first + query) * heads_ + queries.head] =
          maxima[query] + std::log(totals[query]);
      totals[query] = 1 / totals[query];
    }
    turn_back(weighted, node_.outputs[0], queries, totals);
  }

  /// The queries' rows of x as strips, in the scratch memory of `Owner`.
  template <class Owner>
  Strips strips_of(const Tensor& x, const Queries& queries) const {
    const int64_t width = x.size(2);
    const Strips strips = {scratch<Owner>((width + strip_) * block_queries), strip_, strip_ * block_queries};
    routines_.pack({head_of(x, queries.first, queries.head), heads_ * width, 1}, queries.count, width, strips);
    return strips;
  }

  void differentiate(const Queries& queries) const {
    struct TurnedGradient;
    struct TurnedResult;
    struct QueryStrips;
    struct GradientStrips;
    struct OfScores;
    const Tensor& gradient = node_.inputs[8];
    float* turned_gradient = turn<TurnedGradient>(gradient, queries);
    const float* result = turn<TurnedResult>(node_.inputs[6], queries);
    float log_totals[block_queries] = {};
    float agreements[block_queries] = {};
    for (int64_t query = 0; query < queries.count; ++query)
      log_totals[query] = data<float>(node_.inputs[7])[(queries.first + query) * heads_ + queries.head];
    for (int64_t at = 0; at < value_width_ * block_queries; at += block_queries) {
      for (int query = 0; query < block_queries; ++query)
        agreements[query] += result[at + query] * turned_gradient[at + query];
    }
    const Strips query_strips = strips_of<QueryStrips>(parts_.query, queries);
    const Strips gradient_strips = strips_of<GradientStrips>(gradient, queries);
    float* of_scores = scratch<OfScores>(block_keys * block_queries);
    float* of_queries = scratch<AttentionKernel>(key_width_ * block_queries);
    std::fill_n(of_queries, key_width_ * block_queries, 0.0f);
    const int64_t step = key_width_ + value_width_;
    for_each_block(
        queries, turn<Queries>(parts_.query, queries), [&](const ScoreBlock& block, const float* keys, int64_t key) {
          const auto add_to_keys = [&](const float* factors, const Strips& rows, int64_t column, int64_t width) {
            routines_.multiply({.a = {factors, block_queries, 1},
                                .b = rows,
                                .c = row_of(of_heads_, queries.head, key) + column,
                                .c_step = step,
                                .rows = block.keys,
                                .inner = queries.count,
                                .columns = width,
                                .adds = true});
          };
          by_queries({keys + key_width_, step, 1}, block.keys, value_width_, turned_gradient, of_scores, false);
          routines_.differentiate_scores(block, log_totals, agreements, of_scores);
          by_queries({keys, 1, step}, key_width_, block.keys, of_scores, of_queries, true);
          add_to_keys(of_scores, query_strips, 0, key_width_);
          add_to_keys(block.products, gradient_strips, key_width_, value_width_);
        });
    turn_back(of_queries, node_.outputs[0], queries, nullptr);
  }

  /// Each KV head's gradient is the sum of what its query heads found.
  void sum_groups(Range tokens) const {
    const auto add = [&](const Tensor& out, int64_t token, int64_t head, int64_t column) {
      float* sums = head_of(out, token, head / group_);
      const float* terms = row_of(of_heads_, head, token) + column;
      const int64_t width = out.size(2);
      if (head % group_ == 0) std::fill_n(sums, width, 0.0f);
      for (int64_t i = 0; i < width; ++i) sums[i] += terms[i];
    };
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      for (int64_t head = 0; head < heads_; ++head) {
        add(node_.outputs[1], token, head, 0);
        add(node_.outputs[2], token, head, key_width_);
      }
    }
  }

  Node node_;
  PackedAttention parts_;
  const TrainingRoutines& routines_;
  int64_t strip_;
  int64_t tokens_;
  int64_t heads_;
  int64_t group_;  // of heads that share a KV head
  int64_t key_width_;
  int64_t value_width_;
  int64_t slots_;
  int32_t least_offset_ = 0;  // as in ScoreBlock
  int32_t most_offset_ = 0;
  Tensor by_head_;   // [kv_heads, tokens, both widths]
  Tensor of_heads_;  // backward: [heads, tokens, both widths]
};

}  // namespace

bool packed_attention_kernel(const Node& node, Kernel& kernel) { return AttentionKernel::add_to(node, kernel, false); }

bool packed_attention_gradient_kernel(const Node& node, Kernel& kernel) {
  return AttentionKernel::add_to(node, kernel, true);
}

}  // namespace treadle::cpu
