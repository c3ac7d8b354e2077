#include <algorithm>
#include <bit>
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
  constexpr std::array by_size{copy_run<1>, copy_run<2>, copy_run<4>, copy_run<8>, copy_run<16>};
  add_elementwise(kernel, {y, x}, 1, by_size[std::countr_zero(static_cast<uint64_t>(block_bytes(x.dtype())))]);
}

template <class Integer>
Integer to_integer(double value) {
  using Limits = std::numeric_limits<Integer>;
  constexpr double least = Limits::min();
  if (!((value >= least || value > least - 1) && value < static_cast<double>(Limits::max()) + 1)) {
    fail(ErrorKind::numeric, "copy: {} does not fit in {}.", value, name(dtype_of<Integer>()));
  }
  return static_cast<Integer>(value);
}

/// Where an f32 cannot hold the value, its odd neighbour: that is never a tie, so a second rounding is like one alone.
template <uint16_t (*round)(float)>
uint16_t to_half(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return round(nearest);
  return round(std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value))) | 1));
}

uint8_t to_boolean(double value) { return value != 0 ? 1 : 0; }

template <class To, class From = double>
To plainly(From value) {
  return static_cast<To>(value);
}

/// Values pass through doubles. Those round only an i64 that no other dtype could hold either.
struct Converter {
  void (*load)(const std::byte* from, int64_t step, std::span<double> values);
  void (*store)(std::span<const double> values, std::byte* to);
};

template <class T, auto narrow, auto widen = plainly<double, T>>
constexpr Converter converter_of{[](const std::byte* from, int64_t step, std::span<double> values) {
                                   for (size_t i = 0; i < values.size(); ++i) {
                                     T value;
                                     std::memcpy(&value, from + i * step * sizeof(T), sizeof(T));
                                     values[i] = widen(value);
                                   }
                                 },
                                 [](std::span<const double> values, std::byte* to) {
                                   for (size_t i = 0; i < values.size(); ++i)
                                     reinterpret_cast<T*>(to)[i] = narrow(values[i]);
                                 }};

/// Null for a block format or a complex dtype.
const Converter* converter(DType dtype) {
  switch (dtype) {
    case DType::f64: return &converter_of<double, plainly<double>>;
    case DType::f32: return &converter_of<float, plainly<float>>;
    case DType::f16: return &converter_of<uint16_t, to_half<quant::to_f16>, quant::from_f16>;
    case DType::bf16: return &converter_of<uint16_t, to_half<quant::to_bf16>, quant::from_bf16>;
    case DType::i64: return &converter_of<int64_t, to_integer<int64_t>>;
    case DType::i32: return &converter_of<int32_t, to_integer<int32_t>>;
    case DType::i16: return &converter_of<int16_t, to_integer<int16_t>>;
    case DType::i8: return &converter_of<int8_t, to_integer<int8_t>>;
    case DType::u8: return &converter_of<uint8_t, to_integer<uint8_t>>;
    case DType::boolean: return &converter_of<uint8_t, to_boolean>;
    default: return nullptr;
  }
}

/// y is contiguous.
void add_conversion(Kernel& kernel, const Tensor& y, const Tensor& x) {
  add_elementwise(kernel, {y, x}, 8, [to = y.dtype(), from = x.dtype()](const Run& run) {
    constexpr int64_t chunk = 256;
    double room[chunk];
    for (int64_t i = 0; i < run.count; i += chunk) {
      const std::span values(room, std::min(chunk, run.count - i));
      converter(from)->load(run.starts[1] + i * run.steps[1] * block_bytes(from), run.steps[1], values);
      converter(to)->store(values, run.starts[0] + i * block_bytes(to));
    }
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
  } else if (!converter(x.dtype()) || !converter(y.dtype())) {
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
