// The decode kernel's instances for one format and width each. Their code is short and straight, which a step of few
// sequences feels.
#include "treadle/backends/cuda/attention/decode_attention.cuh"

namespace treadle::cuda {
namespace {

template <DType dtype>
DecodeKernel kernel_for(int width) {
  return width == 64 ? decode_attention<64, 64, dtype, true> : decode_attention<128, 128, dtype, true>;
}

}  // namespace

DecodeKernel whole_decode_kernel(const Pool& keys) {
  if (keys.dtype == DType::f16) return kernel_for<DType::f16>(keys.width);
  return keys.dtype == DType::fp8 ? kernel_for<DType::fp8>(keys.width) : kernel_for<DType::q8_0>(keys.width);
}

}  // namespace treadle::cuda
