#include "treadle/backends/cpu/inference/philox.h"

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

PhiloxBlock philox_block(PhiloxBlock x, std::array<uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {static_cast<uint32_t>(second >> 32) ^ x[1] ^ key[0], static_cast<uint32_t>(second),
         static_cast<uint32_t>(first >> 32) ^ x[3] ^ key[1], static_cast<uint32_t>(first)};
    key[0] += 0x9E3779B9;
    key[1] += 0xBB67AE85;
  }
  return x;
}

bool philox_kernel(const Node& node, Kernel& kernel) {
  kernel.add_loop(node.inputs[0].size(0), 100, [node](Range blocks) {
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const uint32_t* key = data<uint32_t>(node.inputs[0]) + 2 * block;
      const uint32_t* counter = data<uint32_t>(node.inputs[1]) + 4 * block;
      const PhiloxBlock words = philox_block({counter[0], counter[1], counter[2], counter[3]}, {key[0], key[1]});
      for (int i = 0; i < 4; ++i) {
        data<uint32_t>(node.outputs[0])[4 * block + i] = words[i];
        data<float>(node.outputs[1])[4 * block + i] = static_cast<float>(words[i] >> 8) * 0x1p-24f;
      }
    }
  });
  return true;
}

}  // namespace treadle::cpu
