#include <gtest/gtest.h>

#include <cmath>

#include "ops/harness.h"
#include "support/errors.h"
#include "support/sampling.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/ops/inference/acceptance_probabilities.h"
#include "treadle/ops/inference/expected_tokens.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/inference/token_probabilities.h"
#include "treadle/ops/inference/verify_draft.h"

namespace treadle::testing {
namespace {

OP_TABLE(AcceptanceProbabilities) {
  rows.push_back(
      {.op = "acceptance_probabilities",
       .label = "below, above, and a q of nothing",
       .inputs = {array_of({2, 3}, {0.5, 0.25, 0, 0x1p-40, 0.125, 0}), array_of({2, 3}, {0.125, 0.75, 0.5, 0, 0, 0})},
       .call = [](const Tensors& in) -> Tensors {
         const Acceptance acceptance = acceptance_probabilities(in[0], in[1]);
         return {acceptance.probabilities, acceptance.residual};
       },
       .reference = [](const Arrays&) -> Arrays {
         return {array_of({2, 3}, {0.25, 1, 1, 1, 0, 1}), array_of({2, 3}, {0, 0.5, 0.5, 0, 0, 0})};
       },
       .tolerance = 1e-6});
}

OP_TABLE(ExpectedTokens) {
  for (const int64_t length : {0, 1, 7}) {
    rows.push_back({.op = "expected_tokens",
                    .label = "length " + std::to_string(length),
                    .inputs = {random.uniform({3, length}, 0, 1)},
                    .call = [](const Tensors& in) -> Tensors { return {expected_tokens(in[0])}; },
                    .reference = [=](const Arrays& in) -> Arrays {
                      Array result = result_of({3});
                      for (int64_t row = 0; row < 3; ++row) {
                        double product = result.values[row] = 1;
                        for (int64_t at = 0; at < length; ++at)
                          result.values[row] += product *= in[0][row * length + at];
                      }
                      return {result};
                    },
                    .tolerance = 1e-6});
  }
}

/// The four draws of a position, from the op that is checked against Random123's vectors.
std::vector<float> draws_at(double key_low, double key_high, int32_t position) {
  static const auto backend = cpu::make_backend({.threads = 1});
  const std::vector key = {static_cast<int32_t>(key_low), static_cast<int32_t>(key_high)};
  return philox(Tensor::from(key, {1, 2}, *backend), Tensor::from<int32_t>({position, 1, 0, 0}, {1, 4}, *backend))
      .uniform.read<float>();
}

/// The algorithm as Leviathan et al. state it, one token after another.
Arrays verify_in_float64(const Arrays& in) {
  const int64_t batch = in[2].size(0);
  const int64_t most = in[2].size(1);
  const int64_t size = in[2].size(2);
  Arrays out = {result_of({batch}, DType::i32), result_of({batch}, DType::i32)};
  for (int64_t row = 0; row < batch; ++row) {
    const auto q = [&](int64_t at) { return &in[2].values[(row * most + at) * size]; };
    const auto p = [&](int64_t at) { return &in[3].values[(row * (most + 1) + at) * size]; };
    const auto draws = [&](int at) { return draws_at(in[4][2 * row], in[4][2 * row + 1], int(in[5][row]) + at); };
    int at = 0;
    for (; at < in[1][row]; ++at) {
      const auto id = static_cast<int64_t>(in[0][row * most + at]);
      if (q(at)[id] > 1e-10 && draws(at)[0] >= p(at)[id] / q(at)[id]) break;
    }
    std::vector<double> weights(size);
    for (int64_t id = 0; id < size && at < in[1][row]; ++id) weights[id] = std::max(p(at)[id] - q(at)[id], 0.0);
    if (std::ranges::max(weights) == 0) weights.assign(p(at), p(at) + size);
    normalize(weights);
    int id = 0;
    for (double rest = draws(at)[1] - weights[0]; rest >= 0; rest -= weights.at(id)) ++id;
    out[0].values[row] = at;
    out[1].values[row] = id;
  }
  return out;
}

Tensors call_verify(const Tensors& in) {
  const Verdict verdict = verify_draft({in[0], in[1], in[2]}, in[3], in[4], in[5]);
  return {verdict.accepted, verdict.token};
}

OP_TABLE(VerifyDraft) {
  const auto add = [&](const std::string& label, const Array& q, const Array& p) {
    const int64_t batch = q.size(0);
    const int most = static_cast<int>(q.size(1));
    rows.push_back({.op = "verify_draft",
                    .label = label,
                    .inputs = {random.integers({batch, most}, 0, static_cast<int>(q.size(2)) - 1),
                               random.integers({batch}, 0, most), q, p, random.integers({batch, 2}, -99999, 99999),
                               random.integers({batch}, 0, 5000)},
                    .call = call_verify,
                    .reference = verify_in_float64});
  };
  add("ragged drafts", random.uniform({40, 4, 7}, 0, 0.3), random.uniform({40, 5, 7}, 0, 0.3));
  add("one token, many ids", random.uniform({5, 1, 531}, 0, 0.004), random.uniform({5, 2, 531}, 0, 0.004));
  add("a residual of nothing", random.uniform({12, 2, 5}, 0.5, 1), random.uniform({12, 3, 5}, 0, 0.4));
}

TEST(VerifyDraft, KeepsTheTargetsDistributionUnderTemperatureAndTopP) {
  constexpr int32_t trials = 20000;
  constexpr int64_t size = 6;
  const Filters filters = {.temperature = 0.7, .top_p = 0.9};
  const std::vector<float> logits = {-2,  1.0, 0, 0.9,  0.2, -4,    // the draft's
                                     1.0, 0.5, 0, -0.4, -3,  0.3};  // the target's
  const auto backend = cpu::make_backend({.threads = 1});
  const auto both = [&](auto value) { return Tensor::from(std::vector(2, value), {2}, *backend); };
  const Tensor pair =
      token_probabilities(Tensor::from(logits, {2, size}, *backend), {both(0.7f), both(0), both(0.9f), both(0.0f)});
  const std::vector<float> values = pair.read<float>();

  std::mt19937 random(1);
  std::discrete_distribution<int32_t> propose(values.begin(), values.begin() + size);
  std::vector<int32_t> drafts(trials);
  std::vector<int32_t> positions(trials);
  std::vector<float> q;
  std::vector<float> p;
  for (int32_t trial = 0; trial < trials; ++trial) {
    drafts[trial] = propose(random);
    positions[trial] = 2 * trial;
    q.insert(q.end(), values.begin(), values.begin() + size);
    for (int row = 0; row < 2; ++row) p.insert(p.end(), values.begin() + size, values.end());
  }
  const Draft draft = {Tensor::from(drafts, {trials, 1}, *backend),
                       Tensor::from(std::vector(trials, 1), {trials}, *backend),
                       Tensor::from(q, {trials, 1, size}, *backend)};
  const Verdict verdict = verify_draft(draft, Tensor::from(p, {trials, 2, size}, *backend),
                                       Tensor::from(std::vector(2 * trials, 7), {trials, 2}, *backend),
                                       Tensor::from(positions, {trials}, *backend));
  const std::vector<int32_t> accepted = verdict.accepted.read<int32_t>();
  const std::vector<int32_t> following = verdict.token.read<int32_t>();

  const std::vector<double> expected = sampled_distribution({logits.begin() + size, logits.end()}, filters);
  std::discrete_distribution<int32_t> from_target(expected.begin(), expected.end());
  const auto chi_squared = [&](auto after_rejection) {
    std::vector<double> counts(size);
    for (int32_t trial = 0; trial < trials; ++trial)
      ++counts[accepted[trial] == 1 ? drafts[trial] : after_rejection(trial)];
    double sum = 0;
    for (int64_t id = 0; id < size; ++id) {
      if (expected[id] > 0 || counts[id] > 0)
        sum += std::pow(counts[id] - trials * expected[id], 2) / (trials * expected[id]);
    }
    return sum;
  };
  constexpr double bound = 16.27;  // the 99.9th percentile with three degrees of freedom
  EXPECT_LT(chi_squared([&](int32_t trial) { return following[trial]; }), bound);
  EXPECT_GT(chi_squared([&](int32_t) { return from_target(random); }), 10 * bound);  // without the residual
}

TEST(VerifyDraft, RefusesArgumentsOfTheWrongShape) {
  const auto backend = cpu::make_backend({.threads = 1});
  const auto floats = [&](Shape shape) { return Tensor::zeros({std::move(shape)}, *backend); };
  const auto integers = [&](Shape shape) { return Tensor::zeros({std::move(shape), DType::i32}, *backend); };
  const Draft draft = {integers({1, 2}), integers({1}), floats({1, 2, 5})};
  EXPECT_ERROR(verify_draft(draft, floats({1, 2, 5}), integers({1, 2}), integers({1})), "verify_draft", "[1, 3, 5]");
  EXPECT_ERROR(acceptance_probabilities(floats({2}), floats({3})), "acceptance_probabilities");
  EXPECT_ERROR(expected_tokens(floats({2})), "expected_tokens");
}

}  // namespace
}  // namespace treadle::testing
