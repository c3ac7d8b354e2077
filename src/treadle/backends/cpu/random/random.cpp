#include <algorithm>

#include "treadle/backends/cpu/inference/philox.h"
#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

/// Value `index` of those that a block gives.
template <class T>
T value_of(const PhiloxBlock& words, int64_t index) {
  if constexpr (std::is_same_v<T, float>) return static_cast<float>(words[index] >> 8) * 0x1p-24f;
  const int64_t bits = int64_t{words[2 * index] & 0x7FFFFFFF} << 32 | words[2 * index + 1];
  if constexpr (std::is_same_v<T, double>) return static_cast<double>(bits >> 10) * 0x1p-53;
  return static_cast<T>(bits);
}

template <class T>
bool add_draws(const Node& node, Kernel& kernel) {
  const Tensor& y = node.outputs[0];
  if (y.dtype() != dtype_of<T>()) return false;
  constexpr int64_t each = sizeof(PhiloxBlock) / sizeof(T);
  kernel.add_loop((y.count() + each - 1) / each, 100, [input = node.inputs[0], y](Range blocks) {
    const uint32_t* state = data<uint32_t>(input);
    T* values = data<T>(y);
    const int64_t count = y.count();
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const PhiloxBlock words =
          philox_block({static_cast<uint32_t>(block), 0, state[2], state[3]}, {state[0], state[1]});
      for (int64_t i = 0; i < std::min(+each, count - block * each); ++i)
        values[block * each + i] = value_of<T>(words, i);
    }
  });
  return true;
}

}  // namespace

bool random_kernel(const Node& node, Kernel& kernel) {
  return add_draws<float>(node, kernel) || add_draws<double>(node, kernel) || add_draws<int64_t>(node, kernel);
}

}  // namespace treadle::cpu
