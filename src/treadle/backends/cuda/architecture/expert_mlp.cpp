// The ops "grouped_linear", "expert_mlp" and "mixture".
#include <algorithm>
#include <bit>

#include "treadle/backends/cuda/architecture/one_token_mixture.h"
#include "treadle/backends/cuda/linalg/half_product.h"
#include "treadle/backends/cuda/linalg/weights.h"
#include "treadle/base/format.h"
#include "treadle/ops/architecture/mixture.h"

namespace treadle::cuda {
namespace {

int narrow(int64_t value) { return static_cast<int>(value); }

bool fits(const StackedLinear& stack, int64_t count) {
  return stack.weight.layout() == Layout::matrix && stack.weight.size(0) % (count * tile_rows) == 0 &&
         count <= most_sorted_layers && is_dense(stack.bias);
}

bool fits(const ExpertLayers& layers) {
  const int64_t count = layers.attributes.count;
  return fits(layers.gate, count) && fits(layers.up, count) && fits(layers.down, count) &&
         layers.gate.weight.dtype() == layers.up.weight.dtype();
}

/// Kernels read these four values at a time.
bool is_aligned(const Tensor& rows) { return is_dense(rows) && rows.offset() % 16 == 0; }

bool all_dense(std::initializer_list<Tensor> tensors) { return std::ranges::all_of(tensors, is_dense); }

/// Whether so few choices share a layer that sorting them would not pay.
bool are_few(int64_t tokens, int64_t chosen, int64_t count) {
  return chosen <= most_chosen && tokens * chosen <= std::min<int64_t>(count, 128);
}

ProductInput rows_of(const Tensor& x, int64_t rows, int64_t width) {
  return {.x = data<float>(x), .tokens = narrow(rows), .width = narrow(width)};
}

GroupedProduct sizes_of(const StackedLinear& stack, int64_t count) {
  const MatrixShape shape = matrix_shape(stack.weight);
  return {.dtype = shape.dtype,
          .unit_bytes = unit_shape(shape.dtype).bytes,
          .columns = shape.columns(),
          .rows = narrow(shape.rows / count)};
}

GroupedProduct product_of(const ProductInput& input, const StackedLinear& stack, int64_t count, const Tensor& out) {
  GroupedProduct product = sizes_of(stack, count);
  product.input = input;
  product.units = data<std::byte>(stack.weight);
  product.bias = data<float>(stack.bias);
  product.out = data<float>(out);
  return product;
}

RouteSource given_routes(const Routes& routes, int64_t chosen, int64_t count, const Fault& outside) {
  return {.count = narrow(count),
          .chosen = narrow(chosen),
          .experts = data<int32_t>(routes.experts),
          .weights = data<float>(routes.weights),
          .outside = outside};
}

Fault outside_fault(const Node& node, const Kernel& kernel) {
  return kernel.fault(formatted("{}: index {{0}} is outside a stack of {{1}} layers.", node.op->name));
}

void name_arithmetic(Kernel& kernel, const StackedLinear& stack) {
  kernel.arithmetic = arithmetic_of(stack.weight.dtype());
}

GroupedProduct gated_product(const ProductInput& input, const ExpertLayers& layers, const Tensor& out) {
  const ExpertAttributes& attributes = layers.attributes;
  GroupedProduct product = product_of(input, layers.gate, attributes.count, out);
  product.up_units = data<std::byte>(layers.up.weight);
  product.up_bias = data<float>(layers.up.bias);
  product.activation = attributes.activation;
  product.clamps = attributes.clamp.has_value();
  product.clamp = attributes.clamp.value_or(GateClamp());
  return product;
}

/// The experts' two products, and the memory between them.
class ExpertProducts {
 public:
  ExpertProducts(Kernel& kernel, const ExpertLayers& layers, int64_t choices)
      : layers_(layers),
        choices_(choices),
        hidden_(kernel.add_workspace(byte_size(DType::f32, choices * layers.down.weight.size(1)))) {
    name_arithmetic(kernel, layers.gate);
  }

  GroupedProduct gated(const ProductInput& input) const { return gated_product(input, layers_, hidden_); }

  GroupedProduct down(const Tensor& out) const {
    return product_of(rows_of(hidden_, choices_, layers_.down.weight.size(1)), layers_.down, layers_.attributes.count,
                      out);
  }

  void launch_few(const ProductInput& input, const RouteSource& source, const Tensor& residual, const Tensor& out,
                  const Stream& stream) const {
    multiply_choices(gated(input), source, stream);
    GroupedProduct product = down(out);
    product.residual = data<float>(residual);
    mix_choices(product, source, stream);
  }

 private:
  ExpertLayers layers_;
  int64_t choices_;
  Tensor hidden_;
};

/// The memory of sorted choices on their way through `stacks`, of which the last gives the results.
class Sorting {
 public:
  /// `gate` is what lies between them.
  Sorting(Kernel& kernel, int64_t choices, const ExpertAttributes& gate, const std::vector<StackedLinear>& stacks)
      : sizes_{.choices = narrow(choices), .layers = narrow(gate.count), .group_rows = chunk_group_rows},
        width_(narrow(stacks.back().weight.size(0) / gate.count)),
        places_(kernel.add_workspace(byte_size(DType::i32, 2 * choices))),
        results_(kernel.add_workspace(byte_size(DType::f32, choices * width_))) {
    const auto fits_halves = [](const StackedLinear& stack) {
      const DType dtype = stack.weight.dtype();
      return stack.weight.size(1) > 0 && half_order(dtype) && unit_shape(dtype).set == FormatSet::common;
    };
    const bool in_halves =
        kernel.properties().warpgroups && jobs_can_gate(gate.activation) && std::ranges::all_of(stacks, fits_halves);
    if (in_halves) {
      // A job's time grows slowly with its tokens, so most layers should need only one group.
      const auto generous = static_cast<uint64_t>(3 * choices / (2 * gate.count));
      sizes_.group_rows = narrow(std::clamp<int64_t>(std::bit_ceil(generous), least_band_tokens, most_band_tokens));
      scales_ = kernel.add_workspace(byte_size(DType::f32, choices + most_band_tokens));
      kernel.arithmetic = "f16";
    }
    int row_bytes = 0;
    for (const StackedLinear& stack : stacks) {
      const MatrixShape shape = matrix_shape(stack.weight);
      row_bytes = std::max(row_bytes, in_halves ? slabs_of(shape) * slab_bytes : shape.columns() * chunk_bytes);
    }
    chunks_ = kernel.add_workspace(choices * row_bytes);
    groups_ = kernel.add_workspace(most_groups(sizes_) * int64_t{sizeof(ChoiceGroup)});
  }

  const Tensor& results() const { return results_; }

  SortedChoices sort(const RouteSource& source, const Stream& stream) const {
    SortedChoices sorted = sizes_;
    sorted.chosen = source.chosen;
    sorted.places = data<int32_t>(places_);
    sorted.ranks = sorted.places + sorted.choices;
    sorted.groups = data<ChoiceGroup>(groups_);
    sorted.chunks = data<std::byte>(chunks_);
    sorted.scales = data<float>(scales_);
    sort_choices(sorted, source, stream);
    return sorted;
  }

  Gathering gathering(const Tensor& weights, const Tensor& residual, const Tensor& out) const {
    return {data<float>(results_), width_, data<float>(weights), data<float>(residual), data<float>(out)};
  }

 private:
  SortedChoices sizes_;
  int width_;
  Tensor places_;  // and their ranks
  Tensor groups_;
  Tensor results_;
  Tensor chunks_;
  Tensor scales_;
};

RouterProduct router_of(const Mixture& parts) {
  ProductInput input = rows_of(parts.x, parts.x.size(0), parts.x.size(1));
  input.norm_weight = data<float>(parts.norm_weight);
  input.epsilon = parts.epsilon;
  return {.input = input,
          .units = data<std::byte>(parts.router.weight),
          .bias = data<float>(parts.router.bias),
          .dtype = parts.router.weight.dtype(),
          .count = narrow(parts.layers.attributes.count)};
}

RouteSource routing_of(const Mixture& parts) {
  return {
      .count = narrow(parts.layers.attributes.count), .chosen = narrow(parts.routing.chosen), .routing = parts.routing};
}

bool add_one_token(const Mixture& parts, const Tensor& out, Kernel& kernel) {
  const int64_t count = parts.layers.attributes.count;
  const OneTokenMixture sizes = {.routes = routing_of(parts),
                                 .gated = sizes_of(parts.layers.gate, count),
                                 .down = sizes_of(parts.layers.down, count)};
  if (!can_mix_one_token(sizes, kernel.properties())) return false;
  name_arithmetic(kernel, parts.layers.gate);
  const Tensor mailbox = kernel.make_counters(mailbox_words(sizes));
  const Fault lost = kernel.fault("mixture: block {0} waited in vain for the others.");
  kernel.add_launch([=](const Stream& stream) {
    OneTokenMixture mixture = {.router = router_of(parts),
                               .routes = sizes.routes,
                               .gated = gated_product({}, parts.layers, {}),
                               .down = product_of({}, parts.layers.down, count, out),
                               .mailbox = data<uint32_t>(mailbox),
                               .lost = lost};
    mixture.routes.choice_bias = data<float>(parts.choice_bias);
    mixture.down.residual = data<float>(parts.residual);
    mix_one_token(mixture, stream);
  });
  return true;
}

}  // namespace

bool grouped_linear_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Routes routes = {.experts = node.inputs[1]};
  const StackedLinear stack = {node.inputs[2], node.inputs[3]};
  const Tensor& out = node.outputs[0];
  const auto count = node.get<int64_t>();
  if (!is_aligned(x) || !is_dense(routes.experts) || !fits(stack, count)) return false;
  if (x.size(0) == 0) return true;
  name_arithmetic(kernel, stack);
  std::optional<Sorting> sorting;
  if (kernel.properties().deterministic || !are_few(x.size(0), 1, count))
    sorting = Sorting(kernel, x.size(0), {.count = count}, {stack});
  kernel.add_launch([=, outside = outside_fault(node, kernel)](const Stream& stream) {
    const RouteSource source = given_routes(routes, 1, count, outside);
    const ProductInput input = rows_of(x, x.size(0), x.size(1));
    if (!sorting) return multiply_choices(product_of(input, stack, count, out), source, stream);
    const SortedChoices sorted = sorting->sort(source, stream);
    multiply_sorted(product_of(input, stack, count, sorting->results()), sorted, false, stream);
    gather_choices(sorting->gathering({}, {}, out), sorted, stream);
  });
  return true;
}

bool expert_mlp_kernel(const Node& node, Kernel& kernel) {
  const ExpertMlp parts = ExpertMlp::of(node);
  const int64_t tokens = parts.x.size(0);
  const int64_t chosen = parts.routes.experts.size(1);
  const int64_t count = parts.layers.attributes.count;
  if (!is_aligned(parts.x) || !all_dense({parts.routes.experts, parts.routes.weights, parts.residual}) ||
      !fits(parts.layers) || chosen == 0) {
    return false;
  }
  if (tokens == 0) return true;
  const ExpertProducts products(kernel, parts.layers, tokens * chosen);
  std::optional<Sorting> sorting;
  if (kernel.properties().deterministic || !are_few(tokens, chosen, count)) {
    sorting = Sorting(kernel, tokens * chosen, parts.layers.attributes, {parts.layers.gate, parts.layers.down});
  }
  kernel.add_launch([=, out = node.outputs[0], outside = outside_fault(node, kernel)](const Stream& stream) {
    const RouteSource source = given_routes(parts.routes, chosen, count, outside);
    const ProductInput input = rows_of(parts.x, tokens, parts.x.size(1));
    if (!sorting) return products.launch_few(input, source, parts.residual, out, stream);
    const SortedChoices sorted = sorting->sort(source, stream);
    multiply_sorted(products.gated(input), sorted, false, stream);
    multiply_sorted(products.down(sorting->results()), sorted, true, stream);
    gather_choices(sorting->gathering(parts.routes.weights, parts.residual, out), sorted, stream);
  });
  return true;
}

/// For decoding: one kernel where that will do, and otherwise three.
bool mixture_kernel(const Node& node, Kernel& kernel) {
  const Mixture parts = Mixture::of(node);
  const int64_t tokens = parts.x.size(0);
  const int64_t count = parts.layers.attributes.count;
  const Tensor& weight = parts.router.weight;
  if (!is_aligned(parts.x) || !is_aligned(parts.norm_weight) ||
      !all_dense({parts.router.bias, parts.choice_bias, parts.residual}) || !fits(parts.layers) ||
      weight.layout() != Layout::matrix || !is_float(weight.dtype()) || !can_route(count, parts.routing) ||
      tokens == 0 || !are_few(tokens, parts.routing.chosen, count)) {
    return false;
  }
  if (tokens == 1 && add_one_token(parts, node.outputs[0], kernel)) return true;
  const ExpertProducts products(kernel, parts.layers, tokens * parts.routing.chosen);
  const int logit_parts = router_parts(parts.x.size(1));
  const Tensor logits = kernel.add_workspace(byte_size(DType::f32, tokens * logit_parts * count));
  kernel.add_launch([=, out = node.outputs[0]](const Stream& stream) {
    RouterProduct router = router_of(parts);
    RouteSource source = routing_of(parts);
    source.choice_bias = data<float>(parts.choice_bias);
    source.logits = router.logits = data<float>(logits);
    source.parts = logit_parts;
    multiply_router(router, stream);
    products.launch_few(router.input, source, parts.residual, out, stream);
  });
  return true;
}

}  // namespace treadle::cuda
