// The ops behind `Bf16Compute`. Their references round the factors too, so only the sums' rounding is left.
#include "ops/bf16_rows.h"

#include <cmath>

#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/architecture/grouped_gradient.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/bf16_compute.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle::testing {
namespace {

NO_GRADIENT(Bf16, "it stands in for a product that has a rule", "round_rows", "bf16_product", "column_sums");
NO_GRADIENT(Grouped, "it is itself a gradient", "grouped_input_gradient", "grouped_weight_gradient");

/// To eight significant bits, and ties to even.
double rounded(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

Array rounded_matrix(const Array& x, bool transposed) {
  const Array values = reference::generate(x.shape, DType::f32, [&](int64_t i) { return rounded(x[i]); });
  return transposed ? reference::transpose(values, 0, 1) : values;
}

Array product(const Array& a, bool a_transposed, const Array& b, bool b_transposed, const Array& bias = {}) {
  return reference::linear(rounded_matrix(a, a_transposed), rounded_matrix(b, !b_transposed), bias);
}

Array plus(const Array& a, const Array& b) {
  return reference::generate(a.shape, DType::f32, [&](int64_t i) { return a[i] + b[i]; });
}

OP_TABLE(RoundRows) {
  const auto add = [&](const Array& matrix, bool transposed) {
    const auto expected = [=](const Arrays& in) -> Arrays {
      const Array x = rounded_matrix(in[0], transposed);
      const int64_t width = (x.size(1) + 7) / 8 * 8;
      return {reference::generate({x.size(0), width}, DType::bf16, [&](int64_t i) {
        return i % width < x.size(1) ? x[i / width * x.size(1) + i % width] : 0;
      })};
    };
    rows.push_back(
        {.op = "round_rows",
         .label = formatted("{} {}", name(matrix.dtype), to_string(matrix.shape)),
         .inputs = {matrix},
         .call = [=](const Tensors& in) -> Tensors { return {round_rows(transposed ? in[0].transpose(0, 1) : in[0])}; },
         .reference = expected});
  };
  for (const Shape& shape : {Shape{5, 19}, Shape{3, 16}, Shape{0, 4}}) add(random.uniform(shape), false);
  add(random.uniform({11, 3}), true);
  for (const DType dtype : weight_formats) {
    const int64_t width = block_values(dtype) == 256 ? 512 : block_values(dtype) == 32 ? 288 : 77;
    add(random.weight({19, width}, dtype).placed(Placement::matrix), false);
  }
  for (const DType dtype : checkpoint_formats) add(random.weight({19, 448}, dtype).placed(Placement::matrix), false);
}

OP_TABLE(Bf16Product) {
  const auto add = [&](const Shape& size, bool turns_a, bool turns_b) {  // rows, inner, columns
    rows.push_back({.op = "bf16_product",
                    .label = formatted("{}, transposed {} and {}", to_string(size), turns_a, turns_b),
                    .inputs = {random.uniform(turns_a ? Shape{size[1], size[0]} : Shape{size[0], size[1]}),
                               random.uniform(turns_b ? Shape{size[2], size[1]} : Shape{size[1], size[2]}),
                               random.uniform({size[2]}), random.uniform({size[0], size[2]})},
                    .call = [=](const Tensors& in) -> Tensors {
                      return {bf16_product({in[0], turns_a}, {in[1], turns_b}, in[2], in[3])};
                    },
                    .reference = [=](const Arrays& in) -> Arrays {
                      return {plus(product(in[0], turns_a, in[1], turns_b, in[2]), in[3])};
                    },
                    .tolerance = 1e-5});
  };
  for (const int turned : {0, 1, 2, 3}) add({131, 203, 134 + turned / 2}, turned % 2 == 1, turned / 2 == 1);
  // Hopper's kernel takes rows of whole pieces of 16 bytes.
  for (const int turned : {0, 1, 2, 3}) add({131, 75, 196}, turned % 2 == 1, turned / 2 == 1);
  add({9, 1700, 70}, true, false);   // a GPU splits the inner dimension
  add({2200, 5, 132}, false, true);  // more than one band of tiles
  add({3, 0, 5}, false, false);
  add({0, 4, 5}, false, false);

  const Arrays inputs = {random.uniform({7, 12}), random.uniform({12, 12}), random.uniform({7, 12})};
  const auto twice = [](const Tensors& in) -> Tensors {
    const Tensor first = bf16_product({in[0]}, {in[1]});
    const Tensor second = bf16_product({in[0]}, {in[1], true});
    return {first + in[2] + second, second};
  };
  rows.push_back({.op = "bf16_product",
                  .label = "shared factors, and adds",
                  .inputs = inputs,
                  .call = twice,
                  .reference = [](const Arrays& in) -> Arrays {
                    const Array second = product(in[0], false, in[1], true);
                    return {plus(plus(product(in[0], false, in[1], false), in[2]), second), second};
                  },
                  .tolerance = 1e-5});
  const auto changing = [](const Tensors& in) -> Tensors {
    const Tensor before = bf16_product({in[0]}, {in[1]});
    accumulate(in[0], in[2]);
    return {before + in[2], bf16_product({in[0]}, {in[1]})};
  };
  rows.push_back({.op = "bf16_product",
                  .label = "a factor that changes in between",
                  .inputs = inputs,
                  .call = changing,
                  .reference = [](const Arrays& in) -> Arrays {
                    const Array changed = array_of(in[0].shape, plus(in[0], in[2]).values);
                    return {plus(product(in[0], false, in[1], false), in[2]), product(changed, false, in[1], false)};
                  },
                  .tolerance = 1e-5});
}

OP_TABLE(ColumnSums) {
  for (const Shape& shape : {Shape{7, 19}, Shape{2300, 70}, Shape{3, 200}, Shape{0, 4}}) {
    rows.push_back({.op = "column_sums",
                    .label = to_string(shape),
                    .inputs = {random.uniform(shape, -1, 2)},
                    .call = [](const Tensors& in) -> Tensors { return {column_sums(in[0])}; },
                    .reference = [](const Arrays& in) -> Arrays {
                      Array sums = result_of({in[0].size(1)});
                      for (size_t i = 0; i < in[0].values.size(); ++i)
                        sums.values[i % sums.values.size()] += rounded(in[0].values[i]);
                      return {sums};
                    },
                    .tolerance = 1e-5});
  }
}

// Some experts have no rows, and one more than a GPU's tile.
OP_TABLE(GroupedGradients) {
  constexpr int64_t experts = 5;
  constexpr int64_t out = 11;
  for (const int64_t count : {3, 200}) {
    const Array given = random.uniform({count, out});
    const Array choices = array_of(
        {count},
        reference::generate({count}, DType::i32, [](int64_t i) { return i % 7 == 0   ? 3
                                                                        : i % 7 == 1 ? 0
                                                                                     : 2; }).values,
        DType::i32);
    const auto of_input = [](const Arrays& in) -> Arrays {
      const int64_t width = in[2].size(1);
      return {reference::generate({in[0].size(0), width}, DType::f32, [&](int64_t i) {
        const int64_t top = static_cast<int64_t>(in[1][i / width]) * out;
        double sum = 0;
        for (int64_t k = 0; k < out; ++k) sum += in[0][i / width * out + k] * in[2][(top + k) * width + i % width];
        return sum;
      })};
    };
    for (const Array& weight : {random.weight({experts * out, 21}, DType::f32),
                                random.weight({experts * out, 32}, DType::q4_0).placed(Placement::matrix)}) {
      rows.push_back(
          {.op = "grouped_input_gradient",
           .label = formatted("{} rows, {}", count, name(weight.dtype)),
           .inputs = {given, choices, weight},
           .call = [](const Tensors& in) -> Tensors { return {grouped_input_gradient(in[0], in[1], in[2], experts)}; },
           .reference = of_input,
           .tolerance = 1e-5});
    }
    const auto of_weight = [](const Arrays& in) -> Arrays {
      const int64_t width = in[2].size(1);
      Array sums = result_of({experts * out, width});
      for (int64_t row = 0; row < in[0].size(0); ++row) {
        double* own = sums.values.data() + static_cast<int64_t>(in[1][row]) * out * width;
        for (int64_t i = 0; i < out * width; ++i)
          own[i] += in[0][row * out + i / width] * in[2][row * width + i % width];
      }
      return {sums};
    };
    rows.push_back(
        {.op = "grouped_weight_gradient",
         .label = formatted("{} rows", count),
         .inputs = {given, choices, random.uniform({count, count == 3 ? 21 : 20})},
         .call = [](const Tensors& in) -> Tensors { return {grouped_weight_gradient(in[0], in[1], in[2], experts)}; },
         .reference = of_weight,
         .tolerance = 1e-5});
  }
  repeat_in_bf16(rows, 0.01);
}

}  // namespace

void repeat_in_bf16(Rows& rows, double gpu_tolerance) {
  for (Row row : Rows(rows)) {
    row.label += ", in bf16";
    row.call = [call = row.call](const Tensors& in) {
      const Bf16Compute rounding;
      return call(in);
    };
    // The head's composite is made of linear layers, which then round on any backend.
    (row.op == "linear_cross_entropy" ? row.tolerance : row.gpu_tolerance) = gpu_tolerance;
    row.no_gradient = "the row in f32 checks it";
    rows.push_back(std::move(row));
  }
}

}  // namespace treadle::testing
