#include "treadle/backends/cuda/kernel.h"
#include "treadle/backends/cuda/linalg/product.h"
#include "treadle/backends/cuda/quantization/blocks.h"

namespace treadle::cuda {

/// The op "copy" between f32 and a block format.
bool cast_blocks_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (!is_dense(x)) return false;
  if (is_quantized(x.dtype()) && y.dtype() == DType::f32) {
    unit_shape(x.dtype());  // refuses a format that has no kernels
    kernel.add_launch(
        [=](const Stream& stream) { decode_blocks(x.dtype(), data<std::byte>(x), x.count(), data<float>(y), stream); });
    return true;
  }
  if (x.dtype() != DType::f32 || (y.dtype() != DType::q8_0 && y.dtype() != DType::q4_0)) return false;
  const Fault too_large =
      kernel.fault("The values of block {0} cannot be quantized: a block's scale must be a finite f16.");
  kernel.add_launch([=](const Stream& stream) {
    encode_blocks(y.dtype(), data<float>(x), x.count(), data<std::byte>(y), too_large, stream);
  });
  return true;
}

}  // namespace treadle::cuda
