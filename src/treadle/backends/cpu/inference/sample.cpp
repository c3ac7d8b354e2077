// Sampling without sorting the vocabulary. All instruction sets share this code, so they choose the same tokens.
#include "treadle/ops/inference/sample.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

// Four lanes are what every x86-64 and ARM64 processor has.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr int64_t lanes = 4;

Floats load(const float* values) {
  Floats vector;
  std::memcpy(&vector, values, sizeof vector);
  return vector;
}

Floats greatest(Floats a, Floats b) { return a > b ? a : b; }
Floats least(Floats a, Floats b) { return a < b ? a : b; }

/// For x up to 0, to about one part in 2^22. Below -80 it gives exp(-80).
Floats exponential(Floats x) {
  x = greatest(x, Floats{} - 80.0f);
  constexpr float rounder = 0x1.8p23f;  // a sum with it has no bits left for a fraction
  const Floats twos = (x * 1.44269504f + rounder) - rounder;
  const Floats r = (x - twos * 0.693359375f) + twos * 2.12194440e-4f;  // ln 2 in two parts; the first product is exact
  const Floats tail = 1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720)));
  const Floats series = 1.0f + r * (1.0f + r * (0.5f + r * tail));
  return series * std::bit_cast<Floats>((__builtin_convertvector(twos, Integers) + 127) << 23);
}

struct Extremes {
  float high = std::numeric_limits<float>::lowest();
  float low = std::numeric_limits<float>::max();
  int32_t best = 0;  // the first id with the logit `high`, or non_finite_row
};

Extremes find_extremes(const float* logits, int64_t count) {
  constexpr int64_t block = 256;
  Extremes result;
  Floats lows = Floats{} + result.low;
  Floats zeros = {};  // x - x is 0 unless x is infinite or NaN
  int64_t best_block = 0;
  int64_t begin = 0;
  for (; begin + block <= count; begin += block) {
    Floats highs = load(logits + begin);
    for (int64_t i = begin; i < begin + block; i += 2 * lanes) {
      const Floats a = load(logits + i);
      const Floats b = load(logits + i + lanes);
      highs = greatest(highs, greatest(a, b));
      lows = least(lows, least(a, b));
      zeros += (a - a) + (b - b);
    }
    const float high = std::max({highs[0], highs[1], highs[2], highs[3]});
    if (high > result.high) best_block = begin;
    result.high = std::max(result.high, high);
  }
  result.low = std::min({lows[0], lows[1], lows[2], lows[3]});
  float zero = zeros[0] + zeros[1] + zeros[2] + zeros[3];
  for (int64_t i = begin; i < count; ++i) {
    if (logits[i] > result.high) best_block = begin;
    result.high = std::max(result.high, logits[i]);
    result.low = std::min(result.low, logits[i]);
    zero += logits[i] * 0;
  }
  if (zero != 0) return {.best = non_finite_row};
  result.best = static_cast<int32_t>(std::find(logits + best_block, logits + count, result.high) - logits);
  return result;
}

/// The tokens that can still be drawn, in id order. The best token always stays among them.
class Candidates {
 public:
  static int64_t scratch_bytes(int64_t vocabulary) { return 4 * capacity(vocabulary) * int64_t{sizeof(float)}; }

  /// Takes the tokens whose logits are from `low` to `high`, which is the greatest.
  Candidates(std::span<const float> row, float low, float high, std::byte* scratch)
      : low_(low),
        high_(high),
        ids_(reinterpret_cast<int32_t*>(scratch)),
        boundary_(ids_ + capacity(std::ssize(row))),
        logits_(reinterpret_cast<float*>(boundary_ + capacity(std::ssize(row)))),
        weights_(logits_ + capacity(std::ssize(row))) {
    int64_t count = 0;
    for (int32_t id = 0; id < std::ssize(row); ++id) {
      const float logit = row[id];
      ids_[count] = id;
      logits_[count] = logit;
      count += logit >= low ? 1 : 0;
    }
    count_ = count;
  }

  /// Comes before `weigh`.
  void keep_top_k(int64_t k) {
    if (k <= 0 || k >= count_) return;
    low_ = logits_[find_last(static_cast<double>(k), [](int64_t /*index*/) { return 1.0; })];
    keep([this, low = low_](int64_t i) { return logits_[i] >= low; });
  }

  void weigh(float temperature) {
    std::fill_n(logits_ + count_, lanes, high_);
    const float high = high_;
    for (int64_t i = 0; i < count_; i += lanes) {
      const Floats weights = exponential((load(logits_ + i) - high) / temperature);
      std::memcpy(weights_ + i, &weights, sizeof weights);
    }
  }

  void keep_top_p(float p) {
    if (p >= 1) return;
    const double total = total_weight();
    // Tokens this light cannot make up the 1 - p that lies outside the nucleus, even all together.
    keep_heavy(static_cast<float>(0.99 * (1 - p) * total / static_cast<double>(count_)));
    const int64_t last = find_last(p * total, [this](int64_t i) { return weights_[i]; });
    keep([this, last, cut = logits_[last]](int64_t i) { return i <= last ? logits_[i] >= cut : logits_[i] > cut; });
  }

  void keep_heavy(float weight) {
    if (weight > 0) keep([this, bound = std::min(weight, 1.0f)](int64_t i) { return weights_[i] >= bound; });
  }

  int32_t draw(float uniform) const {
    double rest = uniform * total_weight();
    for (int64_t i = 0; i < count_; ++i) {
      rest -= weights_[i];
      if (rest < 0) return ids_[i];
    }
    return ids_[count_ - 1];
  }

 private:
  static int64_t capacity(int64_t vocabulary) { return vocabulary + lanes; }

  double total_weight() const {
    std::array<double, lanes> sums = {};
    int64_t i = 0;
    for (; i + lanes <= count_; i += lanes) {
      for (int64_t lane = 0; lane < lanes; ++lane) sums[lane] += weights_[i + lane];
    }
    for (; i < count_; ++i) sums[0] += weights_[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  /// Without a branch, which would be mispredicted for every other token.
  template <class Predicate>
  void keep(Predicate stays) {
    int64_t kept = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const bool stay = stays(i);
      ids_[kept] = ids_[i];
      logits_[kept] = logits_[i];
      weights_[kept] = weights_[i];
      kept += stay ? 1 : 0;
    }
    count_ = kept;
  }

  /// The index of the candidate at which the amounts, added up by rank, reach `target`. A histogram of the logits finds
  /// the bin that holds it, and only that bin is sorted.
  template <class Amount>
  int64_t find_last(double target, Amount amount) {
    constexpr int bins = 2048;
    const auto bin_of = [high = high_, scale = (bins - 1) / (high_ - low_)](float logit) {
      // A range of 0 or of infinity makes a NaN, which the order of these operands sends to the last bin.
      return static_cast<int>(std::min(float{bins - 1}, (high - logit) * scale));
    };
    std::array<double, bins> histogram = {};
    for (int64_t i = 0; i < count_; ++i) histogram[bin_of(logits_[i])] += amount(i);

    int bin = 0;
    double before = 0;
    double through = 0;
    for (int next = 0; next < bins && (through < target || through == 0); ++next) {
      if (histogram[next] == 0) continue;
      bin = next;
      before = through;
      through += histogram[next];
    }

    int64_t size = 0;
    for (int32_t i = 0; i < count_; ++i) {
      if (bin_of(logits_[i]) == bin) boundary_[size++] = i;
    }
    std::sort(boundary_, boundary_ + size,
              [this](int32_t a, int32_t b) { return logits_[a] != logits_[b] ? logits_[a] > logits_[b] : a < b; });
    for (int64_t i = 0; i + 1 < size; ++i) {
      before += amount(boundary_[i]);
      if (before >= target) return boundary_[i];
    }
    return boundary_[size - 1];
  }

  float low_;
  float high_;
  int32_t* ids_;
  int32_t* boundary_;
  float* logits_;
  float* weights_;
  int64_t count_ = 0;
};

template <class T>
T control(const Node& node, int input, int64_t row) {
  return data<T>(node.inputs[input])[row * node.inputs[input].strides()[0]];
}

int32_t sample_row(const Node& node, int64_t row, std::byte* scratch) {
  const Tensor& all = node.inputs[0];
  const std::span<const float> logits(data<float>(all) + row * all.strides()[0], all.size(1));
  const Extremes extremes = find_extremes(logits.data(), std::ssize(logits));
  const auto temperature = control<float>(node, 1, row);
  if (extremes.best == non_finite_row || !(temperature > 0)) return extremes.best;

  // Half a million tokens that weigh exp(-30) come to less than one step of a 24-bit draw.
  const float hopeless = extremes.high - 30 * temperature;
  Candidates candidates(logits, std::max(extremes.low, hopeless), extremes.high, scratch);
  candidates.keep_top_k(control<int32_t>(node, 2, row));
  candidates.weigh(temperature);
  candidates.keep_top_p(control<float>(node, 3, row));
  candidates.keep_heavy(control<float>(node, 4, row));
  return candidates.draw(control<float>(node, 5, row));
}

}  // namespace

bool sample_kernel(const Node& node, Kernel& kernel) {
  const Tensor& logits = node.inputs[0];
  if (logits.strides()[1] != 1) return false;
  const int tasks = std::min(kernel.tasks_for(logits.size(0), logits.size(1)), kernel.workers());
  const int64_t bytes = Candidates::scratch_bytes(logits.size(1));
  kernel.add_phase(tasks, [node, bytes, scratch = kernel.add_workspace(node, tasks * bytes)](Task task) {
    const Range rows = task.share(node.inputs[0].size(0));
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      data<int32_t>(node.outputs[0])[row] = sample_row(node, row, data<std::byte>(scratch) + task.index * bytes);
    }
  });
  return true;
}

}  // namespace treadle::cpu
