#include "treadle/ops/inference/verify_draft.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/acceptance_probabilities.h"
#include "treadle/ops/inference/philox.h"
#include "treadle/ops/inference/sampling_rules.h"
#include "treadle/ops/reduce/cumsum.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor q = input(node, 2, "q").is(DType::f32).has_rank(3).is_contiguous();
  const int64_t batch = q.size(0);
  if (q.size(1) == 0 || q.size(2) == 0) {
    fail(ErrorKind::invalid_argument, "verify_draft: q is {}, which has no token to verify.", to_string(q));
  }
  input(node, 0, "tokens").is(DType::i32).has_shape({batch, q.size(1)});
  input(node, 1, "lengths").is(DType::i32).has_shape({batch});
  input(node, 3, "p").is(DType::f32).has_shape({batch, q.size(1) + 1, q.size(2)}).is_contiguous();
  input(node, 4, "keys").is(DType::i32).has_shape({batch, 2});
  input(node, 5, "positions").is(DType::i32).has_shape({batch});
  return {{{batch}, DType::i32}, {{batch}, DType::i32}};
}

/// f32 [batch, count, 4]: the draws of `count` positions from each of `positions` on.
Tensor draws_from(const Tensor& keys, const Tensor& positions, int64_t count) {
  Backend& backend = keys.backend();
  const int64_t batch = keys.size(0);
  const Tensor each = (positions.unsqueeze(1) + arange(count, backend)).unsqueeze(2);
  const Tensor stream = Tensor::from<int32_t>({1, 0, 0}, {3}, backend).broadcast_to({batch, count, 3});
  const Tensor counters = concatenate({each, stream}, 2).reshape({batch * count, 4});
  const Tensor all_keys = contiguous(keys.unsqueeze(1).broadcast_to({batch, count, 2})).reshape({batch * count, 2});
  return philox(all_keys, counters).uniform.reshape({batch, count, 4});
}

/// [batch, width]: from each block of x ([batch, rows, width]) the row at `indices` ([batch, 1]).
Tensor rows_at(const Tensor& x, const Tensor& indices) {
  const int64_t batch = x.size(0);
  const Tensor firsts = arange(batch, x.backend()) * static_cast<double>(x.size(1));
  return take(x.reshape({batch * x.size(1), x.size(2)}), firsts + indices.reshape({batch}));
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor ids = node.inputs[0].unsqueeze(2);
  const Tensor lengths = node.inputs[1].unsqueeze(1);
  const Tensor& q = node.inputs[2];
  const Tensor& p = node.inputs[3];
  const int64_t batch = q.size(0);
  const int64_t most = q.size(1);
  const Tensor draws = draws_from(node.inputs[4], node.inputs[5], most + 1);

  const Tensor chances =
      acceptance_probabilities(take_along(q, ids), take_along(p.slice(1, 0, most), ids)).probabilities;
  const Tensor passes = less(draws.slice(1, 0, most).slice(2, 0, 1), chances).reshape({batch, most});
  const Tensor rejections = cumsum(1 - cast(passes, DType::i32));
  const Tensor accepted = minimum(sum(cast(equal(rejections, 0), DType::i32)), lengths);

  const Tensor target = rows_at(p, accepted);
  const Tensor drafted = rows_at(q, minimum(accepted, static_cast<double>(most - 1)));
  const Tensor residual = acceptance_probabilities(drafted, target).residual;
  const Tensor corrects = logical_and(less(accepted, lengths), greater(sum(residual), 0));
  const Tensor token = draw_from(where(corrects, residual, target), rows_at(draws, accepted).slice(1, 1, 2));
  return {accepted.reshape({batch}), token.reshape({batch})};
}

const Op& verify_draft_op = register_op({.name = "verify_draft", .infer = infer, .expand = expand});

}  // namespace

Verdict verify_draft(const Draft& draft, const Tensor& p, const Tensor& keys, const Tensor& positions) {
  const std::vector<Tensor> outputs =
      dispatch(verify_draft_op, {draft.tokens, draft.lengths, draft.probabilities, p, keys, positions});
  return {.accepted = outputs[0], .token = outputs[1]};
}

}  // namespace treadle
