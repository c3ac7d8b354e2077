#pragma once

#include <memory>

#include "treadle/core/tensor.h"

namespace treadle {

/// Draws from Philox. The values depend only on the seed and on how many draws came before, not on the threads or the
/// instruction set. A captured draw gives the same values on every run.
///
///   RandomGenerator random(7, *backend);
///   const Tensor noise = random.normal({{100, 3}, DType::f64});
class RandomGenerator {
 public:
  RandomGenerator(uint64_t seed, Backend& backend);

  // The dtype of these is a float. A 16-bit one is rounded from f32.

  /// From `low` up to `high`, which only rounding can reach.
  Tensor uniform(const TensorSpec& spec, double low = 0, double high = 1);
  Tensor normal(const TensorSpec& spec, double mean = 0, double deviation = 1);
  Tensor exponential(const TensorSpec& spec, double mean = 1);
  Tensor laplace(const TensorSpec& spec, double center = 0, double scale = 1);
  Tensor gumbel(const TensorSpec& spec, double mode = 0, double scale = 1);

  /// From `low` up to, but without, `high`, in an integer dtype that holds them.
  Tensor integers(const TensorSpec& spec, int64_t low, int64_t high);
  /// Booleans that are true with that probability.
  Tensor bernoulli(const Shape& shape, double probability);
  /// i32 [count]: 0 to count - 1, shuffled.
  Tensor permutation(int64_t count);
  /// `count` rows of x, with or without replacement.
  Tensor choice(const Tensor& x, int64_t count, bool replace = true);
  /// i32 [...]: for logits [..., classes], a class with the probability of their softmax.
  Tensor categorical(const Tensor& logits);

 private:
  /// f32 or f64 from 0 up to 1, of 24 or 53 bits, or i64 of 63 bits. Each Philox block gives four f32 or two of the
  /// others, and its counter is (block, 0, draw).
  /// Op "random": inputs (i32 [4]: the seed and the draw, low words first), attributes TensorSpec.
  Tensor draw(const TensorSpec& spec);
  Tensor fractions(std::string_view name, const TensorSpec& spec, double center, double scale);

  uint64_t seed_;
  uint64_t draws_ = 0;
  std::shared_ptr<Backend> backend_;
};

}  // namespace treadle
