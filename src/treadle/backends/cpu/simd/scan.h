// Mamba-2's and gated DeltaNet's recurrences, a token at a time. A lane is a column of the state, so every sum runs
// along the key in one order. Columns are independent: a strip of them stays in the first cache for all tokens.
#pragma once

#include "treadle/backends/cpu/architecture/recurrent_routines.h"
#include "treadle/backends/cpu/simd/vector.h"

namespace treadle::cpu::TREADLE_SET {

inline constexpr int strip_vectors = 4;
static_assert(strip_vectors * lanes <= most_strip_columns);

/// The rows of some columns of a state.
template <class Value>
struct StripRows {
  Value* first;
  int64_t stride;
};

/// `vectors` whole vectors of columns, or with `partial` the `count` columns that do not fill one.
template <int vectors, bool partial>
struct Strip {
  int count;

  TREADLE_INLINE Floats get(const float* row, int i) const {
    // Volatile, or g++ loads a vector again for each instruction that uses it.
    typedef float Unaligned __attribute__((vector_size(sizeof(Floats)), aligned(4), may_alias));
    return partial ? load_first(row, count) : *reinterpret_cast<const volatile Unaligned*>(row + i * lanes);
  }

  TREADLE_INLINE void set(float* row, int i, Floats values) const {
    partial ? store_first(row, count, values) : store(row + i * lanes, values);
  }
};

/// One token's step on one strip. `from` and `to` may be the same.
struct StripStep {
  ScanStep step;
  int key_width;
  const float* query;
  const float* key;
  const float* value;
  StripRows<const float> from;
  StripRows<float> to;
  float* out;
};

struct SelectiveRule {
  template <int vectors, bool partial>
  static TREADLE_INLINE void advance(const StripStep& at, Strip<vectors, partial> strip) {
    Floats written[vectors];
    Floats read[vectors] = {};
    TREADLE_UNROLL
    for (int i = 0; i < vectors; ++i) written[i] = strip.get(at.value, i) * at.step.strength;
#pragma GCC unroll 4
    for (int row = 0; row < at.key_width; ++row) {
      const Floats key = repeat(at.key[row]);
      const Floats query = repeat(at.query[row]);
      TREADLE_UNROLL
      for (int i = 0; i < vectors; ++i) {
        const Floats kept = strip.get(at.from.first + row * at.from.stride, i) * at.step.decay;
        const Floats state = multiply_add(key, written[i], kept);
        strip.set(at.to.first + row * at.to.stride, i, state);
        read[i] = multiply_add(query, state, read[i]);
      }
    }
    TREADLE_UNROLL
    for (int i = 0; i < vectors; ++i) strip.set(at.out, i, read[i]);
  }
};

/// The query reads the old state beside the key, which keeps twice as many sums going, and then gets its share of the
/// change.
struct DeltaRule {
  template <int vectors, bool partial>
  static TREADLE_INLINE void advance(const StripStep& at, Strip<vectors, partial> strip) {
    const ScanStep& step = at.step;
    Floats recalled[vectors] = {};
    Floats read[vectors] = {};
#pragma GCC unroll 4
    for (int row = 0; row < at.key_width; ++row) {
      const Floats key = repeat(at.key[row]);
      const Floats query = repeat(at.query[row]);
      TREADLE_UNROLL
      for (int i = 0; i < vectors; ++i) {
        const Floats state = strip.get(at.from.first + row * at.from.stride, i);
        recalled[i] = multiply_add(key, state, recalled[i]);
        read[i] = multiply_add(query, state, read[i]);
      }
    }
    Floats written[vectors];
    TREADLE_UNROLL
    for (int i = 0; i < vectors; ++i) {
      const Floats change = (strip.get(at.value, i) - recalled[i] * (step.decay * step.key_scale)) * step.strength;
      strip.set(at.out, i, (read[i] * step.decay + change * step.overlap) * step.query_scale);
      written[i] = change * step.key_scale;
    }
#pragma GCC unroll 4
    for (int row = 0; row < at.key_width; ++row) {
      const Floats key = repeat(at.key[row]);
      TREADLE_UNROLL
      for (int i = 0; i < vectors; ++i) {
        const Floats kept = strip.get(at.from.first + row * at.from.stride, i) * step.decay;
        strip.set(at.to.first + row * at.to.stride, i, multiply_add(key, written[i], kept));
      }
    }
  }
};

TREADLE_INLINE void prefetch_floats(const float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(values + i);
}

/// A token with a destination leaves the state there, and the next reads it from there: a decode step copies nothing.
template <class Rule, int vectors, bool partial>
void scan_strip(const HeadScan& scan, int column) {
  const SequenceStates& states = scan.states;
  const Strip<vectors, partial> strip{scan.value_width - column};
  const StripRows<float> own{scan.strip, vectors * lanes};
  StripRows<const float> from{own.first, own.stride};
  if (states.source != nullptr) {
    from = {states.source + column, scan.value_width};
  } else {
    __builtin_memset(own.first, 0, sizeof(float) * scan.key_width * own.stride);
  }
  for (int64_t token = 0; token < states.tokens; ++token) {
    const int64_t at = token * scan.stride;
    if (token + 1 < states.tokens) {
      prefetch_floats(scan.queries + at + scan.stride, scan.key_width);
      prefetch_floats(scan.keys + at + scan.stride, scan.key_width);
      prefetch_floats(scan.values + at + scan.stride + column, vectors * lanes);
    }
    const int32_t slot = states.destinations[token];
    const StripRows<float> to =
        slot < 0 ? own : StripRows<float>{states.pool + slot * states.slot_stride + column, scan.value_width};
    Rule::advance({.step = scan.steps[token],
                   .key_width = scan.key_width,
                   .query = scan.queries + at,
                   .key = scan.keys + at,
                   .value = scan.values + at + column,
                   .from = from,
                   .to = to,
                   .out = scan.out + token * scan.out_stride + column},
                  strip);
    from = {to.first, to.stride};
  }
}

template <class Rule>
void scan_head(const HeadScan& scan) {
  // The state comes from main memory, which serves it far faster in order than strip by strip.
  if (scan.states.source != nullptr) prefetch_floats(scan.states.source, int64_t{scan.key_width} * scan.value_width);
  int column = 0;
  for (; column + strip_vectors * lanes <= scan.value_width; column += strip_vectors * lanes) {
    scan_strip<Rule, strip_vectors, false>(scan, column);
  }
  for (; column + lanes <= scan.value_width; column += lanes) scan_strip<Rule, 1, false>(scan, column);
  if (column < scan.value_width) scan_strip<Rule, 1, true>(scan, column);
}

inline void scan_selective(const HeadScan& scan) { scan_head<SelectiveRule>(scan); }

inline void scan_delta(const HeadScan& scan) {
  for (int64_t token = 0; token < scan.states.tokens; ++token) {
    Floats keys{};
    Floats queries{};
    Floats overlaps{};
    for (int i = 0; i < scan.key_width; i += lanes) {
      const Floats key = load_first(scan.keys + token * scan.stride + i, scan.key_width - i);
      const Floats query = load_first(scan.queries + token * scan.stride + i, scan.key_width - i);
      keys = multiply_add(key, key, keys);
      queries = multiply_add(query, query, queries);
      overlaps = multiply_add(key, query, overlaps);
    }
    ScanStep& step = scan.steps[token];
    step.key_scale = 1 / __builtin_sqrtf(sum_of(keys) + scan.unit_epsilon);
    step.query_scale = 1 / __builtin_sqrtf((sum_of(queries) + scan.unit_epsilon) * static_cast<float>(scan.key_width));
    step.overlap = sum_of(overlaps) * step.key_scale;
  }
  scan_head<DeltaRule>(scan);
}

}  // namespace treadle::cpu::TREADLE_SET
