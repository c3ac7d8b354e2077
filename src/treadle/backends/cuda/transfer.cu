#include "treadle/backends/cuda/launch.cuh"
#include "treadle/backends/cuda/transfer.h"

namespace treadle::cuda {
namespace {

constexpr int threads = 512;

template <class Word>
__device__ bool copy_as(const Transfer& transfer) {
  const auto bits = reinterpret_cast<uintptr_t>(transfer.to) | reinterpret_cast<uintptr_t>(transfer.from);
  if ((bits | transfer.size) % sizeof(Word) != 0) return false;
  for (size_t i = threadIdx.x; i < transfer.size / sizeof(Word); i += threads) {
    reinterpret_cast<Word*>(transfer.to)[i] = reinterpret_cast<const Word*>(transfer.from)[i];
  }
  return true;
}

__global__ void run_transfers(Transfers transfers) {
  const Transfer transfer = transfers.items[blockIdx.x];
  if (!copy_as<uint4>(transfer) && !copy_as<uint32_t>(transfer)) copy_as<uint8_t>(transfer);
}

}  // namespace

void launch_transfers(const Transfers& transfers, const Stream& stream) {
  launch(run_transfers, {.grid = static_cast<unsigned>(transfers.count), .block = threads}, stream, transfers);
}

}  // namespace treadle::cuda
