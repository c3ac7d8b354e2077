#include "treadle/ops/inference/mask_logits.h"

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"

namespace treadle {
namespace {

constexpr int64_t word_bits = 32;

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor logits = input(node, 0, "logits").is(DType::f32).has_rank(2);
  const Tensor masks = input(node, 1, "masks").is(DType::i32).has_rows_of(logits);
  if (masks.size(1) * word_bits < logits.size(1)) {
    fail(ErrorKind::invalid_argument, "mask_logits: masks is {}, which has too few bits for logits of {}.",
         to_string(masks), to_string(logits));
  }
  return {{logits.shape(), DType::f32}};
}

std::vector<Tensor> expand(const Node& node) {
  const Tensor& logits = node.inputs[0];
  const Tensor& masks = node.inputs[1];
  // Products wrap around, so these factors move each bit of a word into the sign.
  std::vector<int32_t> factors(word_bits);
  for (int bit = 0; bit < word_bits; ++bit) factors[bit] = static_cast<int32_t>(uint32_t{1} << (word_bits - 1 - bit));
  const Tensor signs = masks.unsqueeze(2) * Tensor::from(factors, {word_bits}, logits.backend());
  const Tensor allowed = less(signs, 0).reshape({logits.size(0), masks.size(1) * word_bits});
  return {where(allowed.slice(1, 0, logits.size(1)), logits, masked_logit)};
}

const Op& mask_logits_op = register_op({.name = "mask_logits", .infer = infer, .expand = expand});

}  // namespace

Tensor mask_logits(const Tensor& logits, const Tensor& masks) { return dispatch(mask_logits_op, {logits, masks})[0]; }

}  // namespace treadle
