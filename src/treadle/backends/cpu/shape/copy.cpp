#include <cstring>
#include <limits>

#include "treadle/backends/cpu/strided.h"
#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle::cpu {
namespace {

template <size_t size>
void copy_run(const Run& run) {
  using Value = std::array<std::byte, size>;  // needs no alignment, which a file's tensor may lack
  const Line<Value> y = run.operand<Value>(0);
  const Line<Value> x = run.operand<Value>(1);
  if (y.step == 1 && x.step == 1) {
    std::memcpy(y.data, x.data, run.count * size);
  } else {
    for (int64_t i = 0; i < run.count; ++i) y[i] = x[i];
  }
}

void add_copy(Kernel& kernel, const Tensor& y, const Tensor& x) {
  if (is_quantized(x.dtype())) {
    add_lines(kernel, x, 1,
              [y, x](int64_t i) { std::memcpy(line_start(y, i), line_start(x, i), byte_size(x.dtype(), x.size(-1))); });
    return;
  }
  const int64_t size = block_bytes(x.dtype());
  add_elementwise(kernel, {y, x}, 1, size == 4 ? copy_run<4> : size == 2 ? copy_run<2> : copy_run<1>);
}

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

template <class T>
void store(T value, std::byte* bytes) {
  std::memcpy(bytes, &value, sizeof value);
}

template <class Integer>
Integer to_integer(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (!(value > Limits::min() - 1.0 && value < Limits::max() + 1.0)) {
    fail(ErrorKind::numeric, "copy: {} does not fit in {}.", value, name(dtype_of<Integer>()));
  }
  return static_cast<Integer>(value);
}

// A double holds every value of every plain dtype.
double load_value(DType dtype, const std::byte* bytes) {
  switch (dtype) {
    case DType::f32: return load<float>(bytes);
    case DType::f16: return quant::from_f16(load<uint16_t>(bytes));
    case DType::bf16: return quant::from_bf16(load<uint16_t>(bytes));
    case DType::i32: return load<int32_t>(bytes);
    default: return load<uint8_t>(bytes);
  }
}

void store_value(DType dtype, double value, std::byte* bytes) {
  switch (dtype) {
    case DType::f32: return store(static_cast<float>(value), bytes);
    case DType::f16: return store(quant::to_f16(static_cast<float>(value)), bytes);
    case DType::bf16: return store(quant::to_bf16(static_cast<float>(value)), bytes);
    case DType::i32: return store(to_integer<int32_t>(value), bytes);
    case DType::u8: return store(to_integer<uint8_t>(value), bytes);
    default: return store<uint8_t>(value != 0 ? 1 : 0, bytes);
  }
}

void add_conversion(Kernel& kernel, const Tensor& y, const Tensor& x) {
  add_elementwise(kernel, {y, x}, 8, [to = y.dtype(), from = x.dtype()](const Run& run) {
    const int64_t y_step = run.steps[0] * block_bytes(to);
    const int64_t x_step = run.steps[1] * block_bytes(from);
    for (int64_t i = 0; i < run.count; ++i)
      store_value(to, load_value(from, run.starts[1] + i * x_step), run.starts[0] + i * y_step);
  });
}

/// Whether the codec takes a tensor's lines as they lie.
bool suits_codec(const Tensor& x) {
  return x.rank() > 0 && x.strides().back() == 1 && (is_float(x.dtype()) || is_quantized(x.dtype()));
}

std::span<float> floats(const Tensor& x, int64_t index) {
  return {line<float>(x, index).data, static_cast<size_t>(x.size(-1))};
}

}  // namespace

bool copy_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (y.count() == 0) return true;
  const bool by_codec = suits_codec(x) && suits_codec(y);
  if (x.dtype() == y.dtype()) {
    add_copy(kernel, y, x);
  } else if (by_codec && y.dtype() == DType::f32) {
    add_lines(kernel, x, 4, [y, x](int64_t i) { quant::decode(x.dtype(), line_start(x, i), floats(y, i)); });
  } else if (by_codec && x.dtype() == DType::f32) {
    add_lines(kernel, x, 8, [y, x](int64_t i) { quant::encode(y.dtype(), floats(x, i), line_start(y, i)); });
  } else if (is_quantized(x.dtype()) || is_quantized(y.dtype())) {
    return false;
  } else {
    add_conversion(kernel, y, x);
  }
  return true;
}

bool concatenate_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const int dimension = node.get<int>();
  int64_t begin = 0;
  for (const Tensor& part : node.inputs) {
    add_copy(kernel, node.outputs[0].slice(dimension, begin, begin + part.size(dimension)), part);
    begin += part.size(dimension);
  }
  return true;
}

}  // namespace treadle::cpu
