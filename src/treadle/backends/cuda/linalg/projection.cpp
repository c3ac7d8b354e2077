// The ops "projection" and "linear": a kernel that turns the input into chunks, unless there is one token, and one that
// multiplies for each set of formats.
#include "treadle/ops/linalg/projection.h"

#include <algorithm>
#include <map>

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
    if (shape.rows == 0) continue;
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
  for (const FormatSet set : {FormatSet::common, FormatSet::extra}) {
    const Product part = of_set(product, set);
    if (part.matrix_count > 0) (part.input.tokens <= few_tokens ? multiply_few : multiply_many)(part, stream);
  }
}

}  // namespace

bool projection_kernel(const Node& node, Kernel& kernel) {
  Operands operands = {.parts = Projection::of(node), .outputs = node.outputs};
  const Projection& parts = operands.parts;
  if (!is_supported(parts)) return false;
  if (Bf16Compute::is_on()) return false;  // for "bf16_product"
  const int64_t tokens = parts.x.size(0);
  if (tokens == 0) return true;
  kernel.arithmetic = arithmetic_of(parts.matrices[0].weight.dtype());

  const bool needs_chunks = !makes_own_chunks(tokens, parts.norm && parts.norm->centered, parts.norm_bias.defined());
  for (const Projection::Matrix& matrix : parts.matrices) {
    operands.units.push_back(units_of(matrix.weight, kernel));
    const Form form = unit_shape(matrix.weight.dtype()).form;
    if (!needs_chunks || operands.chunks.contains(form)) continue;
    operands.chunks[form] = kernel.add_workspace(matrix_shape(matrix.weight).columns() * tokens * chunk_bytes);
  }
  kernel.add_launch([operands, tokens](const Stream& stream) {
    const Product whole = product_of(operands);
    const int passes = tokens <= most_passes * few_tokens ? divide_up<int>(tokens, few_tokens) : 1;
    for (int pass = 0; pass < passes && whole.matrix_count > 0; ++pass) {
      const Product product = of_tokens(whole, tokens * pass / passes, tokens * (pass + 1) / passes);
      for (const auto& [form, chunks] : operands.chunks)
        make_chunks(product.input, form, data<std::byte>(chunks), stream);
      multiply_by_set(product, stream);
    }
  });
  return true;
}

}  // namespace treadle::cuda
