#include "treadle/quant/dtype_kinds.h"

#include <algorithm>

namespace treadle {
namespace {

/// The bytes of the narrowest float that stands for it: twice an integer's, and half a complex number's.
int64_t float_bytes(DType dtype) {
  const int64_t bytes = block_bytes(dtype);
  if (is_complex(dtype)) return bytes / 2;
  return is_real(dtype) ? bytes : 2 * bytes;
}

}  // namespace

bool is_integer(DType dtype) {
  return dtype == DType::i64 || dtype == DType::i32 || dtype == DType::i16 || dtype == DType::i8 || dtype == DType::u8;
}

DType promote(DType a, DType b) {
  if (a == b || b == DType::boolean || is_quantized(a) || is_quantized(b)) return a;
  if (a == DType::boolean) return b;
  if (is_integer(a) && is_integer(b)) {
    if (block_bytes(a) == block_bytes(b)) return DType::i16;  // u8 and i8
    return block_bytes(a) > block_bytes(b) ? a : b;
  }
  const int64_t bytes = std::max(float_bytes(a), float_bytes(b));
  if (is_complex(a) || is_complex(b)) return bytes > 4 ? DType::c128 : DType::c64;
  if (bytes == 2 && is_real(a) != is_real(b)) return is_real(a) ? a : b;
  return bytes > 4 ? DType::f64 : DType::f32;
}

DType computed_in(DType dtype) {
  if (is_float(dtype)) return DType::f32;
  return block_bytes(dtype) < 4 ? DType::i32 : dtype;
}

}  // namespace treadle
