// Argument checks for an op's `infer`. Every message begins with the op's name:
//
//   const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(2);
//   optional_input(node, 2, "bias").is(DType::f32).has_shape({out});
#pragma once

#include <initializer_list>
#include <string_view>

#include "treadle/core/op.h"

namespace treadle {

/// A named tensor. Every check passes for an absent one.
class Argument {
 public:
  Argument(std::string_view op, std::string_view name, const Tensor& tensor) : op_(op), name_(name), tensor_(tensor) {}

  const Argument& is_defined() const;
  const Argument& is(DType dtype) const { return is({dtype}); }
  const Argument& is(std::initializer_list<DType> dtypes) const;
  /// f32, f64, i32 or i64.
  const Argument& is_number() const { return is({DType::f32, DType::f64, DType::i32, DType::i64}); }
  /// In a float or a block format.
  const Argument& is_weight() const;
  const Argument& is_contiguous() const;
  const Argument& has_rank(int rank) const;
  const Argument& has_rank_at_least(int rank) const;
  const Argument& has_shape(const Shape& shape) const;
  /// Its shape differs from `other`'s only in the last dimension.
  const Argument& has_rows_of(const Tensor& other) const;

  operator Tensor() const { return tensor_; }

 private:
  [[noreturn]] void refuse(std::string_view requirement) const;

  std::string_view op_;
  std::string_view name_;
  Tensor tensor_;
};

/// An input that must be defined.
Argument input(const Node& node, size_t index, std::string_view name);
Argument optional_input(const Node& node, size_t index, std::string_view name);

/// The shape that two shapes broadcast to.
Shape broadcast_shape(const Node& node, const Shape& a, const Shape& b);

}  // namespace treadle
