#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/core/op.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {

/// For a backend whose kernels know only the dtypes of models, and would read any other as f32 or i32.
inline bool has_numerics_dtype(const Node& node) {
  const auto is_foreign = [](const Tensor& x) { return is_numerics_only(x.dtype()); };
  return std::ranges::any_of(node.inputs, is_foreign) || std::ranges::any_of(node.outputs, is_foreign);
}

/// A backend's kernel factories, by the name of their op.
template <class Factory>
class KernelTable {
 public:
  void add(std::string_view op, Factory factory) {
    const std::scoped_lock lock(mutex_);
    std::vector<Factory>& factories = factories_[std::string(op)];
    factories.insert(factories.begin(), factory);
  }

  /// From the newest to the oldest.
  std::vector<Factory> find(std::string_view op) const {
    const std::scoped_lock lock(mutex_);
    const auto entry = factories_.find(op);
    return entry == factories_.end() ? std::vector<Factory>() : entry->second;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::vector<Factory>, std::less<>> factories_;
};

}  // namespace treadle
