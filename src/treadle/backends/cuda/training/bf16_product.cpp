// Chooses the kernel for a product, and serves the op "bf16_product".
#include "treadle/backends/cuda/training/bf16_product.h"

#include <algorithm>

#include "treadle/backends/cuda/training/product_kernels.h"
#include "treadle/base/error.h"

namespace treadle::cuda {
namespace {

Bf16Product with_strides(Bf16Product product) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const auto fill = [](int64_t& stride, int64_t width) { stride = stride != 0 ? stride : padded_to_eight(width); };
  fill(product.a_stride, sizes.a_transposed ? sizes.rows : sizes.inner);
  fill(product.b_stride, sizes.b_transposed ? sizes.inner : sizes.columns);
  for (ProductTerm& term : product.more) {
    fill(term.a_stride, sizes.a_transposed ? sizes.rows : term.inner);
    fill(term.b_stride, sizes.b_transposed ? term.inner : sizes.columns);
  }
  fill(product.rounded_stride, sizes.columns);
  if (product.out_stride == 0) product.out_stride = sizes.columns;
  return product;
}

int most_parts(const Bf16ProductAttributes& sizes, const Properties& properties) {
  constexpr int64_t fewest_steps = 4;
  const int64_t steps = divide_up<int64_t>(sizes.inner, product_depth);
  return static_cast<int>(std::clamp<int64_t>(steps / fewest_steps, 1, int64_t{2} * properties.multiprocessors));
}

ProductPlan plan(const Bf16ProductAttributes& sizes, int most_parts, const Properties& properties) {
  return (properties.warpgroups ? plan_for_warpgroups : plan_for_warps)(sizes, most_parts, properties);
}

void run(const Bf16Product& product, const ProductPlan& plan, const Stream& stream) {
  const int64_t steps = divide_up(product.sizes.inner, int64_t{plan.parts} * product_depth);
  const InnerParts parts = {plan.parts, static_cast<int>(steps * product_depth)};
  if (stream.properties.warpgroups && suits_warpgroups(product))
    return multiply_with_warpgroups(product, plan, parts, stream);
  multiply_with_warps(product, parts, stream);
}

}  // namespace

int64_t product_scratch_bytes(const Bf16ProductAttributes& sizes, const Properties& properties) {
  const int parts = plan(sizes, most_parts(sizes, properties), properties).parts;
  return parts > 1 ? parts * sizes.rows * padded_to_eight(sizes.columns) * int64_t{sizeof(float)} : 0;
}

void multiply_as_planned(const Bf16Product& product, const ProductPlan& plan, float* scratch, const Stream& stream) {
  if (product.finish != Finish::none && !can_finish(product.function))
    throw Error(ErrorKind::invalid_argument, "A bf16 product can apply only SiLU and GELU's form with tanh.");
  const Bf16Product whole = with_strides(product);
  if (plan.parts == 1) return run(whole, plan, stream);
  Bf16Product parts = {.sizes = whole.sizes,
                       .a = whole.a,
                       .b = whole.b,
                       .out = scratch,
                       .out_stride = padded_to_eight(whole.sizes.columns),
                       .a_stride = whole.a_stride,
                       .b_stride = whole.b_stride,
                       .more_count = whole.more_count};
  std::ranges::copy(whole.more, parts.more);
  run(parts, plan, stream);
  add_parts(whole, scratch, plan.parts, stream);
}

void multiply(const Bf16Product& product, float* scratch, const Stream& stream) {
  const int most = scratch != nullptr ? most_parts(product.sizes, stream.properties) : 1;
  multiply_as_planned(product, plan(product.sizes, most, stream.properties), scratch, stream);
}

void multiply_in_parts(const Bf16Product& product, int parts, const Stream& stream) {
  Bf16ProductAttributes together = product.sizes;
  together.rows *= parts;
  together.inner /= parts;
  ProductPlan chosen = plan(together, 1, stream.properties);
  chosen.parts = parts;
  run(with_strides(product), chosen, stream);
}

bool bf16_product_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!std::ranges::all_of(in, is_dense)) return false;
  const auto& sizes = node.get<Bf16ProductAttributes>();
  kernel.arithmetic = "f16";
  const Tensor scratch = kernel.add_workspace(product_scratch_bytes(sizes, kernel.properties()));
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    multiply({sizes, data<Bf16>(in[0]), data<Bf16>(in[1]), data<float>(in[2]), data<float>(in[3]), data<float>(out)},
             data<float>(scratch), stream);
  });
  return true;
}

}  // namespace treadle::cuda
