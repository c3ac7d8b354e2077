// The decode kernel's instances for a cache in q8_0 or fp8.
#include "treadle/backends/cuda/attention/decode_attention.cuh"

namespace treadle::cuda {

DecodeKernel byte_decode_kernel(const Pool& keys) {
  if (keys.dtype == DType::fp8) {
    return keys.width == 64 ? decode_attention<64, 64, DType::fp8> : decode_attention<128, 128, DType::fp8>;
  }
  return keys.width == 64 ? decode_attention<64, 64, DType::q8_0> : decode_attention<128, 128, DType::q8_0>;
}

}  // namespace treadle::cuda
