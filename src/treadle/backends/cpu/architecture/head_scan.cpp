// A state's columns are independent, so a strip of them goes through all tokens while it stays in the first cache.
// The gradient keeps a strip's state before every `span` tokens, and makes a span's states again when it gets there.
#include "treadle/ops/architecture/head_scan.h"

#include <algorithm>
#include <cstring>

#include "treadle/backends/cpu/architecture/state_slots.h"
#include "treadle/backends/cpu/scratch.h"

namespace treadle::cpu {
namespace {

constexpr int64_t strip_columns = 16;  // few enough that a token's rows stay in registers
constexpr int64_t span = 32;

using Quad = float __attribute__((vector_size(16)));

/// One row of a strip. Columns past the state's last are zeros.
struct StripRow {
  Quad a, b, c, d;

  static StripRow load(const float* values, int64_t count) {
    StripRow row{};
    std::memcpy(&row, values, count * sizeof(float));
    return row;
  }
  void store(float* values, int64_t count) const { std::memcpy(values, this, count * sizeof(float)); }

  StripRow operator+(const StripRow& other) const { return {a + other.a, b + other.b, c + other.c, d + other.d}; }
  StripRow operator*(float factor) const { return {a * factor, b * factor, c * factor, d * factor}; }
  Quad terms(const StripRow& other) const { return a * other.a + b * other.b + (c * other.c + d * other.d); }
};

float total(Quad terms) { return terms[0] + terms[1] + (terms[2] + terms[3]); }

/// Some columns of one head of one sequence, whose tokens count from 0.
class Strip {
 public:
  Strip(const HeadScanParts& parts, const SequencePart& head, int64_t column)
      : head_(head),
        delta_(parts.attributes.delta),
        heads_(parts.values.size(1)),
        key_width_(parts.keys.size(2)),
        value_width_(parts.values.size(2)),
        key_stride_(parts.keys.size(1) * key_width_),
        column_(column),
        columns_(std::min(strip_columns, value_width_ - column)),
        values_(data<float>(parts.values)),
        decays_(data<float>(parts.decays)),
        strengths_(data<float>(parts.strengths)) {
    const int64_t key_heads = parts.keys.size(1);
    const int64_t key_head = parts.attributes.tiled ? head.part % key_heads : head.part / (heads_ / key_heads);
    queries_ = data<float>(parts.queries) + head.first_token * key_stride_ + key_head * key_width_;
    keys_ = data<float>(parts.keys) + head.first_token * key_stride_ + key_head * key_width_;
  }

  void scan(float* out) const {
    StripRow* state = rows(1);
    start(state);
    for (int64_t token = 0; token < head_.states.tokens; ++token) {
      advance(token, state, state);
      recall(queries_ + token * key_stride_, state).store(out + value_at(token), columns_);
      const int32_t slot = head_.states.destinations[token];
      for (int64_t i = 0; i < key_width_ && slot >= 0; ++i) {
        state[i].store(head_.states.pool + slot * head_.states.slot_stride + i * value_width_ + column_, columns_);
      }
    }
  }

  /// `out` is the op's outputs. All but the first are sums over the strips.
  void differentiate(const float* dy, const std::vector<Tensor>& out) const {
    const int64_t tokens = head_.states.tokens;
    const int64_t spans = (tokens + span - 1) / span;
    StripRow* carried = rows(1 + (span + 1) + spans);  // the gradient of the state
    StripRow* states = carried + key_width_;
    StripRow* marks = states + (span + 1) * key_width_;
    start(marks);
    for (int64_t token = 0; token < (spans - 1) * span; ++token) {
      StripRow* next = marks + (token / span + 1) * key_width_;
      advance(token, token % span == 0 ? next - key_width_ : next, next);
    }
    std::fill_n(carried, key_width_, StripRow{});
    for (int64_t first = (spans - 1) * span; first >= 0; first -= span) {
      const int64_t count = std::min(span, tokens - first);
      StripRow changes[span];
      std::copy_n(marks + first / span * key_width_, key_width_, states);
      for (int64_t i = 0; i < count; ++i) {
        changes[i] = advance(first + i, states + i * key_width_, states + (i + 1) * key_width_);
      }
      for (int64_t i = count - 1; i >= 0; --i) {
        const StripRow own = StripRow::load(dy + value_at(first + i), columns_);
        retreat(first + i, own, changes[i], states + i * key_width_, carried, out);
      }
    }
  }

 private:
  StripRow* rows(int64_t states) const {
    return reinterpret_cast<StripRow*>(scratch<Strip>(states * key_width_ * strip_columns));
  }

  int64_t scalar_at(int64_t token) const { return (head_.first_token + token) * heads_ + head_.part; }
  int64_t value_at(int64_t token) const { return scalar_at(token) * value_width_ + column_; }

  /// As in `decay_of`, one whose products would be subnormal is 0.
  float decay_at(int64_t token) const { return decays_[scalar_at(token)] < 2e-22f ? 0 : decays_[scalar_at(token)]; }

  void start(StripRow* state) const {
    const float* source = head_.states.source;
    for (int64_t i = 0; i < key_width_; ++i) {
      state[i] = source != nullptr ? StripRow::load(source + i * value_width_ + column_, columns_) : StripRow{};
    }
  }

  StripRow recall(const float* key, const StripRow* state) const {
    StripRow sum{};
    for (int64_t i = 0; i < key_width_; ++i) sum = sum + state[i] * key[i];
    return sum;
  }

  /// Returns the value, less what the delta rule takes from it.
  StripRow advance(int64_t token, const StripRow* before, StripRow* after) const {
    const float* key = keys_ + token * key_stride_;
    const float decay = decay_at(token);
    StripRow change = StripRow::load(values_ + value_at(token), columns_);
    if (delta_) change = change + recall(key, before) * -decay;
    const StripRow written = change * strengths_[scalar_at(token)];
    for (int64_t i = 0; i < key_width_; ++i) after[i] = before[i] * decay + written * key[i];
    return change;
  }

  /// Takes `carried` from the state after the token, which follows `before` in memory, to the state before it.
  void retreat(int64_t token, StripRow dy, StripRow change, const StripRow* before, StripRow* carried,
               const std::vector<Tensor>& out) const {
    const float* query = queries_ + token * key_stride_;
    const float* key = keys_ + token * key_stride_;
    const int64_t at = scalar_at(token);
    const float decay = decay_at(token);
    float* to_query = data<float>(out[1]) + at * key_width_;
    float* to_key = data<float>(out[2]) + at * key_width_;
    if (column_ == 0) {
      std::fill_n(to_query, key_width_, 0.0f);
      std::fill_n(to_key, key_width_, 0.0f);
      data<float>(out[3])[at] = data<float>(out[4])[at] = 0;
    }
    StripRow to_written{};
    for (int64_t i = 0; i < key_width_; ++i) {
      carried[i] = carried[i] + dy * query[i];
      to_written = to_written + carried[i] * key[i];
      to_query[i] += total(before[key_width_ + i].terms(dy));
    }
    const StripRow to_value = to_written * strengths_[at];
    const StripRow written = change * strengths_[at];
    Quad to_decay{};
    for (int64_t i = 0; i < key_width_; ++i) {
      StripRow row = carried[i];
      Quad terms = row.terms(written);
      if (delta_) {
        terms -= before[i].terms(to_value) * decay;
        row = row + to_value * -key[i];
      }
      to_key[i] += total(terms);
      to_decay += row.terms(before[i]);
      carried[i] = row * decay;
    }
    to_value.store(data<float>(out[0]) + value_at(token), columns_);
    data<float>(out[3])[at] += total(to_decay);
    data<float>(out[4])[at] += total(to_written.terms(change));
  }

  const SequencePart& head_;
  bool delta_;
  int64_t heads_;
  int64_t key_width_;
  int64_t value_width_;
  int64_t key_stride_;  // from token to token
  int64_t column_;      // the first
  int64_t columns_;
  const float* values_;
  const float* decays_;
  const float* strengths_;
  const float* queries_ = nullptr;  // these two are at the first token and the head's key head
  const float* keys_ = nullptr;
};

bool add_strips(const Node& node, Kernel& kernel, std::function<void(const Strip&)> work) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const Tensor& states = node.inputs[1];
  const int64_t size = states.size(2) * states.size(3);
  add_sequence_parts(node, kernel, {.count = states.size(1), .stride = size, .cost = size},
                     [parts = HeadScanParts::of(node), work = std::move(work)](const SequencePart& head) {
                       for (int64_t column = 0; column < parts.values.size(2); column += strip_columns) {
                         work(Strip(parts, head, column));
                       }
                     });
  return true;
}

}  // namespace

bool head_scan_kernel(const Node& node, Kernel& kernel) {
  return add_strips(node, kernel, [y = node.outputs[0]](const Strip& strip) { strip.scan(data<float>(y)); });
}

bool head_scan_gradient_kernel(const Node& node, Kernel& kernel) {
  return add_strips(node, kernel, [dy = node.inputs.back(), out = node.outputs](const Strip& strip) {
    strip.differentiate(data<float>(dy), out);
  });
}

}  // namespace treadle::cpu
