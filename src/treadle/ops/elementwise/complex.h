// Complex tensors. Their ops are written in ops on the real and imaginary parts, so no kernel knows of them.
#pragma once

#include <functional>

#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"

namespace treadle {

/// The parts broadcast. The result is c128 where they promote to f64 or need it, else c64.
Tensor make_complex(const Operand& real_part, const Operand& imaginary_part);

/// These take real tensors too.
Tensor real(const Tensor& z);
Tensor imaginary(const Tensor& z);
Tensor conjugate(const Tensor& z);
/// From -pi to pi.
Tensor angle(const Tensor& z);

/// A view of complex [...] as f32 or f64 [..., 2], and the reverse, which copies a strided tensor.
Tensor to_pairs(const Tensor& z);
Tensor from_pairs(const Tensor& pairs);

/// `function(x)`, or for a complex x the complex number of its results for each part. That suits what only moves or
/// adds values.
Tensor on_parts(const Tensor& x, const std::function<Tensor(const Tensor&)>& function);

// The complex cases of other ops.
Tensor complex_cast(const Tensor& x, DType dtype);
Tensor complex_unary(Unary function, std::string_view name, const Tensor& z);
Tensor complex_binary(Binary function, std::string_view name, const Tensor& a, const Tensor& b);
/// For a product that is linear in each of its real factors.
Tensor complex_product(Tensor (*multiply)(const Tensor&, const Tensor&), const Tensor& a, const Tensor& b);

}  // namespace treadle
