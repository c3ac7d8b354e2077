// Float64 definitions that several tables share. None calls an op.
#pragma once

#include <functional>

#include "ops/array.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/elementwise/activation.h"
#include "treadle/ops/position/rope.h"
#include "treadle/ops/reduce/norm.h"

namespace treadle::testing::reference {

/// An array whose value at each row-major index is `value(index)`.
Array generate(Shape shape, DType dtype, const std::function<double(int64_t)>& value);
/// `function` of each line along the last dimension.
Array map_lines(const Array& x, int64_t width, DType dtype,
                const std::function<std::vector<double>(std::vector<double>)>& function);
Array broadcast(const Array& x, const Shape& shape);
Array transpose(const Array& x, int first, int second);
Array take(const Array& x, const Array& indices);
Array put(Array target, const Array& indices, const Array& rows);

Array activate(const Array& x, Activation function, const Array& up);
Array normalize(const Array& x, const Array& weight, const Array& bias, const NormAttributes& attributes);
Array linear(const Array& x, const Array& weight, const Array& bias);
Array rope(const Array& x, const Array& positions, const Array& frequencies, const RopeAttributes& attributes);

struct Context {
  Array keys;  // [slots, kv_heads, width]
  Array values;
  Array positions;
  Array starts;
  Array pages;
  Array sinks;  // these two may be absent
  Array slopes;
};

Array attend(const Array& query, const Context& context, const AttentionAttributes& attributes);

}  // namespace treadle::testing::reference
