#include <gtest/gtest.h>

#include <limits>

#include "ops/harness.h"
#include "support/errors.h"
#include "support/sampling.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/ops/inference/adjust_logits.h"
#include "treadle/ops/inference/mask_logits.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/inference/sample.h"
#include "treadle/ops/inference/token_probabilities.h"

namespace treadle::testing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Array words(Shape shape, const std::vector<uint32_t>& bits) {
  std::vector<double> values;
  for (const uint32_t word : bits) values.push_back(static_cast<int32_t>(word));
  return array_of(std::move(shape), values, DType::i32);
}

// The three philox4x32-10 vectors that Random123 publishes in its file kat_vectors.
NO_GRADIENT(Sampling, "they serve sampling alone", "adjust_logits", "mask_logits", "token_probabilities", "sample",
            "acceptance_probabilities", "expected_tokens", "verify_draft");

OP_TABLE(Philox) {
  const std::vector<uint32_t> answers = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8, 0x408f276d, 0x41c83b0e,
                                         0xa20bc7c6, 0x6d5451fd, 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1};
  std::vector<double> uniform;
  for (const uint32_t word : answers) uniform.push_back(std::floor(word / 256.0) / 16777216);
  rows.push_back(
      {.op = "philox",
       .label = "known answers",
       .inputs = {words({3, 2}, {0, 0, ~0U, ~0U, 0xa4093822, 0x299f31d0}),
                  words({3, 4}, {0, 0, 0, 0, ~0U, ~0U, ~0U, ~0U, 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344})},
       .call = [](const Tensors& in) -> Tensors {
         const RandomBlocks blocks = philox(in[0], in[1]);
         return {blocks.words, blocks.uniform};
       },
       .reference = [=](const Arrays&) -> Arrays { return {words({3, 4}, answers), array_of({3, 4}, uniform)}; }});
}

OP_TABLE(AdjustLogits) {
  // Row 0: a bias alone; in the prompt, above and below 0; a bias that changes the sign before the penalty.
  // Row 1: three times in the output; in both; padding of either kind.
  const Array expected = array_of({2, 5}, {1 + 0.5, 2 / 2.0, -3 * 2.0, (4 - 6) * 2.0, 5,  //
                                           8 / 4.0 - 3 * 0.5 - 0.25, 7, 6, 5, -1 * 4.0 - 0.5 - 0.25});
  rows.push_back(
      {.op = "adjust_logits",
       .label = "every rule, on a slice of the logits",
       .inputs = {array_of({2, 6}, {1, 2, -3, 4, 5, 99, 8, 7, 6, 5, -1, 99}),
                  array_of({2, 4}, {0, 1, 2, 3, 0, -1, 4, 5}, DType::i32),
                  array_of({2, 4}, {0.5, 0, 0, -6, 0, 9, 0, 9}), array_of({2, 4}, {0, 1, 3, 1, 0, 1, 2, 1}, DType::i32),
                  array_of({2, 4}, {0, 0, 0, 0, 3, 1, 1, 1}, DType::i32), array_of({2, 3}, {2, 7, 7, 4, 0.5, 0.25})},
       .call = [](const Tensors& in) -> Tensors {
         return {adjust_logits(in[0].slice(1, 0, 5), {in[1], in[2], in[3], in[4], in[5]})};
       },
       .reference = [=](const Arrays&) -> Arrays { return {expected}; }});
}

OP_TABLE(MaskLogits) {
  const std::vector<uint32_t> bits = {0x80000001, 0, 0x25, ~0U, ~0U, 0x7ffffffe, 0, 1};
  rows.push_back({.op = "mask_logits",
                  .label = "a slice of the logits, and bits to spare",
                  .inputs = {random.uniform({2, 75}), words({2, 4}, bits)},
                  .call = [](const Tensors& in) -> Tensors { return {mask_logits(in[0].slice(1, 0, 70), in[1])}; },
                  .reference = [=](const Arrays& in) -> Arrays {
                    Array result = result_of({2, 70});
                    for (int at = 0; at < 140; ++at) {
                      const int id = at % 70;
                      const bool allowed = (bits[at / 70 * 4 + id / 32] >> (id % 32) & 1) != 0;
                      result.values[at] = allowed ? in[0][at / 70 * 75 + id] : masked_logit;
                    }
                    return {result};
                  }});
}

/// Empty for a row that is not finite.
std::vector<double> distribution_of(const Arrays& in, int64_t row) {
  const auto first = in[0].values.begin() + row * in[0].size(1);
  const auto end = first + in[0].size(1);
  if (!std::all_of(first, end, [](double x) { return std::isfinite(x); })) return {};
  return sampled_distribution({first, end}, {in[1][row], static_cast<int>(in[2][row]), in[3][row], in[4][row]});
}

/// The same inputs, for the op that gives the whole distribution.
Row as_probabilities(Row row) {
  row.op = "token_probabilities";
  row.call = [](const Tensors& in) -> Tensors { return {token_probabilities(in[0], {in[1], in[2], in[3], in[4]})}; };
  row.reference = [](const Arrays& in) -> Arrays {
    Array result = result_of(in[0].shape);
    for (int64_t index = 0; index < in[0].size(0); ++index) {
      std::ranges::copy(distribution_of(in, index), result.values.begin() + index * in[0].size(1));
    }
    return {result};
  };
  row.tolerance = 1e-5;
  return row;
}

Arrays sample_in_float64(const Arrays& in) {
  Array tokens = result_of({in[0].size(0)}, DType::i32);
  for (int64_t row = 0; row < in[0].size(0); ++row) {
    const std::vector<double> p = distribution_of(in, row);
    if (p.empty()) {
      tokens.values[row] = non_finite_row;
      continue;
    }
    int id = 0;
    for (double running = p[0]; running <= in[5][row]; running += p.at(id)) ++id;
    tokens.values[row] = id;
  }
  return {tokens};
}

/// Row i of the logits takes the filters i % filters.size().
Row sample_row(const std::string& label, const Array& logits, const std::vector<Filters>& filters, const Array& draws) {
  const int64_t count = logits.size(0);
  const auto column = [&](auto member, DType dtype) {
    std::vector<double> values;
    for (int64_t row = 0; row < count; ++row) values.push_back(filters[row % filters.size()].*member);
    return array_of({count}, values, dtype);
  };
  return {.op = "sample",
          .label = label,
          .inputs = {logits, column(&Filters::temperature, DType::f32), column(&Filters::top_k, DType::i32),
                     column(&Filters::top_p, DType::f32), column(&Filters::min_p, DType::f32), draws},
          .call = [](const Tensors& in) -> Tensors { return {sample(in[0], {in[1], in[2], in[3], in[4], in[5]})}; },
          .reference = sample_in_float64};
}

OP_TABLE(Sample) {
  const std::vector<Filters> filters = {{.temperature = 0},
                                        {.temperature = 0.7},
                                        {.top_k = 1},
                                        {.top_k = 5},
                                        {.top_k = 100000},
                                        {.top_p = 0},
                                        {.top_p = 0.63},
                                        {.min_p = 0.3},
                                        {.min_p = 1},
                                        {.temperature = 1e-30, .top_p = 0.93},
                                        {.temperature = 1e30, .top_k = 3},
                                        {.temperature = 2, .top_k = 20, .top_p = 0.83, .min_p = 0.1}};
  const auto add = [&](const std::string& label, const Array& logits) {
    rows.push_back(sample_row(label, logits, filters, random.uniform({logits.size(0)}, 0, 1)));
    rows.push_back(as_probabilities(rows.back()));
  };
  add("one token", random.uniform({12, 1}));
  add("few tokens", random.uniform({48, 7}, -2, 2));
  add("whole blocks and a rest", random.uniform({12, 531}, -4, 4));
  add("mostly hopeless tokens", random.uniform({12, 256}, -200, 200));
  add("the whole range of f32", random.uniform({12, 9}, -3e38, 3e38));
  add("many ties", random.integers({36, 41}, -1, 2, DType::f32));
  add("ties across blocks", random.integers({12, 531}, 0, 60, DType::f32));
  add("all equal", random.integers({24, 11}, 3, 3, DType::f32));

  const Array middle = array_of({2, 4}, {-9, 1, 2, -9, -9, 1, 2, -9});
  rows.push_back(sample_row("the extreme draws", middle, {{.top_k = 2}}, array_of({2}, {0, 1 - 0x1p-24})));

  std::vector<double> values = random.uniform({7, 259}).values;
  int64_t row = 0;
  for (const double bad : {infinity, -infinity, std::nan("")}) {
    for (const int64_t id : {77, 258}) values[row++ * 259 + id] = bad;
  }
  rows.push_back(sample_row("non-finite rows", array_of({7, 259}, values), {{.temperature = 0}, {}, {.top_p = 0.5}},
                            random.uniform({7}, 0, 1)));
  rows.push_back(as_probabilities(rows.back()));
}

TEST(Inference, RefusesArgumentsOfTheWrongShape) {
  const auto backend = cpu::make_backend({.threads = 1});
  const auto floats = [&](Shape shape) { return Tensor::zeros({std::move(shape)}, *backend); };
  const auto integers = [&](Shape shape) { return Tensor::zeros({std::move(shape), DType::i32}, *backend); };
  const SamplingControls controls = {floats({2}), integers({2}), floats({2}), floats({2}), floats({2})};
  EXPECT_ERROR(sample(floats({3, 5}), controls), "sample", "temperature");
  EXPECT_ERROR(sample(floats({2, 0}), controls), "sample", "no token");
  EXPECT_ERROR(mask_logits(floats({2, 33}), integers({2, 1})), "mask_logits", "too few bits");
  EXPECT_ERROR(philox(integers({2, 2}), integers({3, 4})), "philox", "counters");
  EXPECT_ERROR(adjust_logits(floats({2, 5}), {integers({2, 4}), floats({2, 3})}), "adjust_logits", "biases");
}

}  // namespace
}  // namespace treadle::testing
