// `sample` and `token_probabilities`, without sorting the vocabulary.
// All instruction sets share this code, so they choose the same tokens.
#include "treadle/ops/inference/sample.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <numbers>
#include <utility>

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

template <class Vector>
void store(void* values, Vector vector) {
  std::memcpy(values, &vector, sizeof vector);
}

Floats greatest(Floats a, Floats b) { return a > b ? a : b; }
Floats least(Floats a, Floats b) { return a < b ? a : b; }
double sum(Floats x) { return (double{x[0]} + x[1]) + (double{x[2]} + x[3]); }

bool any(Integers mask) {
  const auto halves = std::bit_cast<std::array<uint64_t, 2>>(mask);
  return (halves[0] | halves[1]) != 0;
}

/// 2^x for x up to 0, to about one part in 2^22. Below -120 it gives 2^-120.
Floats power_of_two(Floats x) {
  constexpr float rounder = 0x1.8p23f;  // a sum with it has no bits left for a fraction, and ends in the whole part
  x = greatest(x, Floats{} - 120.0f);
  const Floats shifted = x + rounder;
  const Floats r = x - (shifted - rounder);
  // Taylor's series of exp(r ln 2), with its terms in pairs so that few operations wait for each other.
  const Floats r2 = r * r;
  const Floats low = (1.0f + r * 0.693147181f) + r2 * (0.240226507f + r * 0.0555041087f);
  const Floats high = (0.00961812911f + r * 0.00133335581f) + r2 * 0.000154035304f;
  return (low + (r2 * r2) * high) * std::bit_cast<Floats>((std::bit_cast<Integers>(shifted) + 127) << 23);
}

/// One row of logits, in blocks. Each filter raises a floor, and a block whose greatest logit lies below the floor is
/// never read again.
class Row {
 public:
  static int64_t scratch_bytes(int64_t size) { return blocks_for(size) * (2 * block_size + 4) * 4; }

  Row(std::span<const float> logits, std::byte* scratch)
      : logits_(logits),
        blocks_(blocks_for(std::ssize(logits))),
        block_weights_(reinterpret_cast<double*>(scratch)),
        block_highs_(reinterpret_cast<float*>(block_weights_ + blocks_)),
        weights_(block_highs_ + blocks_),
        boundary_(reinterpret_cast<int32_t*>(weights_ + blocks_ * block_size)) {
    // The last block is filled up with a real logit for the scan, and after it with one that is below every floor.
    const std::span<const float> rest = logits.subspan((blocks_ - 1) * block_size);
    last_block_.fill(rest[0]);
    std::ranges::copy(rest, last_block_.begin());
    scan();
    std::fill(last_block_.begin() + std::ssize(rest), last_block_.end(), -std::numeric_limits<float>::infinity());
  }

  bool finite() const { return finite_; }

  int32_t best() const {
    const int64_t first = (std::find(block_highs_, block_highs_ + blocks_, high_) - block_highs_) * block_size;
    return static_cast<int32_t>(std::find(logits_.begin() + first, logits_.end(), high_) - logits_.begin());
  }

  void drop_hopeless(float temperature) {
    // Half a million tokens that weigh exp(-30) come to less than one step of a 24-bit draw.
    low_ = std::max(low_, high_ - 30 * temperature);
    floor_ = low_;
  }

  void keep_top_k(int64_t k) {
    if (k <= 0 || k >= std::ssize(logits_)) return;
    if (k <= blocks_) {         // the k-th greatest logit is at least the k-th greatest of the blocks' highs
      float* highs = weights_;  // not yet in use
      std::copy_n(block_highs_, blocks_, highs);
      std::nth_element(highs, highs + k - 1, highs + blocks_, std::greater());
      floor_ = std::max(floor_, highs[k - 1]);
    }
    floor_ = logits_[find_last(static_cast<double>(k), [](int32_t /*id*/) { return Floats{} + 1.0f; })];
  }

  /// Returns the total weight.
  double weigh(float temperature) {
    const float scale = std::min(std::numbers::log2e_v<float> / temperature, std::numeric_limits<float>::max());
    return add_up([scale, high = high_, all = weights_](int32_t id, Floats logits) {
      const Floats weights = power_of_two((logits - high) * scale);
      store(all + id, weights);
      return weights;
    });
  }

  void keep_top_p(float p, double total, float temperature) {
    // Tokens this light cannot make up the 1 - p that lies outside the nucleus, even all together.
    const double light = 0.5 * (1 - p) * total / static_cast<double>(logits_.size());
    floor_ = std::max(floor_, static_cast<float>(high_ + temperature * std::log(light)));
    last_on_floor_ = find_last(p * total, [this](int32_t id) { return load(weights_ + id); });
    floor_ = logits_[last_on_floor_];
  }

  /// A function from (first id, logits) to the weights that every filter keeps.
  auto kept_weights(float min_p) const {
    return [this, floor = floor_, last = last_on_floor_, min_p](int32_t id, Floats logits) {
      const Floats weights = load(weights_ + id);
      const Integers ranks_high = (logits > floor) | ((logits == floor) & (id + Integers{0, 1, 2, 3} <= last));
      return (ranks_high & (weights >= min_p)) != 0 ? weights : Floats{};
    };
  }

  /// Writes the probabilities that are not 0.
  void normalize(float min_p, float* probabilities) {
    const auto kept = kept_weights(min_p);
    const auto scale = static_cast<float>(1 / add_up(kept));
    for (int64_t block = 0; block < blocks_; ++block) {
      visit(block, [&](int32_t id, Floats logits) {
        const Floats weights = kept(id, logits) * scale;
        for (int lane = 0; lane < lanes && id + lane < std::ssize(logits_); ++lane) {
          probabilities[id + lane] = weights[lane];
        }
      });
    }
  }

  int32_t draw(float uniform, float min_p) {
    const auto kept = kept_weights(min_p);
    double rest = uniform * add_up(kept);
    int64_t block = 0;
    for (; block + 1 < blocks_ && rest >= block_weights_[block]; ++block) rest -= block_weights_[block];
    // Rounding can leave a little over at the end of the block, which goes to its last kept token.
    int32_t token = best();
    visit(block, [&](int32_t id, Floats logits) {
      const Floats weights = kept(id, logits);
      for (int lane = 0; lane < lanes; ++lane) {
        if (weights[lane] > 0 && rest >= 0) token = id + lane;
        rest -= weights[lane];
      }
    });
    return token;
  }

 private:
  static constexpr int64_t block_size = 256;
  static constexpr int bins = 2048;

  static int64_t blocks_for(int64_t size) { return (size + block_size - 1) / block_size; }
  const float* values(int64_t block) const {
    return block + 1 < blocks_ ? logits_.data() + block * block_size : last_block_.data();
  }

  void scan() {
    Floats lows = load(values(0));
    Floats zeros = {};  // x * 0 is 0 unless x is infinite or NaN
    for (int64_t block = 0; block < blocks_; ++block) {
      const float* logits = values(block);
      Floats highs = load(logits);
      for (int64_t i = 0; i < block_size; i += 2 * lanes) {
        const Floats a = load(logits + i);
        const Floats b = load(logits + i + lanes);
        highs = greatest(highs, greatest(a, b));
        lows = least(lows, least(a, b));
        zeros += a * 0 + b * 0;
      }
      block_highs_[block] = std::max({highs[0], highs[1], highs[2], highs[3]});
      high_ = std::max(high_, block_highs_[block]);
    }
    low_ = std::min({lows[0], lows[1], lows[2], lows[3]});
    finite_ = sum(zeros) == 0;
  }

  /// Calls `use(first id, logits)` for each vector of a block, unless all of the block is below the floor.
  template <class Use>
  void visit(int64_t block, Use use) const {
    if (block_highs_[block] < floor_) return;
    const float* logits = values(block);
    const auto first = static_cast<int32_t>(block * block_size);
    for (int32_t i = 0; i < block_size; i += lanes) use(first + i, load(logits + i));
  }

  /// The sum of `weights(first id, logits)` over the tokens from the floor up. It is kept for each block too.
  template <class Weights>
  double add_up(Weights weights) {
    const float floor = floor_;
    double total = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      Floats sums = {};
      visit(block, [&](int32_t id, Floats logits) {
        const Floats all = weights(id, logits);
        sums += logits >= floor ? all : Floats{};
      });
      block_weights_[block] = sum(sums);
      total += block_weights_[block];
    }
    return total;
  }

  /// The token at which `amounts_of(first id)`, added up by rank, reach `target`, or else the last from the floor up. A
  /// histogram of the logits finds the bin that holds it, and only that bin is sorted.
  template <class Amounts>
  int32_t find_last(double target, Amounts amounts_of) {
    const float floor = floor_;
    const auto bins_of = [high = high_, scale = (bins - 1) / (high_ - low_)](Floats logits) {
      // A range of 0 or of infinity makes a NaN, which the order of these operands sends to the last bin.
      return __builtin_convertvector(least((high - logits) * scale, Floats{} + float{bins - 1}), Integers);
    };
    std::array<double, bins> histogram = {};
    for (int64_t block = 0; block < blocks_; ++block) {
      // Gathered first, because each addition waits until the places of those before it are known.
      std::array<int32_t, block_size> places;
      std::array<float, block_size> amounts;
      int64_t count = 0;
      visit(block, [&](int32_t id, Floats logits) {
        store(&places[count], bins_of(logits));
        store(&amounts[count], logits >= floor ? amounts_of(id) : Floats{});
        count += lanes;
      });
      for (int64_t i = 0; i < count; ++i) histogram[places[i]] += amounts[i];
    }

    const auto [bin, before] = find_bin(histogram, target);
    int32_t* end = boundary_;
    const auto collect = [&, bin = bin](int32_t id, Floats logits) {
      const Integers inside = (bins_of(logits) == bin) & (logits >= floor);
      if (!any(inside)) return;
      for (int lane = 0; lane < lanes; ++lane) {
        if (inside[lane] != 0) *end++ = id + lane;
      }
    };
    for (int64_t block = 0; block < blocks_; ++block) visit(block, collect);

    std::sort(boundary_, end,
              [this](int32_t a, int32_t b) { return std::pair(logits_[b], a) < std::pair(logits_[a], b); });
    const auto amount = [&](int32_t id) { return amounts_of(id - id % lanes)[id % lanes]; };
    const int32_t* last = boundary_;
    for (double through = before + amount(*last); through < target && last + 1 < end;) through += amount(*++last);
    return *last;
  }

  /// The first bin in use through which the sum reaches `target`, or else the last, with the sum before it.
  static std::pair<int, double> find_bin(const std::array<double, bins>& histogram, double target) {
    std::pair<int, double> found;
    double sum = 0;
    for (int bin = 0; bin < bins && (sum < target || sum == 0); ++bin) {
      if (histogram[bin] > 0) found = {bin, sum};
      sum += histogram[bin];
    }
    return found;
  }

  std::span<const float> logits_;
  int64_t blocks_;
  double* block_weights_;
  float* block_highs_;
  float* weights_;
  int32_t* boundary_;
  std::array<float, block_size> last_block_;
  bool finite_ = false;
  float high_ = std::numeric_limits<float>::lowest();
  float low_ = 0;
  float floor_ = 0;                                              // the least logit that is kept
  int32_t last_on_floor_ = std::numeric_limits<int32_t>::max();  // of the tokens with just that logit
};

template <class T>
T control(const Node& node, int input, int64_t row) {
  return data<T>(node.inputs[input])[row * node.inputs[input].strides()[0]];
}

/// Applies a row's filters, or returns false for a greedy one.
bool filter(Row& row, const Node& node, int64_t index) {
  const auto temperature = control<float>(node, 1, index);
  if (!(temperature > 0)) return false;
  row.drop_hopeless(temperature);
  row.keep_top_k(control<int32_t>(node, 2, index));
  const double total = row.weigh(temperature);
  if (const auto p = control<float>(node, 3, index); p < 1) row.keep_top_p(std::max(p, 0.0f), total, temperature);
  return true;
}

void sample_row(Row& row, const Node& node, int64_t index) {
  int32_t& token = data<int32_t>(node.outputs[0])[index];
  if (!row.finite()) {
    token = non_finite_row;
  } else if (filter(row, node, index)) {
    token = row.draw(control<float>(node, 5, index), control<float>(node, 4, index));
  } else {
    token = row.best();
  }
}

void normalize_row(Row& row, const Node& node, int64_t index) {
  const int64_t vocabulary = node.inputs[0].size(1);
  float* probabilities = data<float>(node.outputs[0]) + index * vocabulary;
  std::fill_n(probabilities, vocabulary, 0.0f);
  if (!row.finite()) return;
  if (filter(row, node, index)) {
    row.normalize(control<float>(node, 4, index), probabilities);
  } else {
    probabilities[row.best()] = 1;
  }
}

bool add_rows(const Node& node, Kernel& kernel, void (*work)(Row&, const Node&, int64_t)) {
  const Tensor& logits = node.inputs[0];
  if (logits.strides()[1] != 1) return false;
  const int tasks = std::min(kernel.tasks_for(logits.size(0), logits.size(1)), kernel.workers());
  const int64_t bytes = Row::scratch_bytes(logits.size(1));
  kernel.add_phase(tasks, [node, bytes, work, scratch = kernel.add_workspace(node, tasks * bytes)](Task task) {
    const Tensor& all = node.inputs[0];
    const Range rows = task.share(all.size(0));
    for (int64_t index = rows.begin; index < rows.end; ++index) {
      Row row(std::span(data<const float>(all) + index * all.strides()[0], all.size(1)),
              data<std::byte>(scratch) + task.index * bytes);
      work(row, node, index);
    }
  });
  return true;
}

}  // namespace

bool sample_kernel(const Node& node, Kernel& kernel) { return add_rows(node, kernel, sample_row); }

bool token_probabilities_kernel(const Node& node, Kernel& kernel) { return add_rows(node, kernel, normalize_row); }

}  // namespace treadle::cpu
