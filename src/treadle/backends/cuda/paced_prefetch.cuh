#pragma once

#include <cstddef>

#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/warp.cuh"

namespace treadle::cuda {

/// A warp brings so many pieces into L2, each once the one before has arrived. A piece of about 2 KiB from each of
/// eight warps on each multiprocessor keeps memory busy. More only forms a queue, in which every other load of the card
/// then waits for microseconds, even if L2 has its data.
__device__ __forceinline__ void prefetch_paced(const void* start, int pieces, int piece_bytes, int stride) {
  const auto* piece = static_cast<const std::byte*>(start);
#pragma unroll 1
  for (int i = 0; i < pieces; ++i, piece += stride) {
    if (threadIdx.x % warp_size == 0) ptx::bulk_prefetch(piece, piece_bytes);
    if (i + 1 == pieces) return;
    // An address that depends on the piece's end makes the warp wait for it.
    ptx::prefetch(piece + (ptx::load_streaming(piece + piece_bytes - 16).x & 16));
  }
}

}  // namespace treadle::cuda
