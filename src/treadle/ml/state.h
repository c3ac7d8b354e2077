#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/ml/matrix.h"

namespace treadle::ml {

/// What an estimator learned, as it is stored. It may come from a damaged file, so whoever loads it checks every size
/// and index. JSON holds no NaN or infinity: learned numbers belong in tensors.
struct State {
  Json values = Json::Object{};
  std::vector<std::pair<std::string, Tensor>> tensors;

  /// `T` is double, float, int64_t or int32_t. Without a shape it has one dimension.
  template <class T>
  void put(std::string name, const std::vector<T>& elements, Shape shape = {}) {
    tensors.emplace_back(std::move(name), host_tensor(elements, std::move(shape)));
  }

  /// An error unless it is there with this dtype and shape. A dimension of -1 may have any size.
  const Tensor& tensor(std::string_view name, DType dtype, const Shape& shape) const;

  template <class T>
  std::vector<T> get(std::string_view name, const Shape& shape = {-1}) const {
    return tensor(name, dtype_of<T>(), shape).template read<T>();
  }

  /// Another state within this one.
  void put_part(const std::string& name, const State& part);
  State part(const std::string& name) const;
};

}  // namespace treadle::ml
