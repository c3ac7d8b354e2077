// The ops "projection" and "linear". The matrices are grouped by the kernels that take them, and the input is prepared
// for each group.
#include "treadle/ops/linalg/projection.h"

#include <algorithm>
#include <map>

#include "treadle/backends/cuda/linalg/half_product.h"
#include "treadle/backends/cuda/linalg/weights.h"
#include "treadle/ops/training/bf16_compute.h"

namespace treadle::cuda {
namespace {

// `multiply_many` has too few blocks for so few tokens, and takes as long as four passes of `multiply_few`.
constexpr int most_passes = 3;

bool is_gated(const Projection& parts) { return parts.activation && parts.matrices.size() == 2; }

bool is_supported(const Projection& parts) {
  const auto fits = [](const Projection::Matrix& matrix) { return has_units(matrix.weight) && is_dense(matrix.bias); };
  const auto is_quantized_matrix = [](const Projection::Matrix& matrix) { return is_quantized(matrix.weight.dtype()); };
  const size_t offsets = parts.x.offset() | parts.norm_weight.offset() | parts.norm_bias.offset();
  if (offsets % 16 != 0 && std::ranges::any_of(parts.matrices, is_quantized_matrix)) return false;
  if (is_gated(parts) && parts.matrices[0].weight.dtype() != parts.matrices[1].weight.dtype()) return false;
  return parts.matrices.size() <= most_product_matrices && is_dense(parts.x) && is_dense(parts.norm_weight) &&
         is_dense(parts.norm_bias) && is_dense(parts.residual) && std::ranges::all_of(parts.matrices, fits);
}

ProductInput input_of(const Projection& parts) {
  const NormAttributes norm = parts.norm.value_or(NormAttributes());
  return {.x = data<float>(parts.x),
          .tokens = static_cast<int>(parts.x.size(0)),
          .width = static_cast<int>(parts.x.size(1)),
          .norm_weight = data<float>(parts.norm_weight),
          .norm_bias = data<float>(parts.norm_bias),
          .epsilon = norm.epsilon,
          .centered = norm.centered};
}

/// Some of a projection's matrices.
struct Operands {
  Projection parts;
  std::vector<Tensor> outputs;
  std::vector<Tensor> units;  // of each matrix
  std::map<Form, Tensor> chunks;
};

Product product_of(const Operands& operands) {
  const Projection& parts = operands.parts;
  Product product = {.input = input_of(parts),
                     .activates = parts.activation.has_value(),
                     .activation = parts.activation.value_or(Activation()),
                     .residual = data<float>(parts.residual),
                     .frozen = std::ranges::all_of(parts.matrices, [](const Projection::Matrix& matrix) {
                       return matrix.weight.layout() == Layout::matrix;
                     })};
  for (size_t i = 0; i < operands.outputs.size(); ++i) {
    const MatrixShape shape = matrix_shape(parts.matrices[i].weight);
    const UnitShape unit = unit_shape(shape.dtype);
    product.matrices[product.matrix_count++] = {
        .units = data<std::byte>(operands.units[i]),
        .up_units = is_gated(parts) ? data<std::byte>(operands.units[1]) : nullptr,
        .bias = data<float>(parts.matrices[i].bias),
        .up_bias = is_gated(parts) ? data<float>(parts.matrices[1].bias) : nullptr,
        .chunks = operands.chunks.empty() ? nullptr : data<std::byte>(operands.chunks.at(unit.form)),
        .out = data<float>(operands.outputs[i]),
        .rows = static_cast<int>(shape.rows),
        .dtype = shape.dtype,
        .unit_bytes = unit.bytes,
        .columns = shape.columns()};
  }
  return product;
}

Product of_tokens(Product product, int64_t begin, int64_t end) {
  product.input.x += begin * product.input.width;
  product.input.tokens = static_cast<int>(end - begin);
  if (product.residual != nullptr) product.residual += begin * product.matrices[0].rows;
  for (ProductMatrix& matrix : product.matrices) matrix.out += begin * matrix.rows;
  return product;
}

Product of_set(Product product, FormatSet set) {
  const auto is_outside = [&](const ProductMatrix& matrix) { return unit_shape(matrix.dtype).set != set; };
  const ProductMatrix* end = std::remove_if(product.matrices, product.matrices + product.matrix_count, is_outside);
  product.matrix_count = static_cast<int>(end - product.matrices);
  return product;
}

void multiply_by_set(const Product& product, const Stream& stream) {
  const bool few = product.input.tokens <= few_tokens && !stream.properties.deterministic;
  for (const FormatSet set : {FormatSet::common, FormatSet::extra}) {
    const Product part = of_set(product, set);
    if (part.matrix_count > 0) (few ? multiply_few : multiply_many)(part, stream);
  }
}

/// A kernel that turns the input into chunks, unless there is one token, and one that multiplies for each set of
/// formats.
void add_chunk_product(Operands operands, Kernel& kernel) {
  const Projection& parts = operands.parts;
  const int64_t tokens = parts.x.size(0);
  const bool few = tokens <= most_passes * few_tokens && !kernel.properties().deterministic;
  const bool needs_chunks =
      !few || !makes_own_chunks(tokens, parts.norm && parts.norm->centered, parts.norm_bias.defined());
  for (const Projection::Matrix& matrix : parts.matrices) {
    const Form form = unit_shape(matrix.weight.dtype()).form;
    if (!needs_chunks || operands.chunks.contains(form)) continue;
    operands.chunks[form] = kernel.add_workspace(matrix_shape(matrix.weight).columns() * tokens * chunk_bytes);
  }
  kernel.arithmetic = arithmetic_of(parts.matrices[0].weight.dtype());
  const int passes = few ? divide_up<int>(tokens, few_tokens) : 1;
  kernel.add_launch([operands, tokens, passes](const Stream& stream) {
    const Product whole = product_of(operands);
    for (int pass = 0; pass < passes; ++pass) {
      const Product product = of_tokens(whole, tokens * pass / passes, tokens * (pass + 1) / passes);
      for (const auto& [form, chunks] : operands.chunks)
        make_chunks(product.input, form, data<std::byte>(chunks), stream);
      multiply_by_set(product, stream);
    }
  });
}

void add_half_product(const Operands& operands, HalfOrder order, Kernel& kernel) {
  const Projection& parts = operands.parts;
  const auto tokens = static_cast<int>(parts.x.size(0));
  const MatrixShape shape = matrix_shape(parts.matrices[0].weight);
  HalfShape whole = {.matrix = shape, .tokens = tokens, .activation = parts.activation, .gated = is_gated(parts)};
  for (const Tensor& out : operands.outputs) whole.bands += bands_of(static_cast<int>(out.size(1)), whole.gated);
  const HalfPlan plan = plan_halves(whole, kernel.properties());
  const int slab_count = slabs_of(shape);
  const Tensor slabs = kernel.add_workspace(int64_t{slab_count} * tokens * slab_bytes);
  const Tensor scales = kernel.add_workspace((tokens + most_band_tokens) * int64_t{sizeof(float)});
  const Tensor part_sums = plan.finishes ? Tensor() : kernel.add_workspace(part_sum_bytes(plan, tokens));
  kernel.arithmetic = "f16";
  kernel.add_launch([=](const Stream& stream) {
    const HalfInput input = {data<std::byte>(slabs), data<float>(scales), slab_count, order};
    multiply_halves({product_of(operands), plan, input, data<float>(part_sums)}, stream);
  });
}

}  // namespace

bool projection_kernel(const Node& node, Kernel& kernel) {
  const Projection parts = Projection::of(node);
  if (!is_supported(parts)) return false;
  if (Bf16Compute::is_on()) return false;  // for "bf16_product"
  if (parts.x.size(0) == 0) return true;
  const Properties& properties = kernel.properties();
  const bool in_halves =
      properties.warpgroups && parts.x.size(1) > 0 && (parts.x.size(0) > few_tokens || properties.deterministic);

  using HalfKind = std::pair<HalfOrder, FormatSet>;
  std::map<std::optional<HalfKind>, Operands> groups;
  for (size_t i = 0; i < parts.matrices.size(); ++i) {
    const Tensor& weight = parts.matrices[i].weight;
    if (weight.size(0) == 0) continue;
    std::optional<HalfKind> kind;
    if (const auto order = half_order(weight.dtype()); order && in_halves)
      kind = {*order, unit_shape(weight.dtype()).set};
    const auto [entry, is_new] = groups.try_emplace(kind, parts);
    Operands& group = entry->second;
    if (is_new) group.parts.matrices.clear();
    group.parts.matrices.push_back(parts.matrices[i]);
    group.units.push_back(units_of(weight, kernel));
    if (i < node.outputs.size()) group.outputs.push_back(node.outputs[i]);
  }
  for (const auto& [kind, group] : groups) {
    if (kind) {
      add_half_product(group, kind->first, kernel);
    } else {
      add_chunk_product(group, kernel);
    }
  }
  return true;
}

}  // namespace treadle::cuda
