#include "treadle/ml/supervised.h"

#include <cmath>

#include "treadle/base/format.h"

namespace treadle::ml {

Task supervised(Task task) {
  if (!is_supervised(task)) {
    fail(ErrorKind::invalid_argument, "This method can classify or regress, not {}.", name(task));
  }
  return task;
}

std::vector<double> class_weights(ClassWeight rule, const std::vector<int32_t>& labels, size_t classes) {
  std::vector<double> weights(classes, rule == ClassWeight::none ? 1 : 0);
  if (rule == ClassWeight::none) return weights;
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
