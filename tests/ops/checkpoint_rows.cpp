// The formats of quantized checkpoints. tests/cli/test_packed.py checks their decoding.
#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

/// Activations that 8 bits hold exactly.
Array whole_numbers(Random& random, int64_t tokens, int64_t width) {
  std::vector<double> values = random.integers({tokens, width}, -127, 127).values;
  for (size_t at = 0; at < values.size(); at += 32) values[at + random.below(32)] = 127;
  return array_of({tokens, width}, values);
}

Row linear_row(Array x, const Array& weight, double tolerance) {
  const double in_halves = x.size(0) > 8 ? 0.0015 : 0;  // as for the other block formats
  return {.op = "linear",
          .label = formatted("{} tokens, {} {}", x.size(0), name(weight.dtype), to_string(weight.shape)),
          .inputs = {std::move(x), weight},
          .call = [](const Tensors& in) -> Tensors { return {linear(in[0], in[1])}; },
          .reference = [](const Arrays& in) -> Arrays { return {reference::linear(in[0], in[1], {})}; },
          .tolerance = tolerance,
          .alone = [](const Tensors& in, int64_t token) -> Tensors {
            return {linear(in[0].slice(0, token, token + 1), in[1])};
          },
          .gpu_tolerance = weight.dtype == DType::nf4 ? nf4_gpu_tolerance : 0,
          .warpgroup_tolerance = in_halves};
}

OP_TABLE(CheckpointFormats) {
  for (const DType dtype : checkpoint_formats) {
    // It ends within a panel, and within a chunk.
    const Array weight = random.weight({69, 448}, dtype).placed(Placement::matrix);
    for (const int64_t tokens : {1, 2, 7, 27}) {
      rows.push_back(linear_row(whole_numbers(random, tokens, 448), weight, 1e-5));
    }
    rows.push_back(linear_row(random.uniform({13, 448}), weight, dtype == DType::int4 ? 0.015 : 1e-5));
    rows.push_back(linear_row(whole_numbers(random, 3, 448), weight.placed(Placement::plain), 1e-5));
    rows.push_back({.op = "embedding",
                    .label = std::string(name(dtype)),
                    .inputs = {weight, array_of({4}, {0, 21, 42, 68}, DType::i32)},
                    .call = [](const Tensors& in) -> Tensors { return {embedding(in[0], in[1])}; },
                    .reference = [](const Arrays& in) -> Arrays {
                      const auto value = [&](int64_t i) {
                        return in[0][static_cast<int64_t>(in[1][i / 448]) * 448 + i % 448];
                      };
                      return {reference::generate({4, 448}, DType::f32, value)};
                    }});
    rows.push_back({.op = "copy",
                    .label = std::string(name(dtype)),
                    .inputs = {weight.placed(Placement::plain)},
                    .call = [](const Tensors& in) -> Tensors { return {cast(in[0], DType::f32)}; },
                    .reference = [](const Arrays& in) -> Arrays { return {array_of(in[0].shape, in[0].values)}; }});
  }
}

}  // namespace
}  // namespace treadle::testing
