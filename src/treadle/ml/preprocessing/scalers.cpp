#include "treadle/ml/preprocessing/scalers.h"

#include "treadle/base/format.h"
#include "treadle/ml/moments.h"
#include "treadle/ml/preprocessing/columns.h"
#include "treadle/ml/state.h"
#include "treadle/ml/statistics.h"

namespace treadle::ml {
namespace {

void add_interval(OptionList& list, std::string name, std::pair<double, double>& field, Range range) {
  const std::string bounds = std::isfinite(range.low) ? formatted(" from {} to {}", range.low, range.high) : "";
  list.add({std::move(name), "two rising numbers" + bounds + ", as in 0,1",
            [&field] { return numbers_text({field.first, field.second}); },
            [&field, range](std::string_view text) {
              const std::vector<double> ends = parse_numbers(text).value_or(std::vector<double>{});
              if (ends.size() != 2 || ends[0] >= ends[1] || ends[0] < range.low || ends[1] > range.high) return false;
              field = {ends[0], ends[1]};
              return true;
            }});
}

double usable_scale(double spread, double center) { return is_rounding(spread, center) ? 1 : spread; }

}  // namespace

Traits Scaler::traits_named(std::string name) {
  return {.name = std::move(name), .takes_missing = true, .transforms = true, .keeps_columns = true};
}

void Scaler::set_lines(std::vector<double> centers, std::vector<double> scales) {
  centers_ = std::move(centers);
  scales_ = std::move(scales);
  require_finite(centers_, traits().name);
  require_finite(scales_, traits().name);
}

Tensor Scaler::transform_rows(const Matrix& x, ThreadPool& pool) const {
  return map_rows(x, x.columns(), pool, [&]<class T>(int64_t /*row*/, const T* from, T* to) {
    for (size_t j = 0; j < scales_.size(); ++j) to[j] = static_cast<T>((from[j] - centers_[j]) / scales_[j]);
  });
}

Tensor Scaler::inverse_transform(const Tensor& x) const {
  ThreadPool pool(1);
  return map_rows(checked(x, pool), features(), pool, [&]<class T>(int64_t /*row*/, const T* from, T* to) {
    for (size_t j = 0; j < scales_.size(); ++j) to[j] = static_cast<T>(from[j] * scales_[j] + centers_[j]);
  });
}

void Scaler::save_learned(State& state) const {
  state.put("centers", centers_);
  state.put("scales", scales_);
}

void Scaler::load_learned(const State& state) {
  set_lines(state.get<double>("centers", {features()}), state.get<double>("scales", {features()}));
}

void StandardScaler::bind_options(OptionList& list) {
  list.add("with_mean", options_.with_mean);
  list.add("with_std", options_.with_std);
}

void StandardScaler::learn(const Examples& examples, ThreadPool& pool) {
  Moments moments = column_moments(examples.x, pool, traits().name);
  std::vector<double> scales(features(), 1);
  for (int64_t j = 0; options_.with_std && j < features(); ++j) {
    scales[j] = usable_scale(std::sqrt(moments.variances[j]), moments.means[j]);
  }
  set_lines(options_.with_mean ? std::move(moments.means) : std::vector<double>(features()), std::move(scales));
}

void MinMaxScaler::bind_options(OptionList& list) {
  add_interval(list, "feature_range", options_.feature_range, {});
  list.add("clip", options_.clip);
}

void MinMaxScaler::learn(const Examples& examples, ThreadPool& pool) {
  std::vector<double> centers(features());
  std::vector<double> scales(features(), 1);
  for_columns(examples.x, pool, [&](int64_t column, const std::vector<double>& values) {
    if (values.empty()) return;
    const auto [low, high] = options_.feature_range;
    const auto [least, greatest] = std::ranges::minmax(values);
    scales[column] = usable_scale(greatest - least, least) / (high - low);
    centers[column] = least - low * scales[column];
  });
  set_lines(std::move(centers), std::move(scales));
}

Tensor MinMaxScaler::transform_rows(const Matrix& x, ThreadPool& pool) const {
  Tensor scaled = Scaler::transform_rows(x, pool);
  if (!options_.clip) return scaled;
  return map_rows(Matrix(scaled), features(), pool, [&]<class T>(int64_t /*row*/, const T* from, T* to) {
    const auto [low, high] = options_.feature_range;
    for (int64_t j = 0; j < features(); ++j) to[j] = static_cast<T>(std::clamp<double>(from[j], low, high));
  });
}

void RobustScaler::bind_options(OptionList& list) {
  list.add("with_centering", options_.with_centering);
  list.add("with_scaling", options_.with_scaling);
  add_interval(list, "quantile_range", options_.quantile_range, {.low = 0, .high = 100});
}

void RobustScaler::learn(const Examples& examples, ThreadPool& pool) {
  const auto at = [&](double percent) { return column_quantiles(examples.x, percent / 100, pool).values; };
  const std::vector<double> medians = at(50);
  std::vector<double> scales(features(), 1);
  if (options_.with_scaling) {
    const std::vector<double> low = at(options_.quantile_range.first);
    const std::vector<double> high = at(options_.quantile_range.second);
    for (int64_t j = 0; j < features(); ++j) scales[j] = usable_scale(high[j] - low[j], medians[j]);
  }
  set_lines(options_.with_centering ? medians : std::vector<double>(features()), std::move(scales));
}

}  // namespace treadle::ml
