// The twin of src/treadle/backends/cuda/hopper_ptx.cuh, which says what each function does. Loads happen as early as
// they may, and products and stores as late, so that a missing wait shows.
#pragma once

#include <span>

#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "treadle/backends/cuda/ptx.cuh"
#include "treadle/backends/cuda/tensor_map.h"

namespace treadle::cuda::ptx {
namespace twin {

struct Product {
  std::span<float> sums;
  bool is_half = false, adds = false, transpose_a = false, transpose_b = false;
  const uint32_t* a_registers = nullptr;
  uint64_t a = 0, b = 0;
};
void start(const Product& product);
void finish_products(int pending_groups);

uint64_t describe(const void* start, Swizzle swizzle, uint32_t panel_bytes, uint32_t eight_rows_bytes, bool transposed);
void load(void* tile, const TensorMap& map, std::span<const int> at, uint64_t* barrier, unsigned blocks);
void store(const void* tile, const TensorMap& map, std::span<const int> at, bool adds);
void finish_stores(int pending_groups);

}  // namespace twin

template <class T = char>
T* tile_shared() {
  return dynamic_shared<T>();
}
inline bool elect_lane() {
  __syncwarp();
  return emulator::lane() == 0;
}
template <int Count>
void shrink_registers() {}
template <int Count>
void grow_registers() {}

void store_matrices(void* row, const uint32_t (&from)[4]);
inline void store_matrices_transposed(void* row, const uint32_t (&from)[4]) {
  store_matrices(row, {transpose_matrix(from[0]), transpose_matrix(from[1]), transpose_matrix(from[2]),
                       transpose_matrix(from[3])});
}

template <class T, bool TransposeA = false, bool TransposeB = false, int Count>
void wgmma(float (&sums)[Count], uint64_t a, uint64_t b, bool adds = true) {
  twin::start({sums, std::is_same_v<T, half>, adds, TransposeA, TransposeB, nullptr, a, b});
}
template <class T, bool TransposeB = false, int Count>
void wgmma(float (&sums)[Count], const uint32_t (&a)[4], uint64_t b, bool adds = true) {
  twin::start({sums, std::is_same_v<T, half>, adds, false, TransposeB, a, 0, b});
}
template <bool Transposed = false>
uint64_t describe_tile(const void* start, Swizzle swizzle = Swizzle::bytes128, uint32_t panel_bytes = 16,
                       uint32_t eight_rows_bytes = 0) {
  return twin::describe(start, swizzle, panel_bytes, eight_rows_bytes, Transposed);
}
inline void fence_products() {}
void commit_products();
template <int Pending>
void wait_products() {
  twin::finish_products(Pending);
}
template <class T, int Count>
void pin(T (&)[Count]) {}

inline void bulk_copy_kept(void* to, const void* from, uint32_t bytes, uint64_t* barrier) {
  bulk_copy(to, from, bytes, barrier);
}

template <int Rank>
void load_box(void* tile, const TensorMap& map, const int (&at)[Rank], uint64_t* barrier,
              uint16_t blocks = 1 << emulator::cluster_rank()) {
  twin::load(tile, map, at, barrier, blocks);
}
template <int Rank>
void store_box(const void* tile, const TensorMap& map, const int (&at)[Rank]) {
  twin::store(tile, map, at, false);
}
template <int Rank>
void add_box(const void* tile, const TensorMap& map, const int (&at)[Rank]) {
  twin::store(tile, map, at, true);
}
void commit_stores();
template <int Pending>
void wait_stores() {
  twin::finish_stores(Pending);
}
template <int Pending>
void wait_stores_read() {
  twin::finish_stores(Pending);
}
inline void prefetch_map(const TensorMap&) {}

using emulator::cluster_rank;
inline void cluster_sync() { emulator::cluster_barrier(); }
template <class T>
T* in_block(T* shared, int rank) {
  return reinterpret_cast<T*>(emulator::dynamic_shared(rank) +
                              (reinterpret_cast<const char*>(shared) - emulator::dynamic_shared()));
}
inline void barrier_arrive_in(uint64_t* barrier, int rank) { barrier_arrive(in_block(barrier, rank)); }

}  // namespace treadle::cuda::ptx
