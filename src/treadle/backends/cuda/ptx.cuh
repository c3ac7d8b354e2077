// The instructions that CUDA C++ has no words for. Only the files named *ptx.cuh have inline PTX: tests/emulator
// has twins that do the same on a CPU.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TREADLE_HOPPER_PTX(...) asm volatile(__VA_ARGS__)
#define TREADLE_HOPPER_HINT(...) asm volatile(__VA_ARGS__)
#else
#define TREADLE_HOPPER_PTX(...) __trap()
#define TREADLE_HOPPER_HINT(...)
#endif

namespace treadle::cuda::ptx {

/// The block's dynamic shared memory, aligned to 128 bytes.
template <class T = char>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(128) char memory[];
  return reinterpret_cast<T*>(memory);
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Tensor cores: sums[16, 8] += a[16, K] * b[K, 8]. With row = lane / 4, and a word holding n = K / 8 values that start
/// at k = lane % 4 * n:
///   a = {(row, k), (row + 8, k), (row, k + K / 2), (row + 8, k + K / 2)}
///   b0 = (k, column = lane / 4), b1 = (k + K / 2, column = lane / 4)
///   sums = {(row, c), (row, c + 1), (row + 8, c), (row + 8, c + 1)} with c = lane % 4 * 2
#define TREADLE_MMA(shape_and_types, kind)                                                         \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// K = 16.
__device__ __forceinline__ void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  TREADLE_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}
__device__ __forceinline__ void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  TREADLE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}
/// K = 32. The name gives a's type; b is signed.
__device__ __forceinline__ void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  TREADLE_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}
__device__ __forceinline__ void mma_u8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  TREADLE_MMA("m16n8k32.row.col.s32.u8.s8.s32", "+r");
}
#undef TREADLE_MMA
/// K = 16: the first half of mma_s8's operands.
__device__ __forceinline__ void mma_s8_short(int (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b0) {
  asm("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a0), "r"(a1), "r"(b0));
}

/// Four 8 x 8 matrices of 16-bit values. Lane 8 * m + r points at the 16 bytes of row r of matrix m, in shared memory;
/// to[m] becomes that matrix's (lane / 4, lane % 4 * 2) and the next column.
__device__ __forceinline__ void load_matrices(uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}
/// The same, but to[m] becomes (lane % 4 * 2, lane / 4) and the next row.
__device__ __forceinline__ void load_matrices_transposed(uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}
/// Transposes an 8 x 8 matrix of 16-bit values that a warp holds as load_matrices leaves it.
__device__ __forceinline__ uint32_t transpose_matrix(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

/// Starts to copy 16 aligned bytes from global to shared memory, or to write zeros without reading if not `valid`.
__device__ __forceinline__ void copy_async(void* to, const void* from, bool valid = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(valid ? 16 : 0)
               : "memory");
}
/// Closes a group of this thread's copies.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
/// Waits until at most `Pending` of this thread's groups are unfinished. Other threads then still need a barrier.
template <int Pending>
__device__ __forceinline__ void wait_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// A barrier in shared memory, whose phase ends after `arrivals` arrivals and every expected byte. Hopper only, as is
/// everything down to bulk_copy. Follow it with fence_bulk_copies and a barrier.
__device__ __forceinline__ void barrier_init(uint64_t* barrier, int arrivals = 1) {
  TREADLE_HOPPER_PTX("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)),
                     "r"(arrivals) : "memory");
}
/// Orders this thread's writes to shared memory before later bulk copies.
__device__ __forceinline__ void fence_bulk_copies() {
  TREADLE_HOPPER_PTX("fence.proxy.async.shared::cta;" :: : "memory");
}
__device__ __forceinline__ void barrier_arrive(uint64_t* barrier) {
  TREADLE_HOPPER_PTX("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}
/// Arrives, and makes the phase wait for `bytes` more.
__device__ __forceinline__ void barrier_expect(uint64_t* barrier, uint32_t bytes) {
  TREADLE_HOPPER_PTX("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
                     "r"(bytes) : "memory");
}
/// Waits for the end of the phase with this parity: 0 for the first.
__device__ __forceinline__ void barrier_wait(uint64_t* barrier, int parity) {
  for (uint32_t done = 0; done == 0;) {
    TREADLE_HOPPER_PTX(
        "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(
            done) : "r"(shared_address(barrier)),
        "r"(parity) : "memory");
  }
}
/// Copies from global to shared memory and reports the bytes to `barrier`. Addresses and size are multiples of 16.
/// The data is the first to leave L2, as suits what a step reads once.
__device__ __forceinline__ void bulk_copy(void* to, const void* from, uint32_t bytes, uint64_t* barrier) {
  TREADLE_HOPPER_PTX(
      "{.reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], "
      "policy;}" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(barrier)) : "memory");
}

/// Asks L2 for the line that holds `address`.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
/// Asks L2 for a range; address and size are multiples of 16. Does nothing before Hopper.
__device__ __forceinline__ void bulk_prefetch(const void* address, uint32_t bytes) {
  TREADLE_HOPPER_HINT("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}
/// 16 aligned bytes that no running kernel writes, without a place in L1.
__device__ __forceinline__ uint4 load_streaming(const void* address) {
  uint4 value;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
               : "l"(address));
  return value;
}

/// Programmatic dependent launch; both do nothing before Hopper, or in a launch without it. The next kernel may start
/// once every block has called the first, and sees this one's writes after the second.
__device__ __forceinline__ void let_next_kernel_start() { TREADLE_HOPPER_HINT("griddepcontrol.launch_dependents;"); }
__device__ __forceinline__ void wait_for_previous_kernel() {
  TREADLE_HOPPER_HINT("griddepcontrol.wait;" :: : "memory");
}

/// Barriers 1 to 15, among whole warps of `threads` threads in all. Barrier 0 is __syncthreads.
__device__ __forceinline__ void named_barrier_sync(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
__device__ __forceinline__ void named_barrier_arrive(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// Counts from 0 to `blocks` - 1 and round again, and returns the count before. A block that calls it between two
/// barriers sees what the blocks before it wrote, at less cost than with two __threadfence.
__device__ __forceinline__ int count_arrival(unsigned* counter, int blocks) {
  int before = 0;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(before)
               : "l"(counter), "r"(blocks - 1)
               : "memory");
  return before;
}

/// 2^x in one instruction, within two units in the last place.
__device__ __forceinline__ float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace treadle::cuda::ptx

#undef TREADLE_HOPPER_PTX
#undef TREADLE_HOPPER_HINT
