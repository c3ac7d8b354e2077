// The twin of src/treadle/backends/cuda/ptx.cuh, which says what each function does.
#pragma once

#include "cuda_runtime.h"

namespace treadle::cuda::ptx {

template <class T = char>
T* dynamic_shared() {
  return reinterpret_cast<T*>(emulator::dynamic_shared());
}

void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_u8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
inline void mma_s8_short(int (&sums)[4], uint32_t a0, uint32_t a1, uint32_t b0) { mma_s8(sums, {a0, a1, 0, 0}, b0, 0); }

void load_matrices(uint32_t (&to)[4], const void* row);
void load_matrices_transposed(uint32_t (&to)[4], const void* row);
uint32_t transpose_matrix(uint32_t pair);

inline void copy_async(void* to, const void* from, bool valid = true) {
  emulator::start_copy(to, valid ? from : nullptr);
}
using emulator::commit_copies;
template <int Pending>
void wait_copies() {
  emulator::finish_copies(Pending);
}

void barrier_init(uint64_t* barrier, int arrivals = 1);
inline void fence_bulk_copies() {}
void barrier_expect(uint64_t* barrier, uint32_t bytes);
inline void barrier_arrive(uint64_t* barrier) { barrier_expect(barrier, 0); }
void barrier_wait(uint64_t* barrier, int parity);
void bulk_copy(void* to, const void* from, uint32_t bytes, uint64_t* barrier);
/// What a copy does when it ends. Only the twin has it.
void report_bytes(uint64_t* barrier, uint32_t bytes);

inline void prefetch(const void*) {}
inline void bulk_prefetch(const void* address, uint32_t bytes) {
  if ((reinterpret_cast<uintptr_t>(address) | bytes) % 16 != 0) emulator::fault("a misaligned bulk prefetch");
}
inline uint4 load_streaming(const void* address) { return *static_cast<const uint4*>(address); }

inline void let_next_kernel_start() {}
inline void wait_for_previous_kernel() {}

inline void named_barrier_sync(int barrier, int threads) { emulator::block_barrier(barrier, threads, true); }
inline void named_barrier_arrive(int barrier, int threads) { emulator::block_barrier(barrier, threads, false); }

inline int count_arrival(unsigned* counter, int blocks) { return static_cast<int>(atomicInc(counter, blocks - 1)); }

inline float exp2(float x) { return exp2f(x); }

}  // namespace treadle::cuda::ptx
