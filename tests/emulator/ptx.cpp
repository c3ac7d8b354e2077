#include "treadle/backends/cuda/ptx.cuh"

#include <array>

#include "cuda_bf16.h"
#include "cuda_fp16.h"

namespace treadle::cuda::ptx {
namespace {

using emulator::bits_as;

template <class A, class B, class Sum>
void multiply(Sum (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  constexpr int each = 4 / sizeof(A);
  using Number = std::conditional_t<std::is_same_v<Sum, float>, float, int16_t>;
  struct Operands {
    Number rows[2][2 * each], column[2 * each];
  } own;
  for (int i = 0; i < 2 * each; ++i) {
    for (int row = 0; row < 2; ++row) own.rows[row][i] = +bits_as<std::array<A, each>>(a[i / each * 2 + row])[i % each];
    own.column[i] = +bits_as<std::array<B, each>>(i < each ? b0 : b1)[i % each];
  }
  const int lane = emulator::lane();
  const emulator::Lanes& lanes = emulator::exchange(own);
  for (int result = 0; result < 4; ++result) {
    Sum total = 0;
    for (int part = 0; part < 4; ++part) {
      const Number* row = lanes.of<Operands>(lane / 4 * 4 + part).rows[result / 2];
      const Number* column = lanes.of<Operands>((lane % 4 * 2 + result % 2) * 4 + part).column;
      for (int i = 0; i < 2 * each; ++i) total += row[i] * column[i];
    }
    sums[result] += total;
  }
}

struct MatrixRow {
  alignas(16) uint16_t values[8];
};

struct Barrier {
  int32_t bytes;
  uint32_t pending : 12, arrivals : 12;
  uint8_t parity;

  void settle() {
    if (pending != 0 || bytes != 0) return;
    pending = arrivals;
    parity ^= 1;
  }
};
static_assert(sizeof(Barrier) == sizeof(uint64_t));

Barrier& state_of(uint64_t* barrier) { return *reinterpret_cast<Barrier*>(barrier); }

}  // namespace

void mma_f16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  multiply<half, half>(sums, a, b0, b1);
}
void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  multiply<nv_bfloat16, nv_bfloat16>(sums, a, b0, b1);
}
void mma_s8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  multiply<int8_t, int8_t>(sums, a, b0, b1);
}
void mma_u8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  multiply<uint8_t, int8_t>(sums, a, b0, b1);
}

void load_matrices(uint32_t (&to)[4], const void* row) {
  const int lane = emulator::lane();
  const emulator::Lanes& rows = emulator::exchange(*static_cast<const MatrixRow*>(row));
  for (int matrix = 0; matrix < 4; ++matrix) to[matrix] = rows.of<uint32_t[4]>(matrix * 8 + lane / 4)[lane % 4];
}

void load_matrices_transposed(uint32_t (&to)[4], const void* row) {
  const int lane = emulator::lane();
  const emulator::Lanes& rows = emulator::exchange(*static_cast<const MatrixRow*>(row));
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](int next) { return rows.of<MatrixRow>(matrix * 8 + lane % 4 * 2 + next).values[lane / 4]; };
    to[matrix] = at(0) | uint32_t{at(1)} << 16;
  }
}

uint32_t transpose_matrix(uint32_t pair) {
  const int lane = emulator::lane();
  const emulator::Lanes& pairs = emulator::exchange(pair);
  const auto at = [&](int next) { return pairs.of<uint16_t[2]>((lane % 4 * 2 + next) * 4 + lane / 8)[lane / 4 % 2]; };
  return at(0) | uint32_t{at(1)} << 16;
}

void barrier_init(uint64_t* barrier, int arrivals) {
  state_of(barrier) = {.pending = static_cast<uint32_t>(arrivals), .arrivals = static_cast<uint32_t>(arrivals)};
}

void barrier_expect(uint64_t* barrier, uint32_t bytes) {
  Barrier& state = state_of(barrier);
  if (state.pending == 0) emulator::fault("more arrivals than the barrier expects");
  state.bytes += static_cast<int32_t>(bytes);
  --state.pending;
  state.settle();
}

void barrier_wait(uint64_t* barrier, int parity) { emulator::wait_while(state_of(barrier).parity, parity); }

void bulk_copy(void* to, const void* from, uint32_t bytes, uint64_t* barrier) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | bytes) % 16 != 0) {
    emulator::fault("a misaligned bulk copy");
  }
  std::memcpy(to, from, bytes);
  report_bytes(barrier, bytes);
}

void report_bytes(uint64_t* barrier, uint32_t bytes) {
  state_of(barrier).bytes -= static_cast<int32_t>(bytes);
  state_of(barrier).settle();
}

}  // namespace treadle::cuda::ptx
