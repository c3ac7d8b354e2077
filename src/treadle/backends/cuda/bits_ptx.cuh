// Logic of three words in one instruction. Where two are constants, the compiler would take two.
#pragma once

#include <cstdint>

namespace treadle::cuda::ptx {

/// (word & mask) ^ flips
__device__ __forceinline__ uint32_t mask_and_flip(uint32_t word, uint32_t mask, uint32_t flips) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(word) : "r"(mask), "r"(flips));
  return word;
}

/// (mask & ones) | (~mask & zeros)
__device__ __forceinline__ uint32_t select_bits(uint32_t mask, uint32_t ones, uint32_t zeros) {
  uint32_t word = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xCA;" : "=r"(word) : "r"(mask), "r"(ones), "r"(zeros));
  return word;
}

}  // namespace treadle::cuda::ptx
