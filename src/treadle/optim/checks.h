// Checks of options. Each message begins with the name of the class or function that has the option.
#pragma once

#include <string_view>

namespace treadle::optim {

void require_not_negative(std::string_view owner, std::string_view name, double value);
void require_positive(std::string_view owner, std::string_view name, double value);
/// From 0 up to, but without, 1.
void require_fraction(std::string_view owner, std::string_view name, double value);

template <class Options>
void require_adam_options(std::string_view owner, const Options& options) {
  require_fraction(owner, "beta1", options.beta1);
  require_fraction(owner, "beta2", options.beta2);
  require_positive(owner, "epsilon", options.epsilon);
  require_not_negative(owner, "weight_decay", options.weight_decay);
}

}  // namespace treadle::optim
