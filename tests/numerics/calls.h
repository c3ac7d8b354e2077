#pragma once

#include <string>
#include <vector>

#include "treadle/core/tensor.h"

namespace treadle::testing {

using Tensors = std::vector<Tensor>;

/// The inputs and options of a case in tests/fixtures/numerics/cases.txt.
struct Given {
  Tensors tensors;
  std::vector<std::string> options;
  Backend* backend = nullptr;

  const Tensor& operator[](size_t index) const { return tensors.at(index); }
  int number(size_t index) const { return std::stoi(options.at(index)); }
};

struct Call {
  std::string name;
  Tensors (*run)(const Given& in);
};

/// One for each name in that file.
const std::vector<Call>& calls();

}  // namespace treadle::testing
