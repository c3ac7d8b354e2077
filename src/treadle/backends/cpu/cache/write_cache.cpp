#include <algorithm>

#include "treadle/backends/cpu/cache/kv_layout.h"
#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

bool write_cache_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!are_tiled(in[3], in[4]) || !std::all_of(in.begin(), in.begin() + 3, is_dense)) return false;
  const int64_t heads = in[0].size(1);
  kernel.add_loop(in[0].size(0) * heads, 8 * in[0].size(2), [=, &routines = kernel.routines()](Range range) {
    for (int64_t item = range.begin; item < range.end; ++item) {
      const int32_t slot = data<int32_t>(in[2])[item / heads];
      store_head(routines, in[3], item % heads, slot, data<float>(in[0]) + item * in[0].size(2));
      if (in[4].defined()) store_head(routines, in[4], item % heads, slot, data<float>(in[1]) + item * in[1].size(2));
    }
  });
  return true;
}

}  // namespace treadle::cpu
