#include "treadle/backends/cuda/training/joined_product.h"

#include <algorithm>
#include <numeric>

#include "treadle/backends/cuda/training/mixed.h"
#include "treadle/backends/cuda/training/thin_product.h"
#include "treadle/ops/cost.h"

namespace treadle::cuda {
namespace {

// The inputs are (bias, addend, `before` where it is read, scale), and then each term's factors. The outputs are
// (result, `before` where it is written).
constexpr size_t first_factor = 4;

struct Attributes {
  Bf16ProductAttributes sizes;
  std::vector<int64_t> inners;
  Finish finish;
  Activation function;
};

Cost cost(const Node& node) {
  const auto& own = node.get<Attributes>();
  const int64_t products = own.sizes.rows * own.sizes.columns * std::reduce(own.inners.begin(), own.inners.end());
  return {.bytes = operand_bytes(node), .operations = 2.0 * static_cast<double>(products)};
}

const Op with_result = {.name = "joined_product", .cost = cost};
const Op in_place = {.name = "joined_product", .cost = cost, .writes = {JoinedProduct::addend_input}};

Bf16Product placed(const JoinedProduct& joined) {
  const Tensor& result = joined.result.defined() ? joined.result : joined.addend;
  Bf16Product product = {.sizes = joined.sizes,
                         .a = data<Bf16>(joined.terms[0].a),
                         .b = data<Bf16>(joined.terms[0].b),
                         .bias = data<float>(joined.bias),
                         .addend = data<float>(joined.addend),
                         .out = is_narrow(result) ? nullptr : data<float>(result),
                         .rounded = is_narrow(result) ? data<Bf16>(result) : nullptr,
                         .finish = joined.finish,
                         .function = joined.function,
                         .before = data<Bf16>(joined.before)};
  for (const auto& [a, b, inner] : std::span(joined.terms).subspan(1))
    product.more[product.more_count++] = {.a = data<Bf16>(a), .b = data<Bf16>(b), .inner = inner};
  return product;
}

}  // namespace

JoinedProduct JoinedProduct::of(const Node& node) {
  const std::vector<Tensor>& in = node.inputs;
  if (node.op->name == "bf16_product") {
    const auto& sizes = node.get<Bf16ProductAttributes>();
    return {sizes, {{in[0], in[1], sizes.inner}}, in[2], in[3], node.outputs[0]};
  }
  const auto& [sizes, inners, finish, function] = node.get<Attributes>();
  JoinedProduct joined = {sizes, {}, in[0], in[1], {}, finish, function, in[2], in[3]};
  if (!node.outputs.empty()) joined.result = node.outputs[0];
  if (node.outputs.size() > 1) joined.before = node.outputs[1];
  for (size_t i = 0; i < inners.size(); ++i)
    joined.terms.push_back({in[first_factor + 2 * i], in[first_factor + 2 * i + 1], inners[i]});
  return joined;
}

Node JoinedProduct::node() const {
  Node node = {.op = result.defined() ? &with_result : &in_place,
               .inputs = {bias, addend, finish == Finish::times_slope ? before : Tensor(), scale}};
  if (result.defined()) node.outputs.push_back(result);
  if (finish == Finish::activate && before.defined()) node.outputs.push_back(before);
  Attributes attributes = {sizes, {}, finish, function};
  std::vector<Term> ordered = terms;  // the kernel is chosen by the first
  std::iter_swap(ordered.begin(), std::ranges::max_element(ordered, {}, &Term::inner));
  for (const auto& [a, b, inner] : ordered) {
    node.inputs.insert(node.inputs.end(), {a, b});
    attributes.inners.push_back(inner);
  }
  attributes.sizes.inner = ordered[0].inner;
  node.attributes = std::move(attributes);
  return node;
}

bool JoinedProduct::is_thin() const {
  return terms.size() == 1 && !bias.defined() && finish == Finish::none && cuda::is_thin(sizes);
}

bool joined_product_kernel(const Node& node, Kernel& kernel) {
  const JoinedProduct joined = JoinedProduct::of(node);
  kernel.arithmetic = "f16";
  if (joined.is_thin()) {
    kernel.add_launch([=](const Stream& stream) { multiply_thin(placed(joined), data<float>(joined.scale), stream); });
    return true;
  }
  const Tensor scratch = kernel.add_workspace(product_scratch_bytes(joined.sizes, kernel.properties()));
  kernel.add_launch([=](const Stream& stream) { multiply(placed(joined), data<float>(scratch), stream); });
  return true;
}

}  // namespace treadle::cuda
