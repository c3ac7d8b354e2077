// The formats of quantized checkpoints, which only the CPU has. tests/cli/test_packed.py checks their decoding.
#include <cstring>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/quant/codec.h"

namespace treadle::testing {
namespace {

constexpr DType formats[] = {DType::int4, DType::nf4, DType::fp8};

/// Every code but fp8's NaN, under scales of both signs.
Array random_blocks(Random& random, Shape shape, DType dtype) {
  std::vector<std::byte> bytes(byte_size(dtype, element_count(shape)));
  for (std::byte& byte : bytes) {
    byte = static_cast<std::byte>(random.below(256));
    if (dtype == DType::fp8 && (byte & std::byte{0x7f}) == std::byte{0x7f}) byte ^= std::byte{1};
  }
  const auto draw = [&] { return static_cast<float>(random.between(0.005, 0.02) * (random.below(2) == 0 ? 1 : -1)); };
  for (size_t at = 0; at < bytes.size(); at += block_bytes(dtype)) {
    const uint16_t halves[2] = {quant::to_f16(draw()), quant::to_f16(draw())};
    const float scale = draw();
    std::memcpy(&bytes[at], dtype == DType::int4 ? static_cast<const void*>(halves) : &scale, sizeof scale);
  }
  return array_from_bytes({std::move(shape), dtype}, std::move(bytes)).placed(Placement::matrix);
}

/// Activations that 8 bits hold exactly.
Array whole_numbers(Random& random, int64_t tokens, int64_t width) {
  std::vector<double> values = random.integers({tokens, width}, -127, 127).values;
  for (size_t at = 0; at < values.size(); at += 32) values[at + random.below(32)] = 127;
  return array_of({tokens, width}, values);
}

Row linear_row(Array x, const Array& weight, double tolerance) {
  return {.op = "linear",
          .label = formatted("{} tokens, {} {}", x.size(0), name(weight.dtype), to_string(weight.shape)),
          .inputs = {std::move(x), weight},
          .call = [](const Tensors& in) -> Tensors { return {linear(in[0], in[1])}; },
          .reference = [](const Arrays& in) -> Arrays { return {reference::linear(in[0], in[1], {})}; },
          .tolerance = tolerance,
          .alone = [](const Tensors& in, int64_t token) -> Tensors {
            return {linear(in[0].slice(0, token, token + 1), in[1])};
          },
          .cpu_only = true};
}

OP_TABLE(CheckpointFormats) {
  for (const DType dtype : formats) {
    const Array weight = random_blocks(random, {69, 448}, dtype);  // which ends within a panel, and within a chunk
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
                    },
                    .cpu_only = true});
  }
}

}  // namespace
}  // namespace treadle::testing
