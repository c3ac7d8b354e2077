#include "treadle/ml/preprocessing/encoders.h"

#include <limits>
#include <set>

#include "treadle/base/format.h"
#include "treadle/ml/preprocessing/columns.h"
#include "treadle/ml/state.h"

namespace treadle::ml {
namespace {

/// Rising, with NaN last.
bool comes_before(double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

std::string columns_text(const std::optional<std::vector<int64_t>>& columns) {
  return columns ? "[" + numbers_text({columns->begin(), columns->end()}) + "]" : "all";
}

bool parse_columns(std::string_view text, std::optional<std::vector<int64_t>>& columns) {
  if (text == "all") {
    columns.reset();
    return true;
  }
  const std::optional<std::vector<double>> numbers = parse_numbers(text);
  const auto is_column = [](double number) { return number >= 0 && number < 1e15 && number == std::floor(number); };
  if (!numbers || !std::ranges::all_of(*numbers, is_column)) return false;
  columns.emplace(numbers->begin(), numbers->end());
  return true;
}

}  // namespace

void OneHotEncoder::bind_options(OptionList& list) {
  list.add({"columns", "all, or the numbers of columns from 0, as in 0,3",
            [this] { return columns_text(options_.columns); },
            [this](std::string_view text) { return parse_columns(text, options_.columns); }});
  list.add("handle_unknown", options_.handle_unknown, {"error", "ignore"});
  list.add("drop", options_.drop, {"none", "first", "if_binary"});
}

void OneHotEncoder::learn(const Examples& examples, ThreadPool& pool) {
  std::set<int64_t> chosen;
  for (int64_t column = 0; !options_.columns && column < features(); ++column) chosen.insert(column);
  for (const int64_t column : options_.columns.value_or(std::vector<int64_t>{})) {
    if (column >= features()) {
      fail(ErrorKind::invalid_argument, "one-hot: there is no column {}, since x has {}.", column, features());
    }
    chosen.insert(column);
  }
  categories_.assign(features(), {});
  const std::vector<int64_t> columns(chosen.begin(), chosen.end());
  for_columns(examples.x, columns, pool, [&](int64_t column, const std::vector<double>& values) {
    categories_[column] = distinct(values);
    if (std::ssize(values) < examples.x.rows()) categories_[column].push_back(std::numeric_limits<double>::quiet_NaN());
  });
}

void OneHotEncoder::save_learned(State& state) const {
  std::vector<int64_t> counts;
  std::vector<double> all;
  for (const std::vector<double>& own : categories_) {
    counts.push_back(std::ssize(own));
    all.insert(all.end(), own.begin(), own.end());
  }
  state.put("counts", counts);
  state.put("categories", all);
}

void OneHotEncoder::load_learned(const State& state) {
  const std::vector<double> all = state.get<double>("categories");
  auto next = all.begin();
  categories_.clear();
  for (const int64_t count : state.get<int64_t>("counts", {features()})) {
    if (count < 0 || count > all.end() - next || !std::is_sorted(next, next + count, comes_before)) {
      fail(ErrorKind::invalid_data, "one-hot: the categories of column {} are impossible.", categories_.size());
    }
    categories_.emplace_back(next, next + count);
    next += count;
  }
}

int64_t OneHotEncoder::dropped(int64_t column) const {
  const bool binary = categories_[column].size() == 2;
  return options_.drop == DropCategory::first || (options_.drop == DropCategory::if_binary && binary) ? 1 : 0;
}

int64_t OneHotEncoder::width(int64_t column) const {
  return categories_[column].empty() ? 1 : std::ssize(categories_[column]) - dropped(column);
}

std::vector<int64_t> OneHotEncoder::sources() const {
  require_fitted();
  std::vector<int64_t> columns;
  for (int64_t column = 0; column < features(); ++column) columns.insert(columns.end(), width(column), column);
  return columns;
}

int64_t OneHotEncoder::hot_place(int64_t row, int64_t column, double value) const {
  const std::vector<double>& known = categories_[column];
  const auto place = std::ranges::lower_bound(known, value, comes_before);
  if (place != known.end() && !comes_before(value, *place)) return place - known.begin() - dropped(column);
  if (options_.handle_unknown == UnknownCategory::ignore) return -1;
  fail(ErrorKind::invalid_data, "one-hot: {} in row {}, column {} is an unseen category. Set handle_unknown to ignore.",
       value, row, column);
}

Tensor OneHotEncoder::transform_rows(const Matrix& x, ThreadPool& pool) const {
  return map_rows(x, std::ssize(sources()), pool, [&]<class T>(int64_t row, const T* from, T* to) {
    for (int64_t column = 0; column < features(); to += width(column++)) {
      if (categories_[column].empty()) {
        *to = from[column];
      } else if (const int64_t place = hot_place(row, column, from[column]); place >= 0) {
        to[place] = 1;
      }
    }
  });
}

LabelEncoder& LabelEncoder::fit(std::span<const std::string> labels) {
  if (labels.empty()) fail(ErrorKind::invalid_argument, "The label encoder needs at least one label.");
  const std::set<std::string> sorted(labels.begin(), labels.end());
  classes_.assign(sorted.begin(), sorted.end());
  return *this;
}

Tensor LabelEncoder::transform(std::span<const std::string> labels) const {
  require_fitted();
  std::vector<int64_t> codes;
  for (const std::string& label : labels) {
    const auto place = std::ranges::lower_bound(classes_, label);
    if (place == classes_.end() || *place != label) {
      fail(ErrorKind::invalid_data, "The label \"{}\" in row {} was not seen at `fit`.", label, codes.size());
    }
    codes.push_back(place - classes_.begin());
  }
  return host_tensor(codes);
}

std::vector<std::string> LabelEncoder::inverse_transform(const Tensor& codes) const {
  require_fitted();
  std::vector<std::string> labels;
  for (const double code : to_column(codes, "The code")) {
    if (code < 0 || code >= static_cast<double>(classes_.size()) || code != std::floor(code)) {
      fail(ErrorKind::invalid_data, "{} in row {} is not the code of one of the {} labels.", code, labels.size(),
           classes_.size());
    }
    labels.push_back(classes_[static_cast<size_t>(code)]);
  }
  return labels;
}

void LabelEncoder::require_fitted() const {
  if (classes_.empty()) fail(ErrorKind::invalid_argument, "The label encoder is not fitted. Call `fit` first.");
}

}  // namespace treadle::ml
