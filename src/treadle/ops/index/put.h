// Writing in place by i32 indices. An index that is negative or too large is an error, and nothing is written.
// The target must be contiguous. Where an index repeats, its values are applied from the first to the last.
#pragma once

#include "treadle/core/tensor.h"

namespace treadle {

/// target[indices[i]] = rows[i], for a target [rows, ...] in any dtype, indices [count] and rows [count, ...].
/// Op "put": inputs (target, contiguous indices, contiguous rows); it writes the first.
void put(const Tensor& target, const Tensor& indices, const Tensor& rows);

enum class Combine { replace, add };

/// target[..., indices[..., i]] = values[..., i], or += with Combine::add, for f32, f64, i32 or i64. The shape of
/// indices differs from the target's only in the last dimension, and values broadcast to it.
/// Op "put_along": inputs (target, indices, values), attributes Combine; it writes the first.
void put_along(const Tensor& target, const Tensor& indices, const Tensor& values, Combine combine = Combine::replace);

/// The same for taped tensors, which need a target that is not const: it becomes a taped copy of the result. Other
/// Tensors of its old memory are then not on the tape, and an op that reads one with gradients on is an error.
void put(Tensor& target, const Tensor& indices, const Tensor& rows);
void put_along(Tensor& target, const Tensor& indices, const Tensor& values, Combine combine = Combine::replace);

}  // namespace treadle
