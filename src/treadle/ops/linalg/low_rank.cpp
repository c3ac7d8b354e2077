#include "treadle/ops/linalg/low_rank.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/cost.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/retry_contiguous.h"

namespace treadle {
namespace {

// The inputs are (y, x, choices), and then `down` and `up` for each term. The attributes are the terms' scales.
constexpr size_t first_term = 3;

bool is_present(const LowRank& term) { return term.down.defined(); }

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor y = input(node, 0, "y").is(DType::f32).has_rank(2);
  const Tensor x = input(node, 1, "x").is(DType::f32).has_rank(2).has_rows_of(y);
  input(node, 2, "choices").is(DType::i32).has_shape({y.size(0)});
  bool any = false;
  for (size_t i = first_term; i < node.inputs.size(); i += 2) {
    if (!node.inputs[i].defined()) continue;
    const Tensor down = input(node, i, "down").is(DType::f32).has_rank(2);
    input(node, i, "down").has_shape({down.size(0), x.size(1)});
    input(node, i + 1, "up").is(DType::f32).has_shape({y.size(1), down.size(0)});
    any = true;
  }
  if (!any) fail(ErrorKind::invalid_argument, "low_rank: it needs at least one term.");
  return {{y.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const Tensor& y = node.inputs[0];
  const std::vector<LowRank> terms = low_rank_terms(node);
  Tensor result = y;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!is_present(terms[i])) continue;
    const Tensor chosen = equal(node.inputs[2].unsqueeze(1), static_cast<double>(i));
    result = where(chosen, add_low_rank(y, node.inputs[1], terms[i]), result);
  }
  return {result};
}

Cost cost(const Node& node) {
  int64_t values = 0;
  for (const int32_t choice : node.inputs[2].read<int32_t>()) {
    const size_t at = first_term + 2 * static_cast<size_t>(choice);
    if (choice < 0 || at >= node.inputs.size() || !node.inputs[at].defined()) continue;
    values += node.inputs[at].count() + node.inputs[at + 1].count();
  }
  return {.bytes = operand_bytes(node), .operations = 2.0 * static_cast<double>(values)};
}

const Op& low_rank_op = register_op({.name = "low_rank", .infer = infer, .expand = expand, .cost = cost});

}  // namespace

Tensor add_low_rank(const Tensor& y, const Tensor& x, const LowRank& term) {
  return is_present(term) ? y + linear(linear(x, term.down) * term.scale, term.up) : y;
}

Tensor add_low_rank(const Tensor& y, const Tensor& x, std::span<const LowRank> terms, const Tensor& choices) {
  std::vector<Tensor> inputs = {y, x, choices};
  std::vector<float> scales;
  for (const LowRank& term : terms) {
    inputs.insert(inputs.end(), {term.down, term.up});
    scales.push_back(term.scale);
  }
  return dispatch(low_rank_op, inputs, scales)[0];
}

std::vector<LowRank> low_rank_terms(const Node& node) {
  std::vector<LowRank> terms;
  for (const float scale : node.get<std::vector<float>>()) {
    const size_t at = first_term + 2 * terms.size();
    terms.push_back({.down = node.inputs[at], .up = node.inputs[at + 1], .scale = scale});
  }
  return terms;
}

}  // namespace treadle
