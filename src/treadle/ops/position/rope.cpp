#include "treadle/ops/position/rope.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/retry_contiguous.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(3);
  check_rope(node, x, 1);
  return {{x.shape()}};
}

std::vector<Tensor> expand(const Node& node) {
  if (auto outputs = retry_contiguous(node)) return *outputs;
  const auto& attributes = node.get<RopeAttributes>();
  const Tensor& x = node.inputs[0];
  const int64_t tokens = x.size(0);
  const int64_t heads = x.size(1);
  const int64_t pairs = node.inputs[2].size(0);

  // The two values of a pair get a dimension of their own.
  const int member = attributes.interleaved ? 3 : 2;
  const Shape paired_shape = attributes.interleaved ? Shape{tokens, heads, pairs, 2} : Shape{tokens, heads, 2, pairs};
  const Tensor paired = contiguous(x.slice(2, 0, 2 * pairs)).reshape(paired_shape);
  const Tensor first = paired.slice(member, 0, 1);
  const Tensor second = paired.slice(member, 1, 2);

  const Tensor angles = (cast(node.inputs[1], DType::f32).reshape({tokens, 1, 1}) * node.inputs[2]).unsqueeze(member);
  const Tensor cosine = cos(angles) * attributes.scale;
  const Tensor sine = sin(angles) * attributes.scale;
  const Tensor turned = concatenate({first * cosine - second * sine, second * cosine + first * sine}, member)
                            .reshape({tokens, heads, 2 * pairs});
  return {2 * pairs == x.size(2) ? turned : concatenate({turned, x.slice(2, 2 * pairs, x.size(2))}, 2)};
}

// The transpose of a turn is the turn back. The frequencies are constants.
std::vector<Tensor> gradient(const Node& node, const std::vector<Tensor>& dy) {
  return {rope(dy[0], node.inputs[1], -node.inputs[2], node.get<RopeAttributes>())};
}

const Op& rope_op = register_op({.name = "rope", .infer = infer, .expand = expand, .gradient = gradient});

}  // namespace

void check_rope(const Node& node, const Tensor& x, size_t index) {
  input(node, index, "positions").is(DType::i32).has_shape({x.size(0)});
  const Tensor frequencies = input(node, index + 1, "frequencies").is(DType::f32).has_rank(1);
  if (2 * frequencies.size(0) > x.size(2)) {
    fail(ErrorKind::invalid_argument, "{}: there are {} frequencies, but a head of {} has only {} pairs.",
         node.op->name, frequencies.size(0), to_string(x.shape()), x.size(2) / 2);
  }
}

Tensor rope(const Tensor& x, const Tensor& positions, const Tensor& frequencies, const RopeAttributes& attributes) {
  return dispatch(rope_op, {x, positions, frequencies}, attributes)[0];
}

}  // namespace treadle
