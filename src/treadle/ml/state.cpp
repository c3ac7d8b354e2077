#include "treadle/ml/state.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::ml {

const Tensor& State::tensor(std::string_view name, DType dtype, const Shape& shape) const {
  const auto entry = std::ranges::find_if(tensors, [&](const auto& named) { return named.first == name; });
  if (entry == tensors.end()) fail(ErrorKind::invalid_data, "The tensor {} is missing.", name);
  const Tensor& found = entry->second;
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == -1 || size == wanted; };
  if (found.dtype() != dtype || !std::ranges::equal(found.shape(), shape, fits)) {
    fail(ErrorKind::invalid_data, "The tensor {} is {}, but must be {} {}.", name, to_string(found),
         treadle::name(dtype), to_string(shape));
  }
  return found;
}

void State::put_part(const std::string& name, const State& part) {
  values.set(name, part.values);
  for (const auto& [inner, tensor] : part.tensors) tensors.emplace_back(name + "." + inner, tensor);
}

State State::part(const std::string& name) const {
  State result{.values = values.at(name)};
  const std::string prefix = name + ".";
  for (const auto& [full, tensor] : tensors) {
    if (full.starts_with(prefix)) result.tensors.emplace_back(full.substr(prefix.size()), tensor);
  }
  return result;
}

}  // namespace treadle::ml
