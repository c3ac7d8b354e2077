// The kinds of plain dtypes, and how two of them combine.
#pragma once

#include "treadle/quant/dtype.h"

namespace treadle {

/// i64, i32, i16, i8 or u8; not boolean.
bool is_integer(DType dtype);
/// f64, f32, f16 or bf16.
inline bool is_real(DType dtype) { return is_float(dtype) || dtype == DType::f64; }
inline bool is_complex(DType dtype) { return dtype == DType::c64 || dtype == DType::c128; }
/// One that models have no use for: f64, i64, i16, i8 or complex.
inline bool is_numerics_only(DType dtype) { return dtype >= DType::f64 && dtype <= DType::c128; }

/// The smallest dtype that holds the values of both, as NumPy chooses it. f16 with bf16 is f32. With a block format
/// the result is `a`.
DType promote(DType a, DType b);

/// The dtype in which kernels compute for it: f32 for the 16-bit floats, i32 for what is narrower, else itself.
DType computed_in(DType dtype);

/// The dtype of a sum or a product: i64 for booleans and for integers narrower than i32, else itself.
inline DType summed_as(DType dtype) { return block_bytes(dtype) < 4 && !is_real(dtype) ? DType::i64 : dtype; }

/// The dtype of a result that has a fraction: f64 for integers and booleans, else itself.
inline DType fractional(DType dtype) { return is_integer(dtype) || dtype == DType::boolean ? DType::f64 : dtype; }

}  // namespace treadle
