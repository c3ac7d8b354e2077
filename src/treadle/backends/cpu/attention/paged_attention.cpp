// Each query's result is its spans' results, merged in order. One worker may do all the spans of a block of queries,
// or, where there are few queries, the spans are shared out and merged afterwards. The arithmetic is the same.
#include "treadle/ops/attention/paged_attention.h"

#include <algorithm>
#include <array>
#include <memory>

#include "treadle/backends/cpu/attention/running_softmax.h"
#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/base/format.h"

namespace treadle::cpu {
namespace {

/// Queries of one sequence that share a KV head. Rows count (token, head of the group) from the batch's start.
struct Block {
  int64_t sequence;
  int64_t kv_head;
  int64_t first_row;
  int rows;
  Range keys;  // that any of the rows sees
};

Range spans_of(Range keys) { return {keys.begin / span_tokens, (keys.end + span_tokens - 1) / span_tokens}; }

class AttentionKernel {
 public:
  AttentionKernel(const Node& node, const Routines& routines)
      : query_(node.inputs[0]),
        cache_{node.inputs[1], node.inputs[2]},
        sequences_{node.inputs[3], node.inputs[4], node.inputs[5]},
        terms_{node.inputs[6], node.inputs[7]},
        out_(node.outputs[0]),
        attributes_(node.get<AttentionAttributes>()),
        attend_(routines.attend),
        tokens_(query_.size(0)),
        heads_(query_.size(1)),
        group_(heads_ / cache_.keys.size(1)),
        width_(query_.size(2)),
        value_width_(out_.size(2)),
        sequence_count_(sequences_.pages.size(0)),
        most_pages_(sequences_.pages.size(1)) {}

  static void add_to(const Node& node, Kernel& kernel) {
    const auto self = std::make_shared<AttentionKernel>(node, kernel.routines());
    const int64_t queries = self->tokens_ * self->heads_;
    const int64_t blocks = std::max(self->sequence_count_ * self->heads_ / self->group_, queries / most_span_rows);
    const int64_t workers = kernel.workers();
    const bool splits = workers > 1 && blocks < 4 * workers && self->tokens_ <= 32;
    if (splits) {
      self->most_spans_ = spans_of({0, self->most_pages_ * page_tokens}).end;
      if (const int64_t window = self->attributes_.window; window > 0) {
        const int64_t sides = self->attributes_.causal ? 1 : 2;
        self->most_spans_ = std::min(self->most_spans_, (window - 1) / span_tokens * sides + sides + 1);
      }
      self->partials_ = kernel.add_workspace(node, 4 * self->most_spans_ * queries * (self->value_width_ + 2));
    }
    const int64_t tasks = workers == 1 ? 1 : workers * std::clamp<int64_t>(blocks / workers, 2, 16);
    kernel.add_phase(static_cast<int>(tasks), [self](Task task) { self->attend_share(task); });
    if (splits) kernel.add_loop(queries, 8 * self->value_width_, [self](Range range) { self->merge(range); });
  }

 private:
  int64_t position_of(int64_t token) const { return data<int32_t>(sequences_.positions)[token]; }

  Range keys_of(int64_t token) const {
    const int64_t position = position_of(token);
    const int64_t window = attributes_.window > 0 ? std::min<int64_t>(attributes_.window, INT32_MAX) : INT32_MAX;
    const int64_t begin = std::max<int64_t>(0, position + 1 - window);
    if (attributes_.causal) return {begin, position + 1};
    const std::span starts(data<int32_t>(sequences_.starts), sequence_count_ + 1);
    return {begin, std::min(position_of(*std::ranges::upper_bound(starts, token) - 1) + 1, position + window)};
  }

  /// The index into [tokens, heads].
  int64_t query_of(const Block& block, int row) const {
    const int64_t at = block.first_row + row;
    return at / group_ * heads_ + block.kv_head * group_ + at % group_;
  }

  /// A span's maximum, total and weighted sum for one query.
  float* partial(int64_t span, int64_t query) const {
    return data<float>(partials_) + (span % most_spans_ * tokens_ * heads_ + query) * (value_width_ + 2);
  }

  void check_starts() const {
    const std::span starts(data<int32_t>(sequences_.starts), sequence_count_ + 1);
    if (starts.front() != 0 || starts.back() != tokens_ || !std::ranges::is_sorted(starts)) {
      fail(ErrorKind::invalid_argument, "paged_attention: the starts must rise from 0 to the {} tokens.", tokens_);
    }
  }

  Block block_at(int64_t sequence, int64_t kv_head, int64_t first_row, int64_t end_row) const {
    const auto rows = static_cast<int>(std::min<int64_t>(most_span_rows, end_row - first_row));
    Block block{sequence, kv_head, first_row, rows, {INT64_MAX, 0}};
    for (int64_t token = first_row / group_, last = (first_row + rows - 1) / group_; token <= last; ++token) {
      const Range keys = keys_of(token);
      const int64_t position = position_of(token);
      if (position < 0 || keys.end > most_pages_ * page_tokens) {
        fail(ErrorKind::invalid_argument, "paged_attention: position {} is outside a table of {} pages.",
             position < 0 ? position : keys.end - 1, most_pages_);
      }
      if (position >= keys.end) {
        fail(ErrorKind::invalid_argument, "paged_attention: position {} is past its sequence's last.", position);
      }
      block.keys = {std::min(block.keys.begin, keys.begin), std::max(block.keys.end, keys.end)};
    }
    return block;
  }

  /// Each span of a block counts as this much work. Few rows still have to read it.
  static int64_t span_work(const Block& block) { return std::max(block.rows, 8); }
  static int64_t work_of(const Block& block) {
    return span_work(block) * (spans_of(block.keys).end - spans_of(block.keys).begin);
  }

  template <class Visit>
  void for_each_block(int64_t kv_head, Visit visit) const {
    const int32_t* starts = data<int32_t>(sequences_.starts);
    for (int64_t sequence = 0; sequence < sequence_count_; ++sequence) {
      const int64_t end = starts[sequence + 1] * group_;
      for (int64_t row = starts[sequence] * group_; row < end; row += most_span_rows)
        visit(block_at(sequence, kv_head, row, end));
    }
  }

  /// The spans of a block that begin within `share`, which counts work from the block's start. Without partial results
  /// a block cannot be divided, and goes with its first span.
  Range spans_within(const Block& block, Range share) const {
    const Range all = spans_of(block.keys);
    if (!partials_.defined()) return share.begin <= 0 && 0 < share.end ? all : Range{};
    const auto first_from = [&](int64_t work) {
      return all.begin + (std::clamp<int64_t>(work, 0, work_of(block)) + span_work(block) - 1) / span_work(block);
    };
    return {first_from(share.begin), first_from(share.end)};
  }

  /// Lays all the work end to end, head by head, and does what begins within this task's share.
  void attend_share(Task task) const {
    check_starts();
    int64_t head_work = 0;
    for_each_block(0, [&](const Block& block) { head_work += work_of(block); });
    const Range share = task.share(head_work * (heads_ / group_));
    for (int64_t kv_head = share.begin / head_work; kv_head * head_work < share.end; ++kv_head) {
      int64_t start = kv_head * head_work;
      for_each_block(kv_head, [&](const Block& block) {
        const Range spans = spans_within(block, {share.begin - start, share.end - start});
        if (spans.begin < spans.end) attend_block(block, spans);
        start += work_of(block);
      });
    }
  }

  /// The sequence's page table, checked as far as these spans use it.
  const int32_t* pages_of(const Block& block, Range spans) const {
    const int32_t* pages = data<int32_t>(sequences_.pages) + block.sequence * most_pages_;
    const int64_t begin = std::max(block.keys.begin, spans.begin * span_tokens) / page_tokens;
    const int64_t end = (std::min(block.keys.end, spans.end * span_tokens) + page_tokens - 1) / page_tokens;
    const int64_t pool = cache_.keys.size(0);
    for (const int32_t page : std::span(pages + begin, pages + end)) {
      if (page < 0 || page >= pool) {
        fail(ErrorKind::invalid_argument, "paged_attention: page {} is outside a pool of {}.", page, pool);
      }
    }
    return pages;
  }

  /// Those of the span that starts at the position `first`.
  PagedHead values_of(const Block& block, const PagedHead& keys, int64_t first) const {
    if (cache_.values.defined()) return paged_head(cache_.values, block.kv_head, keys.pages);
    const auto begin = static_cast<int>(std::max<int64_t>(block.keys.begin - first, 0));
    const auto end = static_cast<int>(std::min<int64_t>(block.keys.end - first, span_tokens));
    return values_from_keys(keys, cache_.keys.dtype(), static_cast<int>(value_width_), begin / tile_side,
                            (end + tile_side - 1) / tile_side);
  }

  void finish(RunningSoftmax running, int64_t query) const {
    if (terms_.sinks.defined()) running.add_sink(data<float>(terms_.sinks)[query % heads_]);
    running.finish(value_width_, data<float>(out_) + query * value_width_);
  }

  void attend_block(const Block& block, Range spans) const {
    const int64_t stride = (value_width_ + tile_side - 1) / tile_side * tile_side;
    float* weighted = scratch<AttentionKernel>(block.rows * (stride + width_));
    float* scaled = weighted + block.rows * stride;
    std::array<int64_t, most_span_rows> queries;
    std::array<Range, most_span_rows> keys;
    std::array<float, most_span_rows> slopes;
    for (int row = 0; row < block.rows; ++row) {
      queries[row] = query_of(block, row);
      keys[row] = keys_of(queries[row] / heads_);
      if (terms_.slopes.defined()) slopes[row] = data<float>(terms_.slopes)[queries[row] % heads_];
      const float* query = data<float>(query_) + queries[row] * width_;
      std::transform(query, query + width_, scaled + row * width_,
                     [scale = attributes_.scale](float x) { return x * scale; });
    }

    std::array<int32_t, most_span_rows> begins;
    std::array<int32_t, most_span_rows> ends;
    std::array<int32_t, most_span_rows> places;
    std::array<float, most_span_rows> maxima;
    std::array<float, most_span_rows> totals;
    std::array<RunningSoftmax, most_span_rows> running;
    const int32_t* pages = pages_of(block, spans);
    const auto out = [&](int row) { return data<float>(out_) + queries[row] * value_width_; };
    for (int64_t span = spans.begin; span < spans.end; ++span) {
      const int64_t first = span * span_tokens;
      for (int row = 0; row < block.rows; ++row) {
        begins[row] = static_cast<int32_t>(std::clamp<int64_t>(keys[row].begin - first, 0, span_tokens));
        ends[row] = static_cast<int32_t>(std::clamp<int64_t>(keys[row].end - first, 0, span_tokens));
        if (terms_.slopes.defined()) places[row] = static_cast<int32_t>(position_of(queries[row] / heads_) - first);
      }
      const PagedHead span_keys = paged_head(cache_.keys, block.kv_head, pages + first / page_tokens);
      attend_({.dtype = cache_.keys.dtype(),
               .keys = span_keys,
               .values = values_of(block, span_keys, first),
               .page_count = static_cast<int>((block.keys.end - first + page_tokens - 1) / page_tokens),
               .rows = block.rows,
               .queries = scaled,
               .begins = begins.data(),
               .ends = ends.data(),
               .soft_cap = attributes_.soft_cap,
               .slopes = terms_.slopes.defined() ? slopes.data() : nullptr,
               .places = places.data(),
               .maxima = maxima.data(),
               .totals = totals.data(),
               .weighted = weighted});
      for (int row = 0; row < block.rows; ++row) {
        if (begins[row] >= ends[row]) continue;
        if (partials_.defined()) {
          float* saved = partial(span, queries[row]);
          saved[0] = maxima[row];
          saved[1] = totals[row];
          std::copy_n(weighted + row * stride, value_width_, saved + 2);
        } else {
          running[row].add(maxima[row], totals[row], weighted + row * stride, value_width_, out(row));
        }
      }
    }
    for (int row = 0; row < block.rows && !partials_.defined(); ++row) finish(running[row], queries[row]);
  }

  void merge(Range queries) const {
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const Range spans = spans_of(keys_of(query / heads_));
      float* out = data<float>(out_) + query * value_width_;
      RunningSoftmax running;
      for (int64_t span = spans.begin; span < spans.end; ++span) {
        const float* saved = partial(span, query);
        running.add(saved[0], saved[1], saved + 2, value_width_, out);
      }
      finish(running, query);
    }
  }

  Tensor query_;
  KvPages cache_;
  PagedSequences sequences_;
  HeadTerms terms_;
  Tensor out_;
  Tensor partials_;  // where spans are shared out
  AttentionAttributes attributes_;
  void (*attend_)(const AttentionSpan&);
  int64_t tokens_;
  int64_t heads_;
  int64_t group_;  // query heads for each KV head
  int64_t width_;
  int64_t value_width_;
  int64_t sequence_count_;
  int64_t most_pages_;
  int64_t most_spans_ = 1;  // that one query sees
};

}  // namespace

bool paged_attention_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!are_tiled(in[1], in[2]) || !is_dense(in[0]) || !std::all_of(in.begin() + 3, in.end(), is_dense)) return false;
  if (node.outputs[0].count() > 0) AttentionKernel::add_to(node, kernel);
  return true;
}

}  // namespace treadle::cpu
