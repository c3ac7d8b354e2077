#pragma once

#include <vector>

#include "treadle/backends/cuda/training/bf16_product.h"

namespace treadle::cuda {

/// A "bf16_product" with what fusion has added to it. Its op, "joined_product", has no other source and no composite.
struct JoinedProduct {
  struct Term {
    Tensor a;
    Tensor b;
    int64_t inner = 0;
  };

  /// The input that is the addend.
  static constexpr int addend_input = 1;

  Bf16ProductAttributes sizes;  // each term has its own `inner`
  std::vector<Term> terms;
  Tensor bias;
  Tensor addend;
  Tensor result;  // f32 or bf16; without it the addend is overwritten
  Finish finish = Finish::none;
  Activation function = {};
  Tensor before;
  Tensor scale;  // one value, which multiplies the result. Only a thin product has it

  /// Of either op.
  static JoinedProduct of(const Node& node);
  Node node() const;
  /// Whether `multiply_thin` takes it.
  bool is_thin() const;
};

}  // namespace treadle::cuda
