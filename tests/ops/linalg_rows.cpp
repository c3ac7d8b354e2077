#include <cmath>

#include <ranges>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/projection.h"

namespace treadle::testing {
namespace {

constexpr double float_tolerance = 1e-5;
constexpr double rounded_tolerance = 0.015;  // where activations are rounded to 8 bits

/// From 9 tokens on, Hopper multiplies in f16, where a rounding changes a number by at most 2^-11. That happens to the
/// input. A block format's scale and weight are rounded too, and where there is a minimum, the weight is the difference
/// of two rounded terms of twice its size. The errors are independent, so they add as squares.
double warpgroup_tolerance(int64_t tokens, DType dtype) {
  if (tokens <= 8 || dtype == DType::f32) return 0;
  return is_float(dtype) ? 0.0005 : 0.0015;
}

/// Activations that 8 bits hold exactly: small multiples of a power of two, with one 127 in every 32.
Array exact_activations(Random& random, int64_t tokens, int64_t width) {
  std::vector<double> values = random.integers({tokens, width}, -60, 60).values;
  for (size_t at = 0; at + 32 <= values.size(); at += 32)
    values[at + random.below(32)] = random.below(2) == 0 ? 127 : -127;
  for (double& value : values) value /= 64;
  return array_of({tokens, width}, values);
}

Tensor one_token(const Tensor& x, int64_t token) { return x.defined() ? x.slice(0, token, token + 1) : x; }

Array batched_product(const Array& a, const Array& b, const Shape& batch) {
  const int64_t rows = a.size(-2);
  const int64_t inner = a.size(-1);
  const int64_t columns = b.size(-1);
  const Array left = reference::broadcast(a, {batch[0], batch[1], rows, inner});
  const Array right = reference::broadcast(b, {batch[0], batch[1], inner, columns});
  return reference::generate({batch[0], batch[1], rows, columns}, DType::f32, [&](int64_t i) {
    double total = 0;
    for (int64_t k = 0; k < inner; ++k)
      total += left[i / columns * inner + k] * right[(i / columns / rows * inner + k) * columns + i % columns];
    return total;
  });
}

OP_TABLE(Matmul) {
  const Shape sizes[] = {{1, 1, 1}, {5, 7, 3}, {9, 67, 21}, {0, 4, 3}, {3, 0, 9}, {3, 4, 0}};  // rows, inner, columns
  for (const Shape& size : sizes) {
    const Array a = random.uniform({2, 1, size[0], size[1]});
    const Array b = random.uniform({3, size[1], size[2]});
    rows.push_back({.op = "matmul",
                    .label = to_string(size),
                    .inputs = {a, b},
                    .call = [](const Tensors& in) -> Tensors { return {matmul(in[0], in[1])}; },
                    .reference = [](const Arrays& in) -> Arrays { return {batched_product(in[0], in[1], {2, 3})}; },
                    .tolerance = 1e-6});
    const Array a_stored = reference::transpose(a, 2, 3);
    const Array b_stored = reference::transpose(b, 0, 2);
    rows.push_back(
        {.op = "matmul",
         .label = "strided " + to_string(size),
         .inputs = {array_of(a_stored.shape, a_stored.values), array_of(b_stored.shape, b_stored.values)},
         .call = [](const Tensors& in) -> Tensors { return {matmul(in[0].transpose(2, 3), in[1].transpose(0, 2))}; },
         .reference = [](const Arrays& in) -> Arrays {
           return {batched_product(reference::transpose(in[0], 2, 3), reference::transpose(in[1], 0, 2), {2, 3})};
         },
         .tolerance = 1e-6});
  }
  rows.push_back({.op = "matmul",
                  .label = "one matrix for a batch",
                  .inputs = {random.uniform({2, 3, 5, 7}), random.uniform({7, 4})},
                  .call = [](const Tensors& in) -> Tensors { return {matmul(in[0], in[1])}; },
                  .reference = [](const Arrays& in) -> Arrays { return {batched_product(in[0], in[1], {2, 3})}; },
                  .tolerance = 1e-6});
}

/// The inputs are x, weight and bias.
Row linear_row(std::string_view label, Arrays inputs, double tolerance = float_tolerance) {
  const double in_halves = warpgroup_tolerance(inputs[0].size(0), inputs[1].dtype);
  return {.op = "linear",
          .label = formatted("{}: {} tokens, {} {}", label, inputs[0].size(0), name(inputs[1].dtype),
                             to_string(inputs[1].shape)),
          .inputs = std::move(inputs),
          .call = [](const Tensors& in) -> Tensors { return {linear(in[0], in[1], in[2])}; },
          .reference = [](const Arrays& in) -> Arrays { return {reference::linear(in[0], in[1], in[2])}; },
          .tolerance = tolerance,
          .alone = [](const Tensors& in, int64_t token) -> Tensors {
            return {linear(one_token(in[0], token), in[1], in[2])};
          },
          .warpgroup_tolerance = in_halves};
}

OP_TABLE(LinearSizes) {
  for (const DType dtype : weight_formats) {
    const int64_t width = block_values(dtype) == 256 ? 512 : 96;
    const Array weight = random.weight({19, width}, dtype).placed(Placement::matrix);
    for (const int64_t tokens : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 13}) {
      const Array bias = tokens % 2 == 0 ? random.uniform({19}) : Array();
      rows.push_back(linear_row("exact", {exact_activations(random, tokens, width), weight, bias}));
      rows.back().alone = nullptr;  // rounding tells more, below
    }
    rows.push_back(linear_row(
        "no rows", {random.uniform({2, width}), random.weight({0, width}, dtype).placed(Placement::matrix), {}}));
    if (is_float(dtype))
      rows.push_back(
          linear_row("narrow", {random.uniform({5, 7}), random.weight({33, 7}, dtype).placed(Placement::matrix), {}}));
  }
}

OP_TABLE(LinearFormats) {
  for (const DType dtype : weight_formats) {
    const int64_t width = block_values(dtype) == 256 ? 256 : 576;
    const double tolerance = is_float(dtype) ? float_tolerance : rounded_tolerance;
    const Array plain = random.weight({37, width}, dtype);
    const Array weight = plain.placed(Placement::matrix);
    const Array bias = random.uniform({37}, -0.1, 0.1);
    for (const int64_t tokens : {7, 70})
      rows.push_back(linear_row("random", {random.uniform({tokens, width}), weight, bias}, tolerance));
    rows.push_back(linear_row("plain weight", {exact_activations(random, 3, width), plain, bias}));
    for (const int64_t tokens : {3, 13}) {
      const Array outliers = random.uniform({tokens, width}).with(5, 70000).with(width + 41, NAN);
      rows.push_back(linear_row("70,000 and NaN", {outliers, weight, {}}, tolerance));
    }
    rows.push_back(linear_row("zeros", {random.uniform({2, width}, 0, 0), weight, bias}));
  }
  rows.push_back(linear_row(
      "many rows",
      {exact_activations(random, 10, 256), random.weight({301, 256}, DType::q4_k).placed(Placement::matrix), {}}));
  rows.push_back(linear_row(
      "long rows",
      {exact_activations(random, 10, 4352), random.weight({17, 4352}, DType::q6_k).placed(Placement::matrix), {}}));
  // More than a quarter of a second-level cache, so the columns are taken in slices.
  for (const DType dtype : {DType::q4_k, DType::q2_k}) {
    rows.push_back(linear_row(
        "long rows",
        {exact_activations(random, 130, 3072), random.weight({33, 3072}, dtype).placed(Placement::matrix), {}}));
    rows.back().alone = nullptr;
  }

  Row strided = linear_row(
      "strided x", {random.uniform({24, 24}), random.weight({9, 24}, DType::f16).placed(Placement::matrix), {}});
  strided.call = [](const Tensors& in) -> Tensors { return {linear(in[0].transpose(0, 1), in[1])}; };
  strided.reference = [](const Arrays& in) -> Arrays {
    return {reference::linear(reference::transpose(in[0], 0, 1), in[1], {})};
  };
  strided.alone = nullptr;
  rows.push_back(strided);
}

// All products have one sign and the greatest size, which overflows a 16-bit sum that is kept too long.
OP_TABLE(LinearExtremeCodes) {
  constexpr int64_t width = 512;
  const auto activations = [](int64_t tokens, double (*magnitude)(int64_t)) {
    const auto value = [&](int64_t i) { return i / width % 2 == 0 ? magnitude(i) : -magnitude(i); };
    return array_of({tokens, width}, reference::generate({tokens, width}, DType::f32, value).values);
  };
  const auto constant = [](int64_t) { return 127.0; };
  // Each 16 add up to 1,023. Past that, a kernel may round more coarsely to keep its sums in range.
  const auto heaviest_exact = [](int64_t i) { return i % 16 == 0 ? 127.0 : i % 16 == 1 ? 56.0 : 60.0; };
  for (const DType dtype : weight_formats) {
    if (is_float(dtype)) continue;
    const Array weight = extreme_blocks(width, dtype).placed(Placement::matrix);
    for (const int64_t tokens : {2, 13}) {
      rows.push_back(linear_row("constant", {activations(tokens, constant), weight, {}}, rounded_tolerance));
      rows.push_back(linear_row("heavy", {activations(tokens, heaviest_exact), weight, {}}));
    }
  }
}

struct ProjectionCase {
  int64_t tokens = 0;
  std::vector<DType> formats;  // of each matrix
  std::optional<NormAttributes> norm;
  bool biased = false;
  std::optional<Activation> activation;
  bool residual = false;
  int64_t width = 256;
  int64_t out = 41;  // of the first matrix
};

// A projection row's inputs: x, residual, norm weight, norm bias, and then each weight and its bias.
constexpr size_t first_matrix = 4;

Tensors call_projection(const ProjectionCase& parts, const Tensors& in) {
  Projection projection{.x = in[0],
                        .norm = parts.norm,
                        .norm_weight = in[2],
                        .norm_bias = in[3],
                        .activation = parts.activation,
                        .residual = in[1]};
  for (size_t i = first_matrix; i < in.size(); i += 2) projection.matrices.push_back({in[i], in[i + 1]});
  return project(projection);
}

Arrays project_in_float64(const ProjectionCase& parts, const Arrays& in) {
  const Array h = parts.norm ? reference::normalize(in[0], in[2], in[3], *parts.norm) : in[0];
  Arrays y;
  for (size_t i = first_matrix; i < in.size(); i += 2) y.push_back(reference::linear(h, in[i], in[i + 1]));
  if (parts.activation) y = {reference::activate(y[0], *parts.activation, y.size() > 1 ? y[1] : Array())};
  for (size_t i = 0; i < in[1].values.size(); ++i) y[0].values[i] += in[1].values[i];
  return y;
}

Row projection_row(Random& random, const ProjectionCase& parts) {
  const int64_t width = parts.width;
  const int64_t out = parts.out;
  const auto optional = [&](bool present, const Shape& shape) { return present ? random.uniform(shape) : Array(); };
  Arrays inputs = {
      parts.norm ? random.uniform({parts.tokens, width}, -2, 3) : exact_activations(random, parts.tokens, width),
      optional(parts.residual, {parts.tokens, out}), parts.norm ? random.uniform({width}, 0.75, 1.25) : Array(),
      optional(parts.norm && parts.biased, {width})};
  std::string formats;
  bool rounded = false;  // a norm's output is not exact in 8 bits
  double in_halves = 0;
  int64_t rows = out;
  for (const DType dtype : parts.formats) {
    inputs.push_back(random.weight({rows, width}, dtype).placed(Placement::matrix));
    inputs.push_back(optional(parts.biased, {rows}));
    if (!parts.activation) rows -= 13;
    formats += formatted(" {}", name(dtype));
    rounded = rounded || (parts.norm && is_quantized(dtype));
    in_halves = std::max(in_halves, warpgroup_tolerance(parts.tokens, dtype));
  }
  return {.op = "projection",
          .label = formatted("{} tokens,{}, norm {}, biased {}, activation {}, residual {}", parts.tokens, formats,
                             parts.norm ? (parts.norm->centered ? "layer" : "rms") : "none", parts.biased,
                             parts.activation ? static_cast<int>(*parts.activation) : -1, parts.residual),
          .inputs = std::move(inputs),
          .call = [=](const Tensors& in) { return call_projection(parts, in); },
          .reference = [=](const Arrays& in) { return project_in_float64(parts, in); },
          .tolerance = (rounded ? rounded_tolerance : float_tolerance) * (parts.activation ? 3 : 1),
          .alone =
              [=](Tensors in, int64_t token) {
                in[0] = one_token(in[0], token);
                in[1] = one_token(in[1], token);
                return call_projection(parts, in);
              },
          .warpgroup_tolerance = in_halves * (parts.activation ? 3 : 1)};
}

/// Every combination of parts, with the number of matrices but not yet their formats.
std::vector<ProjectionCase> projection_combinations() {
  const std::optional<NormAttributes> norms[] = {std::nullopt, NormAttributes{}, NormAttributes{.centered = true}};
  std::vector<ProjectionCase> cases;
  for (const auto& norm : norms) {
    for (const bool biased : {false, true}) {
      const auto add = [&](size_t matrices, bool activated, bool residual) {
        cases.push_back(
            {.formats = std::vector<DType>(matrices), .norm = norm, .biased = biased, .residual = residual});
        if (activated) cases.back().activation = static_cast<Activation>(cases.size() % 4);
      };
      add(3, false, false);
      for (const bool residual : {false, true}) {
        add(1, false, residual);
        add(1, true, residual);
        add(2, true, residual);
      }
    }
  }
  return cases;
}

OP_TABLE(Projection) {
  constexpr int64_t float_formats = 3;    // the first of weight_formats, which allow a tight tolerance behind a norm
  constexpr int64_t common_formats = 12;  // which share their kernels on CUDA
  const int64_t token_counts[] = {1, 2, 5, 9, 13};
  for (ProjectionCase parts : projection_combinations()) {
    for (const int64_t choices : {float_formats, common_formats}) {
      parts.tokens = token_counts[rows.size() % std::size(token_counts)];
      for (DType& dtype : parts.formats) dtype = weight_formats[random.below(choices)];
      rows.push_back(projection_row(random, parts));
    }
  }
  // One token reads the two matrices side by side.
  for (const DType dtype : weight_formats | std::views::drop(common_formats)) {
    rows.push_back(projection_row(random, {.tokens = 1, .formats = {dtype, dtype}, .activation = Activation::silu}));
  }
  for (const int64_t tokens : {0, 70}) {
    rows.push_back(projection_row(
        random, {.tokens = tokens, .formats = {DType::q4_k, DType::q8_0, DType::q6_k}, .norm = NormAttributes{}}));
    rows.push_back(projection_row(
        random,
        {.tokens = tokens, .formats = {DType::q4_k, DType::q4_k}, .activation = Activation::silu, .residual = true}));
  }
  Row poisoned = projection_row(random, {.tokens = 3, .formats = {DType::q4_0}, .activation = Activation::relu});
  poisoned.label += ", a NaN";
  poisoned.inputs[0] = poisoned.inputs[0].with(300, NAN);
  rows.push_back(poisoned);
}

// On Hopper, these end within a band of rows and within each size of a run of tokens, with whole and with cut columns.
OP_TABLE(ProjectionInBands) {
  using enum DType;
  const NormAttributes layer_norm = {.centered = true};
  const ProjectionCase cases[] = {
      {.tokens = 15, .formats = {q4_k, q5_k, q6_k}, .biased = true, .width = 2816, .out = 270},
      {.tokens = 27, .formats = {q5_0, q5_0}, .activation = Activation::silu, .residual = true, .width = 2080},
      {.tokens = 50, .formats = {q8_0}, .biased = true, .residual = true, .width = 288, .out = 277},
      {.tokens = 139, .formats = {q4_0, q4_0}, .biased = true, .activation = Activation::gelu_tanh, .out = 139},
      {.tokens = 131, .formats = {bf16, q4_1, f16}, .width = 96, .out = 260},
      {.tokens = 133, .formats = {q3_k, iq4_xs, fp8}, .width = 512, .out = 270},
      {.tokens = 35, .formats = {bf16}, .norm = layer_norm, .biased = true, .residual = true, .width = 1301},
      {.tokens = 9, .formats = {f16}, .norm = layer_norm, .biased = true, .width = 16500, .out = 20},
  };
  for (const ProjectionCase& parts : cases) {
    rows.push_back(projection_row(random, parts));
    rows.back().alone = nullptr;
    rows.back().no_gradient = "smaller rows check it";
  }
}

// From half a million weights on, WebGPU keeps more loads under way, and compiles in the sizes for one token.
OP_TABLE(ProjectionOfLargeMatrices) {
  using enum DType;
  const NormAttributes rms;
  const Activation silu = Activation::silu;
  for (const ProjectionCase& parts : std::initializer_list<ProjectionCase>{
           {.tokens = 1, .formats = {q4_k, q4_k, q6_k}, .norm = rms, .biased = true, .width = 1280, .out = 157},
           {.tokens = 1, .formats = {q4_k}, .residual = true, .width = 14592, .out = 37},
           {.tokens = 3, .formats = {q4_0, q4_0}, .activation = silu, .width = 96, .out = 5501},
           {.tokens = 1, .formats = {bf16, bf16}, .norm = rms, .activation = silu, .width = 4200, .out = 127}}) {
    rows.push_back(projection_row(random, parts));
    rows.back().alone = nullptr;
    rows.back().no_gradient = "smaller rows check it";
  }
}

// CUDA has a kernel for these, whose warps take runs of units that begin and end anywhere in a row.
OP_TABLE(ProjectionOfOneToken) {
  using enum DType;
  const auto add = [&](ProjectionCase parts) {
    parts.tokens = 1;
    rows.push_back(projection_row(random, parts));
    rows.back().alone = nullptr;
  };
  for (const DType dtype : {q4_k, q5_k, q6_k}) {
    add({.formats = {dtype}, .biased = true, .residual = true, .width = 15104, .out = 19});
    add({.formats = {dtype, dtype}, .biased = true, .activation = Activation::gelu, .width = 1280});
  }
  add({.formats = {q4_k, q5_k, q6_k}, .norm = NormAttributes{}, .width = 6400});
  add({.formats = {q4_k, q4_k}, .norm = NormAttributes{}, .activation = Activation::silu, .width = 768, .out = 2203});
  add({.formats = {q6_k}, .biased = true, .residual = true, .out = 34'001});
  for (const double unusual : {70000.0, double{NAN}}) {
    add({.formats = {q4_k}, .width = 512});
    rows.back().inputs[0] = rows.back().inputs[0].with(300, unusual);
    rows.back().tolerance = rounded_tolerance;
  }
}

// On CUDA, a matrix of a common format takes another kernel than its neighbours.
OP_TABLE(ProjectionOfMixedFormats) {
  using enum DType;
  for (const int64_t tokens : {1, 5, 13, 70}) {
    for (const std::vector<DType>& formats :
         {std::vector{q2_k, q4_k, iq2_xs}, {q8_0, iq4_nl, q3_k}, {int4, nf4, fp8}}) {
      rows.push_back(projection_row(random, {.tokens = tokens, .formats = formats, .norm = NormAttributes{}}));
    }
    for (const DType dtype : {q2_k, iq3_s, int4, fp8}) {
      rows.push_back(projection_row(random, {.tokens = tokens,
                                             .formats = {dtype, dtype},
                                             .biased = true,
                                             .activation = Activation::silu,
                                             .residual = true}));
    }
  }
}

}  // namespace
}  // namespace treadle::testing
