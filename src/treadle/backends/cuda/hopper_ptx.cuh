// The instructions of sm_90a, for files named *.hopper.cu: warpgroup products, tensor copies and clusters.
#pragma once

#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/tensor_map.h"
#include "treadle/backends/cuda/wgmma_ptx.cuh"

namespace treadle::cuda::ptx {

/// The block's dynamic shared memory, aligned to 1,024 bytes as swizzled tiles need.
template <class T = char>
__device__ __forceinline__ T* tile_shared() {
  extern __shared__ __align__(1024) char tiles[];
  return reinterpret_cast<T*>(tiles);
}

/// True in one lane of a whole warp. Unlike a test of the lane, it lets the compiler keep addresses uniform.
__device__ __forceinline__ bool elect_lane() {
  uint32_t elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// A whole warpgroup gives registers back, or waits for more. `Count` is a multiple of 8 from 24 to 256, and the kernel
/// has __launch_bounds__(threads, 1).
template <int Count>
__device__ __forceinline__ void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
__device__ __forceinline__ void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// The reverse of load_matrices, and of load_matrices_transposed.
__device__ __forceinline__ void store_matrices(void* row, const uint32_t (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)), "r"(from[0]),
               "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}
__device__ __forceinline__ void store_matrices_transposed(void* row, const uint32_t (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(shared_address(row)),
               "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}

// wgmma<T, TransposeA, TransposeB>(sums, a, b, adds) starts sums[64, N] += a[64, 16] * b[N, 16]^T in a warpgroup, or =
// without `adds`. T is half or nv_bfloat16, and N is 8 or a multiple of 16 up to 256. Warp w has rows 16 w on, and
// sums[4 j] to sums[4 j + 3] are mma_f16's sums for columns 8 j on. `b` is a descriptor. `a` is one too, or a warp's
// 16 rows as mma_f16 takes them, in wgmma<T, TransposeB>.

/// Describes an operand in shared memory. Adding bytes / 16 to the result moves its start. With rows of W bytes, value
/// (i, k) is, before swizzling, at
///   plain:       i % 8 * W + i / 8 * eight_rows_bytes + 2 k
///   transposed:  k % 8 * W + k / 8 * eight_rows_bytes + 2 i % W + 2 i / W * panel_bytes
/// so the next 16 of k are 32 bytes on in a plain tile, and 16 rows on in a transposed one. Without swizzling W is 16,
/// and a plain tile's k from 8 on are `panel_bytes` on. `eight_rows_bytes` is 8 W unless it is given.
template <bool Transposed = false>
__device__ __forceinline__ uint64_t describe_tile(const void* start, Swizzle swizzle = Swizzle::bytes128,
                                                  uint32_t panel_bytes = 16, uint32_t eight_rows_bytes = 0) {
  const auto width = static_cast<uint32_t>(swizzle);
  const uint64_t mode = width == 128 ? 1 : width == 64 ? 2 : width == 32 ? 3 : 0;
  const uint32_t rows = eight_rows_bytes != 0 ? eight_rows_bytes : 8 * width;
  const bool swapped = Transposed && swizzle == Swizzle::none;
  const uint32_t leading = swapped ? rows : panel_bytes;
  const uint64_t stride = swapped ? panel_bytes : rows;
  return ((shared_address(start) & 0x3ffff) >> 4 | leading >> 4 << 16) | stride >> 4 << 32 | mode << 62;
}
/// Comes before a wgmma whose sums or register operand other instructions have touched.
__device__ __forceinline__ void fence_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
/// Closes a group of wgmma.
__device__ __forceinline__ void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
/// Waits until at most `Pending` groups are unfinished. Until then their registers and tiles must be left alone.
template <int Pending>
__device__ __forceinline__ void wait_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
/// Keeps the compiler from moving a use of these registers across the fence or wait beside it.
template <int Count>
__device__ __forceinline__ void pin(float (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(values[i])::"memory");
}
template <int Count>
__device__ __forceinline__ void pin(uint32_t (&values)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

/// As bulk_copy, for what other blocks will read too.
__device__ __forceinline__ void bulk_copy_kept(void* to, const void* from, uint32_t bytes, uint64_t* barrier) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   shared_address(to)),
               "l"(from), "r"(bytes), "r"(shared_address(barrier))
               : "memory");
}

// The text of a tensor copy for each rank. %0 is the tile, %1 the map, %2 to %6 the coordinates, and %7 on the rest.
#define TREADLE_COPY_OF_RANK(rank, coordinates, before, between, after, ...)                                        \
  if constexpr (Rank == (rank))                                                                                     \
  asm volatile(before #rank "d" between "[%1, {" coordinates "}]" after ";" ::"r"(shared_address(tile)), "l"(&map), \
               "r"(at[0]), "r"(at[1]), "r"(at[2 % Rank]), "r"(at[3 % Rank]), "r"(at[4 % Rank]), __VA_ARGS__         \
               : "memory")
#define TREADLE_TENSOR_COPY(...)                       \
  static_assert(Rank >= 2 && Rank <= 5);               \
  TREADLE_COPY_OF_RANK(2, "%2,%3", __VA_ARGS__);       \
  TREADLE_COPY_OF_RANK(3, "%2,%3,%4", __VA_ARGS__);    \
  TREADLE_COPY_OF_RANK(4, "%2,%3,%4,%5", __VA_ARGS__); \
  TREADLE_COPY_OF_RANK(5, "%2,%3,%4,%5,%6", __VA_ARGS__)

/// Copies the map's box that starts `at`, the fastest axis first, with zeros outside the tensor. It reports the whole
/// box's bytes to `barrier`. `tile` is aligned to 128 bytes, and the box's first byte in the tensor to 16.
template <int Rank>
__device__ __forceinline__ void load_box(void* tile, const TensorMap& map, const int (&at)[Rank], uint64_t* barrier) {
  TREADLE_TENSOR_COPY("cp.async.bulk.tensor.", ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], ", ", [%7]",
                      "r"(shared_address(barrier)));
}
/// The same into each block of the cluster whose bit is set, at the same place and with its own barrier.
template <int Rank>
__device__ __forceinline__ void load_box(void* tile, const TensorMap& map, const int (&at)[Rank], uint64_t* barrier,
                                         uint16_t blocks) {
  TREADLE_TENSOR_COPY("cp.async.bulk.tensor.",
                      ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], ", ", [%7], %8",
                      "r"(shared_address(barrier)), "h"(blocks));
}
/// Starts to write a box, but not outside the tensor. `at` is not negative. Whoever wrote the tile has called
/// fence_bulk_copies and then met a barrier.
template <int Rank>
__device__ __forceinline__ void store_box(const void* tile, const TensorMap& map, const int (&at)[Rank]) {
  TREADLE_TENSOR_COPY("cp.async.bulk.tensor.", ".global.shared::cta.bulk_group ", ", [%0]", "n"(0));
}
/// The same, but adds to an f32 tensor.
template <int Rank>
__device__ __forceinline__ void add_box(const void* tile, const TensorMap& map, const int (&at)[Rank]) {
  TREADLE_TENSOR_COPY("cp.reduce.async.bulk.tensor.", ".global.shared::cta.add.bulk_group ", ", [%0]", "n"(0));
}
#undef TREADLE_TENSOR_COPY
#undef TREADLE_COPY_OF_RANK

/// Closes a group of this thread's stores.
__device__ __forceinline__ void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
/// Waits until all but `Pending` groups have read their tiles. A block does so before it reuses a tile, or ends.
template <int Pending>
__device__ __forceinline__ void wait_stores_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}
/// Waits until all but `Pending` groups are written.
template <int Pending>
__device__ __forceinline__ void wait_stores() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(Pending) : "memory");
}
__device__ __forceinline__ void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// This block's place in its cluster.
__device__ __forceinline__ int cluster_rank() {
  int rank = 0;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}
/// __syncthreads for a cluster. It follows barrier_init, and keeps a block alive while others may still reach into it.
__device__ __forceinline__ void cluster_sync() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}
/// The same place in another block's shared memory, for plain loads and stores.
template <class T>
__device__ __forceinline__ T* in_block(T* shared, int rank) {
  T* other = nullptr;
  asm("mapa.u64 %0, %1, %2;" : "=l"(other) : "l"(shared), "r"(rank));
  return other;
}
/// barrier_arrive at the same barrier of a block of the cluster.
__device__ __forceinline__ void barrier_arrive_in(uint64_t* barrier, int rank) {
  asm volatile(
      "{.reg .b32 other; mapa.shared::cluster.u32 other, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [other];}" ::
          "r"(shared_address(barrier)),
      "r"(rank)
      : "memory");
}

}  // namespace treadle::cuda::ptx
