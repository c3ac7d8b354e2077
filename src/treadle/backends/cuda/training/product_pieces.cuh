// How a warp of warpgroup_product.cuh reaches memory once its sums are done: through the copy engine, in pieces of 16
// lines of 128 bytes. Loads and stores in the sums' own layout would each touch eight lines, and take the path that
// feeds the tensor cores.
#pragma once

#include "treadle/backends/cuda/hopper_ptx.cuh"
#include "treadle/backends/cuda/training/product_epilogue.cuh"

namespace treadle::cuda::warpgroup_product {

inline constexpr int line_values = 64;  // of bf16, in a swizzled line of shared memory
inline constexpr int line_bytes = line_values * sizeof(Bf16);
inline constexpr int piece_bytes = 16 * line_bytes;

struct ResultMaps {
  TensorMap out;  // [parts, rows, columns]
  TensorMap rounded;
  TensorMap before;
  bool adds_to_out;  // in place of reading an addend that is `out`
};

/// The `Memory` of `finish_sums`, for 16 x 64 sums at `corner`. It uses its `Count` buffers in turn. The copy engine
/// leaves out what lies outside a matrix.
template <int Count>
class Pieces {
 public:
  __device__ Pieces(const ResultMaps& maps, char* buffers, uint64_t* arrived)
      : maps_(maps), buffers_(buffers), arrived_(arrived) {}

  /// Starts again at the first buffer, once all are free.
  __device__ __forceinline__ void rewind() {
    ptx::wait_stores_read<0>();
    next_ = 0;
  }

  /// Fetches a piece of `before` into a buffer that no store uses but perhaps the one before the last.
  __device__ __forceinline__ void request_before(int buffer, const Corner& at) const {
    ptx::wait_stores_read<1>();
    if (!ptx::elect_lane()) return;
    ptx::barrier_expect(arrived_ + buffer, piece_bytes);
    ptx::load_box(buffers_ + buffer * piece_bytes, maps_.before, {at.left, at.top}, arrived_ + buffer);
  }

  /// From the buffer that the next write takes.
  __device__ __forceinline__ void read_before(uint32_t (&pairs)[16]) {
    ptx::barrier_wait(arrived_ + next_, phases_ >> next_ & 1);
    phases_ ^= 1 << next_;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t four[4];
      ptx::load_matrices(four, buffers_ + next_ * piece_bytes + place_of_row(i));
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs[4 * i + j] = four[j];
    }
  }

  __device__ __forceinline__ void write_rounded(bool is_before, const uint32_t (&pairs)[16]) {
    char* piece = take_buffer();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      ptx::store_matrices(piece + place_of_row(i),
                          {pairs[4 * i], pairs[4 * i + 1], pairs[4 * i + 2], pairs[4 * i + 3]});
    send([&] { ptx::store_box(piece, is_before ? maps_.before : maps_.rounded, {corner.left, corner.top}); });
  }

  __device__ __forceinline__ void write_floats(const float* sums) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      char* piece = take_buffer();
#pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        const uint32_t place = swizzled(lane() / 4 * line_bytes + pair / 2 * 32 + lane() % 4 * 8);
        *reinterpret_cast<float2*>(piece + place + pair % 2 * 8 * line_bytes) =
            make_float2(sums[half * 16 + pair * 2], sums[half * 16 + pair * 2 + 1]);
      }
      const int at[3] = {corner.left + half * line_values / 2, corner.top, corner.part};
      send([&] { maps_.adds_to_out ? ptx::add_box(piece, maps_.out, at) : ptx::store_box(piece, maps_.out, at); });
    }
  }

  Corner corner;

 private:
  static __device__ uint32_t lane() { return threadIdx.x % warp_size; }

  /// What this lane points at, of the four matrices that begin at column 16 `quarter`.
  static __device__ uint32_t place_of_row(int quarter) {
    return swizzled(lane() % 16 * line_bytes + quarter * 32 + lane() / 16 * 16);
  }

  __device__ __forceinline__ char* take_buffer() {
    char* piece = buffers_ + next_ * piece_bytes;
    next_ = (next_ + 1) & (Count - 1);
    ptx::wait_stores_read<Count - 1>();
    __syncwarp();
    return piece;
  }

  template <class Store>
  static __device__ __forceinline__ void send(const Store& store) {
    ptx::fence_bulk_copies();
    __syncwarp();
    if (!ptx::elect_lane()) return;
    store();
    ptx::commit_stores();
  }

  const ResultMaps& maps_;
  char* buffers_;
  uint64_t* arrived_;
  int next_ = 0;
  int phases_ = 0;  // a bit for each buffer
};

}  // namespace treadle::cuda::warpgroup_product
