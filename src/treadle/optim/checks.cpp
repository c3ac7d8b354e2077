#include "treadle/optim/checks.h"

#include <cmath>

#include "treadle/base/format.h"

namespace treadle::optim {
namespace {

void require(bool holds, std::string_view owner, std::string_view name, double value, std::string_view range) {
  if (holds && std::isfinite(value)) return;
  fail(ErrorKind::invalid_argument, "{}: {} is {}, but must be {}.", owner, name, value, range);
}

}  // namespace

void require_not_negative(std::string_view owner, std::string_view name, double value) {
  require(value >= 0, owner, name, value, "finite and 0 or more");
}

void require_positive(std::string_view owner, std::string_view name, double value) {
  require(value > 0, owner, name, value, "finite and above 0");
}

void require_fraction(std::string_view owner, std::string_view name, double value) {
  require(value >= 0 && value < 1, owner, name, value, "at least 0 and below 1");
}

}  // namespace treadle::optim
