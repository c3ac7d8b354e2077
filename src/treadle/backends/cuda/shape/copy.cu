#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

template <class Word>
struct Move {
  __device__ void operator()(int64_t i) const { y[i] = x[i]; }

  Values<const Word> x;
  Values<Word> y;
};

/// Lines of whole blocks, byte by byte.
struct MoveBlocks {
  __device__ void operator()(int64_t i) const {
    y[i] = x[offset_of(lines, i / line_bytes) / block_values * block_bytes + i % line_bytes];
  }

  const uint8_t* x;
  Walk lines;
  int64_t line_bytes;
  int64_t block_values;
  int64_t block_bytes;
  uint8_t* y;
};

template <class Word>
void move_as(const Tensor& x, const Tensor& y, const Stream& stream) {
  launch_values(stream, y.count(), Move<Word>{{x, y.shape()}, {y, y.shape()}});
}

void move(const Tensor& x, const Tensor& y, const Stream& stream) {
  const int64_t bytes = block_bytes(x.dtype());
  if (is_quantized(x.dtype())) {
    return launch_values(stream, y.bytes(),
                         MoveBlocks{data<uint8_t>(x), walk_outer(x), byte_size(x.dtype(), x.size(-1)),
                                    block_values(x.dtype()), bytes, data<uint8_t>(y)});
  }
  (bytes == 4 ? move_as<uint32_t> : bytes == 2 ? move_as<uint16_t> : move_as<uint8_t>)(x, y, stream);
}

/// Between plain dtypes, all of whose values a double holds.
struct Conversion {
  __device__ double load(int64_t at) const {
    switch (from) {
      case DType::f32: return static_cast<const float*>(x)[at];
      case DType::f16: return __half2float(static_cast<const __half*>(x)[at]);
      case DType::bf16: return __bfloat162float(static_cast<const __nv_bfloat16*>(x)[at]);
      case DType::i32: return static_cast<const int32_t*>(x)[at];
      default: return static_cast<const uint8_t*>(x)[at];
    }
  }

  __device__ int32_t whole(double value, double least, double most, int64_t index) const {
    if (value > least - 1 && value < most + 1) return static_cast<int32_t>(value);
    report(fault, index);
    return 0;
  }

  __device__ void operator()(int64_t i) const {
    const double value = load(offset_of(walk, i));
    switch (to) {
      case DType::f32: static_cast<float*>(y)[i] = static_cast<float>(value); break;
      case DType::f16: static_cast<__half*>(y)[i] = __float2half(static_cast<float>(value)); break;
      case DType::bf16: static_cast<__nv_bfloat16*>(y)[i] = __float2bfloat16(static_cast<float>(value)); break;
      case DType::i32: static_cast<int32_t*>(y)[i] = whole(value, INT32_MIN, INT32_MAX, i); break;
      case DType::u8: static_cast<uint8_t*>(y)[i] = static_cast<uint8_t>(whole(value, 0, UINT8_MAX, i)); break;
      default: static_cast<uint8_t*>(y)[i] = value != 0 ? 1 : 0;
    }
  }

  DType from;
  const void* x;
  Walk walk;
  DType to;
  void* y;
  Fault fault;
};

}  // namespace

bool copy_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (x.dtype() == y.dtype()) {
    kernel.add_launch([x, y](const Stream& stream) { move(x, y, stream); });
    return true;
  }
  if (is_quantized(x.dtype()) || is_quantized(y.dtype())) return false;
  const Fault fault =
      kernel.fault("copy: the value at index {0} does not fit in " + std::string(name(y.dtype())) + ".");
  kernel.add_launch([x, y, fault](const Stream& stream) {
    launch_values(stream, y.count(),
                  Conversion{x.dtype(), data<void>(x), walk_values(x, y.shape()), y.dtype(), data<void>(y), fault});
  });
  return true;
}

bool concatenate_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const int dimension = node.get<int>();
  int64_t end = 0;
  for (const Tensor& part : node.inputs) {
    end += part.size(dimension);
    kernel.add_launch([part, place = node.outputs[0].slice(dimension, end - part.size(dimension), end)](
                          const Stream& stream) { move(part, place, stream); });
  }
  return true;
}

}  // namespace treadle::cuda
