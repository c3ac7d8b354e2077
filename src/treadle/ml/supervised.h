// For methods that can both classify and regress.
#pragma once

#include <variant>

#include <vector>

#include "treadle/ml/estimator.h"

namespace treadle::ml {

/// `Method` for one task, as in `RandomForestClassifier`.
template <class Method, Task fixed_task>
class ForTask final : public Method {
 public:
  explicit ForTask(const typename Method::Options& options = {}) : Method(fixed_task, options) {}
};

/// `task`, or an error if it has no targets.
Task supervised(Task task);

/// With `balanced`, each class weighs the same in all.
enum class ClassWeightRule { none, balanced };
/// A rule, or the weight of a row of each class, in the order of `classes()`.
using ClassWeight = std::variant<ClassWeightRule, std::vector<double>>;

/// `class_weight`
void add_class_weight(OptionList& list, ClassWeight& field);

/// [classes]: the weight of a row of each class. By a rule, their mean over the rows is 1.
std::vector<double> class_weights(const ClassWeight& weighting, const std::vector<int32_t>& labels, size_t classes);

/// An option of scikit-learn's of which only the value `word` is implemented.
void add_fixed_option(OptionList& list, std::string name, const std::string& word);

/// An error if sums of squares of the targets could overflow.
void require_squarable(const std::vector<double>& targets, std::string_view owner);

}  // namespace treadle::ml
