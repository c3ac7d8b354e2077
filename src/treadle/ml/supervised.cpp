#include "treadle/ml/supervised.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle::ml {

Task supervised(Task task) {
  if (!is_supervised(task)) {
    fail(ErrorKind::invalid_argument, "This method can classify or regress, not {}.", name(task));
  }
  return task;
}

void add_class_weight(OptionList& list, ClassWeight& field) {
  const auto get = [&field]() -> std::string {
    if (const auto* given = std::get_if<std::vector<double>>(&field)) return numbers_text(*given);
    return field == ClassWeight(ClassWeightRule::none) ? "none" : "balanced";
  };
  const auto set = [&field](std::string_view text) {
    if (text == "none" || text == "balanced") {
      field = text == "none" ? ClassWeightRule::none : ClassWeightRule::balanced;
      return true;
    }
    const std::vector<double> given = parse_numbers(text).value_or(std::vector<double>{});
    if (given.empty()) return false;
    // Trees keep a weight in f32, and light rows must not vanish in a sum with heavy ones.
    const auto [least, most] = std::ranges::minmax(given);
    if (least < 1e-20 || most > 1e20 || most > 1e9 * least) return false;
    field = given;
    return true;
  };
  list.add({"class_weight", "none, balanced, or positive weights for the classes within a factor of 1e9, as in 1,2.5",
            get, set});
}

std::vector<double> class_weights(const ClassWeight& weighting, const std::vector<int32_t>& labels, size_t classes) {
  if (const auto* given = std::get_if<std::vector<double>>(&weighting)) {
    if (given->size() != classes) {
      fail(ErrorKind::invalid_argument, "class_weight has {} weights, but y has {} classes.", given->size(), classes);
    }
    return *given;
  }
  const bool balances = weighting == ClassWeight(ClassWeightRule::balanced);
  std::vector<double> weights(classes, balances ? 0 : 1);
  if (!balances) return weights;
  for (const int32_t label : labels) ++weights[label];
  for (double& weight : weights) weight = static_cast<double>(labels.size()) / (static_cast<double>(classes) * weight);
  return weights;
}

void add_fixed_option(OptionList& list, std::string name, const std::string& word) {
  list.add({std::move(name), word, [word] { return word; }, [word](std::string_view text) { return text == word; }});
}

void require_squarable(const std::vector<double>& targets, std::string_view owner) {
  for (size_t row = 0; row < targets.size(); ++row) {
    if (std::abs(targets[row]) > 1e100) {
      fail(ErrorKind::invalid_data,
           "{}: y is {} in row {}, which is too large to square and sum. Scale it below 1e100.", owner, targets[row],
           row);
    }
  }
}

}  // namespace treadle::ml
