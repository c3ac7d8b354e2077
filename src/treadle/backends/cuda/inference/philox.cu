#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

struct Philox {
  __device__ void operator()(int64_t block) const {
    uint32_t key[2] = {keys[2 * block], keys[2 * block + 1]};
    uint32_t x[4] = {counters[4 * block], counters[4 * block + 1], counters[4 * block + 2], counters[4 * block + 3]};
    for (int round = 0; round < 10; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
      const uint64_t first = uint64_t{0xD2511F53} * x[0];
      const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
      x[0] = static_cast<uint32_t>(second >> 32) ^ x[1] ^ key[0];
      x[1] = static_cast<uint32_t>(second);
      x[2] = static_cast<uint32_t>(first >> 32) ^ x[3] ^ key[1];
      x[3] = static_cast<uint32_t>(first);
    }
    for (int i = 0; i < 4; ++i) {
      words[4 * block + i] = x[i];
      uniform[4 * block + i] = static_cast<float>(x[i] >> 8) * 0x1p-24f;
    }
  }

  const uint32_t* keys;
  const uint32_t* counters;
  uint32_t* words;
  float* uniform;
};

}  // namespace

bool philox_kernel(const Node& node, Kernel& kernel) {
  kernel.add_launch([in = node.inputs, out = node.outputs](const Stream& stream) {
    launch_values(stream, in[0].size(0),
                  Philox{data<uint32_t>(in[0]), data<uint32_t>(in[1]), data<uint32_t>(out[0]), data<float>(out[1])});
  });
  return true;
}

}  // namespace treadle::cuda
