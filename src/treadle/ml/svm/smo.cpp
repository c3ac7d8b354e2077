#include "treadle/ml/svm/smo.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "treadle/base/interrupt.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/svm/kernel_cache.h"

namespace treadle::ml {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Whether a variable is at a bound, with a slope that no partner could use.
bool is_idle(const DualVariable& variable, double coefficient, double slope, const Extremes& extremes) {
  return (coefficient == std::min(variable.bound, 0.0) && slope < extremes.lowest) ||
         (coefficient == std::max(variable.bound, 0.0) && slope > extremes.highest);
}

/// The problem over some of the variables, in arrays of whole vectors. It drops those that turn idle.
class ActiveSet {
 public:
  ActiveSet(const std::vector<DualVariable>& variables, std::vector<int64_t> members, std::vector<double>& coefficients,
            const std::vector<double>& slopes, const SmoSettings& settings)
      : variables_(variables),
        coefficients_(coefficients),
        settings_(settings),
        members_(std::move(members)),
        cache_(settings.kernel, points(), settings.cache_bytes, settings.pool) {
    for (const int64_t member : members_) {
      const double* point = variables[member].point;
      const double square = std::inner_product(point, point + settings.kernel.width, point, 0.0);
      slopes_.push_back(slopes[member]);
      diagonal_.push_back(settings.kernel.radial ? 1 : static_cast<float>(square));
    }
    lay_out();
  }

  /// Steps until the members are optimal or `steps_left` is 0.
  void solve(int64_t& steps_left) {
    const int64_t period = std::min<int64_t>(std::ssize(members_), 500);
    for (int64_t step = 1; extremes_.highest - extremes_.lowest >= settings_.tolerance && steps_left > 0; ++step) {
      if (step % 64 == 0) check_interrupt();
      improve_pair();
      --steps_left;
      if (settings_.shrinking && step % period == 0) shrink();
    }
  }

  const std::vector<int64_t>& members() const { return members_; }
  double slope(size_t place) const { return slopes_[place]; }

 private:
  std::vector<const double*> points() const {
    std::vector<const double*> all;
    for (const int64_t member : members_) all.push_back(variables_[member].point);
    return all;
  }

  void lay_out() {
    const int64_t padded = KernelPoints::whole_panels(std::ssize(members_));
    slopes_.resize(padded);
    diagonal_.resize(padded);
    rise_bars_.assign(padded, infinity);
    fall_bars_.assign(padded, infinity);
    for (int64_t place = 0; place < std::ssize(members_); ++place) set_bars(place);
    const std::vector<float> nothing(padded);
    extremes_ = routines().move_slopes(rows(), nothing.data(), nothing.data(), 0);
  }

  void set_bars(int64_t place) {
    const int64_t member = members_[place];
    rise_bars_[place] = coefficients_[member] < std::max(variables_[member].bound, 0.0) ? 0 : infinity;
    fall_bars_[place] = coefficients_[member] > std::min(variables_[member].bound, 0.0) ? 0 : infinity;
  }

  DualRows rows() {
    return {slopes_.data(), diagonal_.data(), rise_bars_.data(), fall_bars_.data(), std::ssize(slopes_)};
  }

  void improve_pair() {
    const int64_t up = extremes_.riser;
    const float* up_row = cache_.row(up);
    const int64_t down = routines().choose_partner(rows(), extremes_, up_row);
    const float* down_row = cache_.row(down);
    double& rising = coefficients_[members_[up]];
    double& falling = coefficients_[members_[down]];
    const double top = std::max(variables_[members_[up]].bound, 0.0);
    const double bottom = std::min(variables_[members_[down]].bound, 0.0);
    const double curvature = std::max(diagonal_[up] + diagonal_[down] - 2.0 * up_row[down], DualRows::least_curvature);
    const double step = std::min({(slopes_[up] - slopes_[down]) / curvature, top - rising, falling - bottom});
    rising = step == top - rising ? top : std::min(rising + step, top);
    falling = step == falling - bottom ? bottom : std::max(falling - step, bottom);
    set_bars(up);
    set_bars(down);
    extremes_ = routines().move_slopes(rows(), up_row, down_row, step);
  }

  void shrink() {
    std::vector<int64_t> kept;
    for (int64_t place = 0; place < std::ssize(members_); ++place) {
      const int64_t member = members_[place];
      if (!is_idle(variables_[member], coefficients_[member], slopes_[place], extremes_)) kept.push_back(place);
    }
    if (kept.size() < 2 || kept.size() * 5 > members_.size() * 4) return;  // too few would not repay moving the cache
    const auto compact = [&](auto& values) {
      for (size_t i = 0; i < kept.size(); ++i) values[i] = values[kept[i]];
      values.resize(kept.size());
    };
    compact(members_);
    compact(slopes_);
    compact(diagonal_);
    cache_.keep(kept);
    lay_out();
  }

  const std::vector<DualVariable>& variables_;
  std::vector<double>& coefficients_;
  const SmoSettings& settings_;
  std::vector<int64_t> members_;
  KernelCache cache_;
  std::vector<double> slopes_;
  std::vector<double> diagonal_;
  std::vector<double> rise_bars_;
  std::vector<double> fall_bars_;
  Extremes extremes_{};
};

/// Brings the slopes of the `stale` variables from the coefficients `before` to those `after`.
void catch_up(const std::vector<DualVariable>& variables, const std::vector<int64_t>& stale,
              const std::vector<double>& before, const std::vector<double>& after, const SmoSettings& settings,
              std::vector<double>& slopes) {
  std::vector<std::pair<const double*, double>> changes;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (after[i] != before[i]) changes.emplace_back(variables[i].point, after[i] - before[i]);
  }
  constexpr int64_t chunk = 128;
  const auto update = [&](int64_t begin, int64_t end) {
    std::vector<const double*> points;
    for (int64_t i = begin; i < end; ++i) points.push_back(variables[stale[i]].point);
    const KernelPoints packed(settings.kernel, points);
    float row[chunk]{};  // rounded as in the cache, so that a slope is the same by either way
    double sums[chunk]{};
    for (const auto& change : changes) {
      packed.evaluate(change.first, 0, packed.padded(), row);
      for (int64_t i = 0; i < chunk; ++i) sums[i] += change.second * row[i];
    }
    for (int64_t i = begin; i < end; ++i) slopes[stale[i]] -= sums[i - begin];
  };
  if (settings.pool != nullptr) return for_chunks(*settings.pool, std::ssize(stale), chunk, update);
  for (int64_t begin = 0; begin < std::ssize(stale); begin += chunk) {
    update(begin, std::min(begin + chunk, std::ssize(stale)));
  }
}

Extremes extremes_of(const std::vector<DualVariable>& variables, const std::vector<double>& coefficients,
                     const std::vector<double>& slopes) {
  Extremes extremes{.highest = -infinity, .lowest = infinity};
  for (size_t i = 0; i < variables.size(); ++i) {
    if (coefficients[i] < std::max(variables[i].bound, 0.0)) extremes.highest = std::max(extremes.highest, slopes[i]);
    if (coefficients[i] > std::min(variables[i].bound, 0.0)) extremes.lowest = std::min(extremes.lowest, slopes[i]);
  }
  return extremes;
}

/// The slope that the variables between their bounds share, or without any the middle of what the others allow.
double bias_of(const std::vector<DualVariable>& variables, const std::vector<double>& coefficients,
               const std::vector<double>& slopes, const Extremes& extremes) {
  double sum = 0;
  double count = 0;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (coefficients[i] == 0 || coefficients[i] == variables[i].bound) continue;
    sum += slopes[i];
    ++count;
  }
  return count > 0 ? sum / count : (extremes.highest + extremes.lowest) / 2;
}

}  // namespace

DualSolution solve_dual(const std::vector<DualVariable>& variables, const SmoSettings& settings) {
  const int64_t count = std::ssize(variables);
  std::vector<double> coefficients(count);
  std::vector<double> slopes;
  for (const DualVariable& variable : variables) slopes.push_back(variable.target);
  for (int64_t steps_left = settings.max_steps;;) {
    const Extremes extremes = extremes_of(variables, coefficients, slopes);
    const bool converged = !(extremes.highest - extremes.lowest >= settings.tolerance);
    if (converged || steps_left == 0) {
      return {coefficients, bias_of(variables, coefficients, slopes, extremes), converged,
              settings.max_steps - steps_left};
    }

    std::vector<int64_t> members;
    for (int64_t i = 0; i < count; ++i) {
      if (!settings.shrinking || !is_idle(variables[i], coefficients[i], slopes[i], extremes)) members.push_back(i);
    }
    const std::vector<double> before = coefficients;
    ActiveSet active(variables, std::move(members), coefficients, slopes, settings);
    active.solve(steps_left);
    std::vector<int64_t> stale;
    size_t place = 0;
    for (int64_t i = 0; i < count; ++i) {
      if (place < active.members().size() && active.members()[place] == i) {
        slopes[i] = active.slope(place++);
      } else {
        stale.push_back(i);
      }
    }
    catch_up(variables, stale, before, coefficients, settings, slopes);
  }
}

}  // namespace treadle::ml
