// The twin of src/treadle/backends/cuda/bits_ptx.cuh.
#pragma once

#include <cstdint>

namespace treadle::cuda::ptx {

inline uint32_t mask_and_flip(uint32_t word, uint32_t mask, uint32_t flips) { return (word & mask) ^ flips; }
inline uint32_t select_bits(uint32_t mask, uint32_t ones, uint32_t zeros) { return (mask & ones) | (~mask & zeros); }

}  // namespace treadle::cuda::ptx
