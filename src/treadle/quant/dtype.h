#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace treadle {

/// Element types. A block format stores runs of values along the last dimension.
enum class DType : uint8_t {
  f32,
  f16,
  bf16,
  i32,
  u8,
  boolean,
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q4_k,
  q5_k,
  q6_k,
  mxfp4,
  f64,
  i64,
  i16,
  i8,
  c64,  // a real and an imaginary f32
  c128,
  q2_k,
  q3_k,
  iq4_nl,
  iq4_xs,
  iq1_s,
  iq1_m,
  iq2_xxs,
  iq2_xs,
  iq2_s,
  iq3_xxs,
  iq3_s,
  tq1_0,
  tq2_0,
  f8_e4m3,  // as checkpoints store it, with its scales in another tensor
  int4,     // blocks that hold AWQ's and GPTQ's weights without loss
  nf4,      // likewise for bitsandbytes
  fp8,      // likewise for f8_e4m3 with its scales
};

/// "f32", "q4_k", ...
std::string_view name(DType dtype);
/// The inverse of `name`, in any letter case.
std::optional<DType> find_dtype(std::string_view name);

/// Values in one block, and the bytes that hold them. A plain type has blocks of one value.
int64_t block_values(DType dtype);
int64_t block_bytes(DType dtype);

/// One of the floats that models compute in, which f64 is not.
inline bool is_float(DType dtype) { return dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16; }
inline bool is_quantized(DType dtype) { return block_values(dtype) > 1; }

/// The bytes of `count` values, which must be whole blocks.
inline int64_t byte_size(DType dtype, int64_t count) { return count / block_values(dtype) * block_bytes(dtype); }

}  // namespace treadle
