#include "treadle/backends/webgpu/kernels/product.h"

#include <algorithm>
#include <map>

#include "treadle/backends/webgpu/kernels/few_plan.h"
#include "treadle/backends/webgpu/kernels/reduce.h"
#include "treadle/backends/webgpu/kernels/weights.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t few_tokens = 8;
constexpr size_t most_joined = 3;  // matrices of one dispatch
constexpr int threads = 256;
constexpr const char* bad_choice = "grouped_linear: choice {0} is none of the {1} layers.";

/// A piece of a matrix, with its share of the bias and of the result.
struct Target {
  MatrixPiece piece;
  Tensor bias;
  Tensor y;
};

bool is_gated(const Projection& parts) { return parts.activation && parts.matrices.size() == 2; }

/// What both shaders take.
Dispatch start_dispatch(Dispatch dispatch, const Kernel& kernel, const Product& product, const Target& target,
                        const Tensor& x) {
  const Tensor& weight = target.piece.weight;
  const GateClamp clamp = product.clamp.value_or(GateClamp());
  const bool ragged = weight.size(1) % 4 != 0;
  return dispatch.constant("INT8", uses_int8(kernel.properties(), weight))
      .constant("RAGGED", ragged)
      .tensor("x", x,
              x.dtype() == DType::i32 ? "vec4u"
              : ragged                ? "f32"
                                      : "vec4f")
      .tensor("choices", product.choices, "i32")
      .number("tokens", target.y.size(0))
      .number("repeats", product.repeats)
      .number("first", target.piece.first)
      .number("activation", static_cast<int>(product.parts.activation.value_or(Activation())))
      .number("clamps", product.clamp.has_value())
      .real("limit", clamp.limit)
      .real("alpha", clamp.alpha);
}

void add_few(Kernel& kernel, const Product& product, std::span<const Target> targets) {
  const Projection& parts = product.parts;
  const bool gated = is_gated(parts);
  const Tensor& weight = targets[0].piece.weight;
  const int64_t tokens = targets[0].y.size(0);
  int64_t rows = 0;
  for (const Target& target : targets.first(gated ? 1 : targets.size())) rows += target.y.size(1);
  if (rows * tokens == 0) return;
  const FewPlan plan(kernel.properties(), weight, {.tokens = tokens, .rows = rows, .is_gated = gated});
  Dispatch dispatch = start_dispatch(Dispatch("few_tokens", plan.threads), kernel, product, targets[0], parts.x);
  int64_t tiles = 0;
  bool is_mixed = false;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [piece, bias, y] = targets[i];
    const int64_t own_tiles = divide_up(y.size(1), plan.tile_rows);
    piece.bind(dispatch, i);
    dispatch.tensor(formatted("bias{}", i), bias)
        .tensor(formatted("y{}", i), y)
        .number(formatted("rows{}", i), y.size(1))
        .number(formatted("tiles{}", i), own_tiles)
        .number(formatted("held{}", i), piece.rows)
        .number(formatted("pitch{}", i), y.strides()[0]);
    tiles = gated ? own_tiles : tiles + own_tiles;
    is_mixed = is_mixed || piece.weight.dtype() != weight.dtype();
  }
  plan.describe(dispatch);
  kernel.add(dispatch.fix_numbers(plan.is_large && parts.x.size(0) == 1)
                 .constant("MATRICES", std::ssize(targets))
                 .constant("FORMATS", is_mixed ? std::ssize(targets) : 1)
                 .tensor("norm", parts.norm_weight, "vec4f")
                 .tensor("residual", targets[0].piece.share_of(parts.residual))
                 .real("epsilon", parts.norm ? parts.norm->epsilon : 0)
                 .number("activates", parts.activation.has_value())
                 .number("gated", gated)
                 .number("layers", product.layers)
                 .fault("bad_choice", bad_choice)
                 .groups(tiles * tokens));
}

/// Matrices share a dispatch if they have one format, or all take int8. The pieces of a gate and of its partner come in
/// pairs.
void add_few_joined(Kernel& kernel, const Product& product, const std::vector<Target>& targets) {
  const bool gated = is_gated(product.parts);
  std::map<std::pair<DType, int64_t>, std::vector<Target>> kinds;
  for (const Target& one : targets) {
    const DType kind = uses_int8(kernel.properties(), one.piece.weight) ? DType::i8 : one.piece.weight.dtype();
    kinds[{kind, gated ? one.piece.first : 0}].push_back(one);
  }
  const size_t most = gated ? 2 : product.parts.residual.defined() || product.choices.defined() ? 1 : most_joined;
  for (const auto& [kind, alike] : kinds) {
    for (size_t begin = 0; begin < alike.size(); begin += most) {
      add_few(kernel, product, std::span(alike).subspan(begin, std::min(most, alike.size() - begin)));
    }
  }
}

Tensor add_rounding(Kernel& kernel, const Tensor& x) {
  const int64_t units = x.count() / 32;
  Tensor rounded = kernel.add_workspace({{units, 12}, DType::i32});
  kernel.add(Dispatch("round_input")
                 .tensor("x", x, "vec4f")
                 .tensor("y", rounded, "vec4u")
                 .number("count", units)
                 .threads(units));
  return rounded;
}

/// A gate leaves its activations in the result, and its partner multiplies them.
void add_many(Kernel& kernel, const Product& product, const std::vector<Target>& targets) {
  const Projection& parts = product.parts;
  Tensor rounded;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [piece, bias, y] = targets[i];
    const bool is_partner = is_gated(parts) && 2 * i >= targets.size();
    const bool is_gate = is_gated(parts) && !is_partner;
    const bool int8 = uses_int8(kernel.properties(), piece.weight);
    if (int8 && !rounded.defined()) rounded = add_rounding(kernel, parts.x);
    const int64_t token_tiles = divide_up(product.order.defined() ? product.order.count() : y.size(0), product_tile);
    Dispatch dispatch =
        start_dispatch(Dispatch("many_tokens", threads), kernel, product, targets[i], int8 ? rounded : parts.x);
    piece.bind(dispatch, 0);
    kernel.add(dispatch.constant("MATRICES", 1)
                   .constant("HALF_TILE", kernel.properties().f16 && piece.weight.dtype() == DType::f16)
                   .tensor("bias", bias)
                   .tensor("residual", is_gate ? Tensor() : piece.share_of(parts.residual))
                   .tensor("order", product.order, "u32")
                   .tensor("y", y)
                   .number("rows", y.size(1))
                   .number("held", piece.rows)
                   .number("pitch", y.strides()[0])
                   .number("activates", parts.activation && !is_partner)
                   .number("gated", is_partner)
                   .number("token_tiles", token_tiles)
                   .groups(token_tiles * divide_up(y.size(1), product_tile)));
  }
}

/// Makes the operands dense, and the norm a dispatch of its own unless few_tokens.wgsl can apply it.
void prepare_operands(Kernel& kernel, Projection& parts, bool are_few) {
  const bool is_simple = parts.norm && !parts.norm->centered && !parts.norm_bias.defined() && parts.x.size(1) % 4 == 0;
  if (parts.norm && !(are_few && is_simple)) {
    const Tensor normed = kernel.add_workspace({parts.x.shape()});
    add_norm(kernel, parts.x, parts.norm_weight, parts.norm_bias, *parts.norm, normed);
    parts.x = normed;
    parts.norm_weight = {};
  }
  parts.x = kernel.dense(parts.x, vector_bytes);
  parts.norm_weight = kernel.dense(parts.norm_weight, vector_bytes);
  parts.residual = kernel.dense(parts.residual);
  for (Projection::Matrix& matrix : parts.matrices) matrix.bias = kernel.dense(matrix.bias);
}

}  // namespace

bool can_multiply(const Projection& parts) {
  return std::ranges::all_of(parts.matrices, is_repacked, &Projection::Matrix::weight) &&
         (!is_gated(parts) || parts.matrices[0].weight.dtype() == parts.matrices[1].weight.dtype());
}

Tensor add_ordering(Kernel& kernel, const Tensor& choices, int64_t layers) {
  if (choices.count() <= few_tokens * layers) return {};
  const int64_t tiles = choices.count() / product_tile + layers;
  Tensor order = kernel.add_workspace({{tiles * product_tile}, DType::i32});
  kernel.add(Dispatch("sort_choices", threads)
                 .tensor("choices", choices)
                 .tensor("order", order, "u32")
                 .number("tokens", choices.count())
                 .number("layers", layers)
                 .number("tiles", tiles)
                 .fault("bad_choice", bad_choice)
                 .groups(layers));
  return order;
}

void add_product(Kernel& kernel, Product product) {
  const bool is_stacked = product.choices.defined();
  const bool are_few = is_stacked ? !product.order.defined() : product.parts.x.size(0) <= few_tokens;
  prepare_operands(kernel, product.parts, are_few);
  const std::vector<Projection::Matrix>& matrices = product.parts.matrices;
  if (uses_int8(kernel.properties(), matrices[0].weight)) kernel.arithmetic = "int8";
  std::vector<Target> targets;
  for (size_t i = 0; i < matrices.size(); ++i) {
    const Tensor& y = product.outputs[std::min(i, product.outputs.size() - 1)];
    for (const MatrixPiece& piece : pieces_of(matrices[i].weight, kernel.properties())) {
      targets.push_back({piece, piece.share_of(matrices[i].bias), is_stacked ? y : piece.share_of(y)});
    }
  }
  if (are_few) {
    add_few_joined(kernel, product, targets);
  } else {
    add_many(kernel, product, targets);
  }
}

}  // namespace treadle::webgpu
