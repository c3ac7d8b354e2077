#include "treadle/quant/dtype_kinds.h"

#include <gtest/gtest.h>

namespace treadle {
namespace {

using enum DType;

TEST(DTypeKinds, PromoteAsNumPyDoes) {
  constexpr DType dtypes[] = {boolean, u8, i8, i16, i32, i64, f16, f32, f64, c64, c128};
  // numpy.promote_types
  constexpr DType promoted[11][11] = {
      {boolean, u8, i8, i16, i32, i64, f16, f32, f64, c64, c128},
      {u8, u8, i16, i16, i32, i64, f16, f32, f64, c64, c128},
      {i8, i16, i8, i16, i32, i64, f16, f32, f64, c64, c128},
      {i16, i16, i16, i16, i32, i64, f32, f32, f64, c64, c128},
      {i32, i32, i32, i32, i32, i64, f64, f64, f64, c128, c128},
      {i64, i64, i64, i64, i64, i64, f64, f64, f64, c128, c128},
      {f16, f16, f16, f32, f64, f64, f16, f32, f64, c64, c128},
      {f32, f32, f32, f32, f64, f64, f32, f32, f64, c64, c128},
      {f64, f64, f64, f64, f64, f64, f64, f64, f64, c128, c128},
      {c64, c64, c64, c64, c128, c128, c64, c64, c128, c64, c128},
      {c128, c128, c128, c128, c128, c128, c128, c128, c128, c128, c128},
  };
  for (size_t a = 0; a < std::size(dtypes); ++a) {
    for (size_t b = 0; b < std::size(dtypes); ++b)
      EXPECT_EQ(promote(dtypes[a], dtypes[b]), promoted[a][b]) << name(dtypes[a]) << " " << name(dtypes[b]);
  }
}

TEST(DTypeKinds, PromoteWhatNumPyLacks) {
  EXPECT_EQ(promote(bf16, f16), f32);
  EXPECT_EQ(promote(i8, bf16), bf16);
  EXPECT_EQ(promote(q4_k, f64), q4_k);
  EXPECT_EQ(promote(i8, q8_0), i8);
}

TEST(DTypeKinds, NarrowOnesAreComputedIn32Bits) {
  for (const DType dtype : {f16, bf16, f32}) EXPECT_EQ(computed_in(dtype), f32);
  for (const DType dtype : {boolean, u8, i16, i32}) EXPECT_EQ(computed_in(dtype), i32);
  for (const DType dtype : {i64, f64, c64}) EXPECT_EQ(computed_in(dtype), dtype);
}

}  // namespace
}  // namespace treadle
