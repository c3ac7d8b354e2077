// The ops "linear", "projection" and "grouped_linear", for repacked weights.
#include "treadle/ops/linalg/projection.h"

#include <algorithm>

#include "treadle/backends/webgpu/kernels/reduce.h"
#include "treadle/backends/webgpu/kernels/weights.h"
#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr int64_t few_tokens = 8;
constexpr int64_t few_tile_rows = 16;
constexpr size_t most_joined = 3;  // matrices of one dispatch
constexpr int64_t many_tile = 64;
constexpr int threads = 256;

/// A piece of a matrix, with its share of the bias and of the result.
struct Target {
  MatrixPiece piece;
  Tensor bias;
  Tensor y;
};

bool is_gated(const Projection& parts) { return parts.activation && parts.matrices.size() == 2; }

bool uses_int8(const Kernel& kernel, const Tensor& weight) {
  return kernel.properties().subgroups && is_quantized(weight.dtype());
}

/// What both shaders take: the format, the input, and what follows the product.
Dispatch start_product(std::string_view shader, const Kernel& kernel, const Tensor& weight, const Projection& parts,
                       const Tensor& residual) {
  Dispatch product(shader, threads);
  RowLayout(weight.dtype(), weight.size(1)).describe(product);
  const bool ragged = weight.size(1) % 4 != 0;
  return product.constant("INT8", uses_int8(kernel, weight))
      .constant("RAGGED", ragged)
      .tensor("x", parts.x,
              parts.x.dtype() == DType::i32 ? "vec4u"
              : ragged                      ? "f32"
                                            : "vec4f")
      .tensor("residual", residual)
      .number("tokens", parts.x.size(0))
      .number("activates", parts.activation.has_value())
      .number("activation", static_cast<int>(parts.activation.value_or(Activation())));
}

/// With `choices`, each token takes the rows of one of several layers that are stacked in each matrix.
void add_few(Kernel& kernel, const Projection& parts, std::span<const Target> targets, const Tensor& choices = {}) {
  const MatrixPiece& first = targets[0].piece;
  const bool gated = is_gated(parts);
  Dispatch product = start_product("few_tokens", kernel, first.weight, parts, first.share_of(parts.residual));
  int64_t tiles = 0;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [piece, bias, y] = targets[i];
    piece.bind(product, i);
    product.tensor(formatted("bias{}", i), bias)
        .tensor(formatted("y{}", i), y)
        .number(formatted("rows{}", i), y.size(1))
        .number(formatted("held{}", i), piece.rows)
        .number(formatted("pitch{}", i), y.strides()[0]);
    tiles = gated ? divide_up(y.size(1), few_tile_rows / 2) : tiles + divide_up(y.size(1), few_tile_rows);
  }
  kernel.add(product.constant("MATRICES", std::ssize(targets))
                 .tensor("norm", parts.norm_weight, "vec4f")
                 .real("epsilon", parts.norm ? parts.norm->epsilon : 0)
                 .number("gated", gated)
                 .tensor("choices", choices, "i32")
                 .number("layers", first.weight.size(0) / targets[0].y.size(1))
                 .number("first", first.first)
                 .fault("bad_choice", "grouped_linear: choice {0} is none of the {1} layers.")
                 .groups(tiles * parts.x.size(0)));
}

/// Matrices of one format share a dispatch. The pieces of a gate and of its partner come in pairs.
void add_few_joined(Kernel& kernel, const Projection& parts, std::vector<Target> targets, const Tensor& choices = {}) {
  const auto order = [&](const Target& target) {
    return std::pair(target.piece.weight.dtype(), is_gated(parts) ? target.piece.first : 0);
  };
  std::ranges::stable_sort(targets, {}, order);
  const size_t most = is_gated(parts) ? 2 : parts.residual.defined() || choices.defined() ? 1 : most_joined;
  for (size_t begin = 0, end = 0; begin < targets.size(); begin = end) {
    while (end < std::min(targets.size(), begin + most) && order(targets[end]) == order(targets[begin])) ++end;
    add_few(kernel, parts, std::span(targets).subspan(begin, end - begin), choices);
  }
}

Tensor add_rounding(Kernel& kernel, const Tensor& x) {
  const int64_t units = x.count() / 32;
  Tensor rounded = kernel.add_workspace({{x.size(0), x.size(1) / 32 * 12}, DType::i32});
  kernel.add(Dispatch("round_input")
                 .tensor("x", x, "vec4f")
                 .tensor("y", rounded, "vec4u")
                 .number("count", units)
                 .threads(units));
  return rounded;
}

/// A gate leaves its activations in the result, and its partner multiplies them.
void add_many(Kernel& kernel, const Projection& parts, const std::vector<Target>& targets) {
  Tensor rounded;
  for (size_t i = 0; i < targets.size(); ++i) {
    const auto& [piece, bias, y] = targets[i];
    const bool is_partner = is_gated(parts) && 2 * i >= targets.size();
    const bool is_gate = is_gated(parts) && !is_partner;
    const bool int8 = uses_int8(kernel, piece.weight);
    if (int8 && !rounded.defined()) rounded = add_rounding(kernel, parts.x);
    const Projection own = {.x = int8 ? rounded : parts.x, .activation = is_partner ? std::nullopt : parts.activation};
    Dispatch product =
        start_product("many_tokens", kernel, piece.weight, own, is_gate ? Tensor() : piece.share_of(parts.residual));
    piece.bind(product, 0);
    kernel.add(product.constant("MATRICES", 1)
                   .constant("HALF_TILE", kernel.properties().f16 && piece.weight.dtype() == DType::f16)
                   .tensor("bias", bias)
                   .tensor("y", y)
                   .number("rows", piece.rows)
                   .number("pitch", y.strides()[0])
                   .number("gated", is_partner)
                   .groups(divide_up(y.size(0), many_tile) * divide_up(piece.rows, many_tile)));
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
  parts.x = kernel.dense(parts.x, 16);
  parts.norm_weight = kernel.dense(parts.norm_weight, 16);
  parts.residual = kernel.dense(parts.residual);
  for (Projection::Matrix& matrix : parts.matrices) matrix.bias = kernel.dense(matrix.bias);
  if (uses_int8(kernel, parts.matrices[0].weight)) kernel.arithmetic = "int8";
}

}  // namespace

bool projection_kernel(const Node& node, Kernel& kernel) {
  Projection whole = Projection::of(node);
  if (!std::ranges::all_of(whole.matrices, is_repacked, &Projection::Matrix::weight)) return false;
  if (is_gated(whole) && whole.matrices[0].weight.dtype() != whole.matrices[1].weight.dtype()) return false;
  const int64_t tokens = whole.x.size(0);
  prepare_operands(kernel, whole, tokens <= few_tokens);

  // Logits may outgrow a binding.
  int64_t widest = 0;
  for (const Tensor& y : node.outputs) widest = std::max(widest, y.size(1));
  const int64_t most_tokens = kernel.properties().rows_per_binding(tokens, 4 * widest);
  for (int64_t begin = 0; begin < tokens; begin += most_tokens) {
    const auto own = [&](const Tensor& x) {
      return x.defined() ? x.slice(0, begin, std::min(tokens, begin + most_tokens)) : x;
    };
    Projection parts = whole;
    parts.x = own(whole.x);
    parts.residual = own(whole.residual);
    std::vector<Target> targets;
    for (size_t i = 0; i < parts.matrices.size(); ++i) {
      const Tensor y = own(node.outputs[std::min(i, node.outputs.size() - 1)]);
      for (const MatrixPiece& piece : pieces_of(parts.matrices[i].weight, kernel.properties())) {
        targets.push_back({piece, piece.share_of(parts.matrices[i].bias), piece.share_of(y)});
      }
    }
    if (tokens <= few_tokens) {
      add_few_joined(kernel, parts, std::move(targets));
    } else {
      add_many(kernel, parts, targets);
    }
  }
  return true;
}

bool grouped_linear_kernel(const Node& node, Kernel& kernel) {
  Projection parts = {.x = node.inputs[0], .matrices = {{node.inputs[2], node.inputs[3]}}};
  if (!is_repacked(node.inputs[2])) return false;
  prepare_operands(kernel, parts, true);
  std::vector<Target> targets;
  for (const MatrixPiece& piece : pieces_of(node.inputs[2], kernel.properties())) {
    targets.push_back({piece, piece.share_of(parts.matrices[0].bias), node.outputs[0]});
  }
  add_few_joined(kernel, parts, std::move(targets), kernel.dense(node.inputs[1]));
  return true;
}

}  // namespace treadle::webgpu
