// The ops that move values: copies, constants, and reading and writing by index.
#include <cmath>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/sum_by_index.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/accumulate.h"

namespace treadle::testing {
namespace {

Row cast_row(const Array& x, const Array& expected, double tolerance = 0) {
  return {.op = "copy",
          .label = formatted("{} {} to {}", name(x.dtype), to_string(x.shape), name(expected.dtype)),
          .inputs = {x},
          .call = [dtype = expected.dtype](const Tensors& in) -> Tensors { return {cast(copy(in[0]), dtype)}; },
          .reference = [=](const Arrays&) -> Arrays { return {expected}; },
          .tolerance = tolerance,
          .no_gradient = "the reference is a constant"};
}

Array as(Array x, DType dtype) {
  x.dtype = dtype;
  return x;
}

Row transposed_row(const Array& x, int dimension, DType dtype) {
  return {
      .op = "copy",
      .label = formatted("{} {}, transposed, to {}", name(x.dtype), to_string(x.shape), name(dtype)),
      .inputs = {x},
      .call = [=](const Tensors& in) -> Tensors { return {cast(in[0].transpose(0, dimension), dtype)}; },
      .reference = [=](const Arrays& in) -> Arrays { return {as(reference::transpose(in[0], 0, dimension), dtype)}; }};
}

OP_TABLE(Copy) {
  for (const DType dtype : weight_formats) {
    const Array x = random.weight({3, 2, is_float(dtype) ? 37 : 256}, dtype);
    rows.push_back(transposed_row(x, 1, DType::f32));
    rows.push_back(transposed_row(x, 1, dtype));
    if (is_float(dtype)) rows.push_back(transposed_row(x, 2, DType::f32));
    rows.push_back(cast_row(random.weight({0, 256}, dtype), result_of({0, 256})));
  }
  for (const DType dtype : {DType::f16, DType::i32, DType::u8}) {
    rows.push_back(transposed_row(random.integers({31, 9, 61}, 0, 255, dtype), 2, dtype));
    rows.push_back(transposed_row(random.integers({3, 2, 5}, 0, 255, dtype), 2, DType::bf16));
  }
  // Ties go to the even neighbour.
  rows.push_back(cast_row(array_of({5}, {2049, 2051, 70000, NAN, 0x1p-24}),
                          array_of({5}, {2048, 2052, INFINITY, NAN, 0x1p-24}, DType::f16)));
  rows.push_back(cast_row(array_of({3}, {257, 259, 70000}), array_of({3}, {256, 260, 70144}, DType::bf16)));
  rows.push_back(cast_row(array_of({3}, {2.9, -2.9, INT32_MIN}), array_of({3}, {2, -2, INT32_MIN}, DType::i32)));
  rows.push_back(cast_row(array_of({}, {0x1p24 + 1}, DType::i32), array_of({}, {0x1p24})));
  rows.push_back(cast_row(array_of({3}, {0, -0.5, NAN}), array_of({3}, {0, 1, 1}, DType::boolean)));
  rows.push_back(cast_row(array_of({2}, {0, 1}, DType::boolean), array_of({2}, {0, 1}, DType::i32)));
  const Array half = random.uniform({3, 64}, -1, 1, DType::f16);
  rows.push_back(cast_row(half, as(half, DType::q8_0), 0.006));
  const Array blocks = random.weight({3, 64}, DType::q5_0);
  rows.push_back(cast_row(blocks, as(blocks, DType::f16), 5e-4));
}

OP_TABLE(Constants) {
  rows.push_back({.op = "put_along",
                  .label = "counts start from `full` on every run",
                  .inputs = {array_of({4}, {2, 0, 2, 2}, DType::i32)},
                  .call = [](const Tensors& in) -> Tensors {
                    Backend& backend = in[0].backend();
                    const Tensor counts = full({{3}}, 0.5, backend);
                    put_along(counts, in[0], scalar(1, DType::f32, backend), Combine::add);
                    return {counts, arange(3, backend)};
                  },
                  .reference = [](const Arrays&) -> Arrays {
                    return {array_of({3}, {1.5, 0.5, 3.5}), array_of({3}, {0, 1, 2}, DType::i32)};
                  }});
}

OP_TABLE(Concatenate) {
  for (const DType dtype : {DType::f32, DType::bf16, DType::u8}) {
    const auto matrix = [=](Shape shape, const std::vector<double>& values) {
      return array_of(std::move(shape), values, dtype);
    };
    rows.push_back({.op = "concatenate",
                    .label = formatted("{}, with an empty and a strided part", name(dtype)),
                    .inputs = {matrix({2, 1}, {1, 2}), matrix({2, 0}, {}), matrix({2, 2}, {3, 4, 5, 6})},
                    .call = [](const Tensors& in) -> Tensors {
                      return {concatenate({in[0], in[1], in[2].transpose(0, 1)}, -1),
                              concatenate({in[2], in[0].transpose(0, 1)}, 0)};
                    },
                    .reference = [=](const Arrays& in) -> Arrays {
                      const Array& a = in[0];
                      const Array& c = in[2];
                      Arrays joined = {result_of({2, 3}, dtype), result_of({3, 2}, dtype)};
                      joined[0].values = {a[0], c[0], c[2], a[1], c[1], c[3]};
                      joined[1].values = {c[0], c[1], c[2], c[3], a[0], a[1]};
                      return joined;
                    }});
  }
}

OP_TABLE(TakeAndPut) {
  const Arrays tables = {random.uniform({9, 577}), random.integers({9}, -99, 99), random.weight({9, 2, 3}, DType::f16),
                         random.weight({9, 64}, DType::q5_1)};
  for (const Array& table : tables) {
    for (const int64_t count : {0, 1, 130}) {
      const std::string label = formatted("{} rows of {} {}", count, name(table.dtype), to_string(table.shape));
      Shape shape = table.shape;
      shape[0] = count;
      rows.push_back({.op = "take",
                      .label = label,
                      .inputs = {table, random.integers({count, 1}, 0, 8)},
                      .call = [](const Tensors& in) -> Tensors { return {take(in[0], in[1])}; },
                      .reference = [](const Arrays& in) -> Arrays { return {reference::take(in[0], in[1])}; }});
      rows.push_back(
          {.op = "put",
           .label = label,
           .inputs = {table, random.integers({count}, 0, 7),
                      table.dtype == DType::i32 ? random.integers(shape, -9, 9) : random.weight(shape, table.dtype)},
           .call = [](const Tensors& in) -> Tensors {
             Tensor target = copy(in[0]);
             put(target, in[1], in[2]);
             return {target};
           },
           .reference = [](const Arrays& in) -> Arrays { return {reference::put(in[0], in[1], in[2])}; }});
    }
  }
  for (const int dimension : {1, 2}) {
    rows.push_back(
        {.op = "take",
         .label = formatted("transposed with dimension {}", dimension),
         .inputs = {random.uniform({1, 4, 4}), random.integers({3, 2}, 0, 3)},
         .call = [=](const Tensors& in) -> Tensors {
           return {take(in[0].transpose(0, dimension), in[1].transpose(0, 1))};
         },
         .reference = [=](const Arrays& in) -> Arrays {
           return {reference::take(reference::transpose(in[0], 0, dimension), reference::transpose(in[1], 0, 1))};
         }});
  }
  rows.push_back({.op = "put",
                  .label = "rows of the target itself",
                  .inputs = {array_of({3}, {5, 6, 7}), array_of({2}, {1, 2}, DType::i32)},
                  .call = [](const Tensors& in) -> Tensors {
                    put(in[0], in[1], in[0].slice(0, 0, 2));
                    return {in[0]};
                  },
                  .reference = [](const Arrays&) -> Arrays { return {array_of({3}, {5, 5, 6})}; },
                  .no_gradient = "it writes to its input"});
}

/// Where index number `i` points in x.
int64_t place_in(const Array& x, const Array& indices, int64_t i) {
  return i / indices.size(-1) * x.size(-1) + static_cast<int64_t>(indices[i]);
}

Row put_along_row(const std::string& label, const Arrays& inputs, Combine combine) {
  return {.op = "put_along",
          .label = label,
          .inputs = inputs,
          .call = [=](const Tensors& in) -> Tensors {
            Tensor target = copy(in[0]);
            put_along(target, in[1], in[2], combine);
            return {target};
          },
          .reference = [=](const Arrays& in) -> Arrays {
            Array y = in[0];
            const Array values = reference::broadcast(in[2], in[1].shape);
            for (int64_t i = 0; i < std::ssize(values.values); ++i) {
              double& place = y.values[place_in(y, in[1], i)];
              place = values[i] + (combine == Combine::add ? place : 0);
            }
            return {y};
          }};
}

OP_TABLE(AlongTheLastDimension) {
  for (const DType dtype : {DType::f32, DType::i32}) {
    for (const int64_t count : {0, 5, 801}) {
      const std::string label = formatted("{} of {}", count, name(dtype));
      const Array x = random.integers({2, 3, 17}, -99, 99, dtype);
      const Array indices = random.integers({2, 3, count}, 0, 16);
      rows.push_back({.op = "take_along",
                      .label = label,
                      .inputs = {x, indices},
                      .call = [](const Tensors& in) -> Tensors {
                        return {take_along(in[0].transpose(0, 1), in[1].transpose(0, 1))};
                      },
                      .reference = [=](const Arrays& in) -> Arrays {
                        const auto value = [&](int64_t i) { return in[0][place_in(in[0], in[1], i)]; };
                        return {reference::transpose(reference::generate(in[1].shape, dtype, value), 0, 1)};
                      }});
      rows.push_back(
          put_along_row(label, {x, indices, random.integers({2, 3, count}, -9, 9, dtype)}, Combine::replace));
      rows.push_back(
          put_along_row(label + ", added", {x, indices, random.integers({3, 1}, 1, 9, dtype)}, Combine::add));
    }
  }
}

OP_TABLE(SumByIndex) {
  for (const Shape& shape : {Shape{130, 577}, Shape{1150, 131}, Shape{7}, Shape{7, 2, 3}, Shape{0, 3}}) {
    rows.push_back({.op = "sum_by_index",
                    .label = to_string(shape),
                    .inputs = {random.uniform(shape), random.integers({shape[0]}, 1, 9)},
                    .call = [](const Tensors& in) -> Tensors { return {sum_by_index(in[0], in[1], 11)}; },
                    .reference = [](const Arrays& in) -> Arrays {
                      Shape result = in[0].shape;
                      result[0] = 11;
                      Array y = result_of(result);
                      const int64_t width = std::ssize(y.values) / 11;
                      for (int64_t i = 0; i < std::ssize(in[0].values); ++i) {
                        y.values[static_cast<int64_t>(in[1][i / width]) * width + i % width] += in[0][i];
                      }
                      return {y};
                    },
                    .tolerance = 5e-7});
  }
}

NO_GRADIENT(Accumulate, "it sums gradients in place", "accumulate");

OP_TABLE(Accumulate) {
  for (const Shape& shape : {Shape{61, 577}, Shape{}, Shape{0, 3}}) {
    rows.push_back(
        {.op = "accumulate",
         .label = to_string(shape),
         .inputs = {random.integers(shape, -99, 99, DType::f32), random.integers(shape, -99, 99, DType::f32)},
         .call = [](const Tensors& in) -> Tensors {
           accumulate(in[0], in[1]);
           clear_sum(in[1]);
           return in;
         },
         .reference = [=](const Arrays& in) -> Arrays {
           return {reference::generate(shape, DType::f32, [&](int64_t i) { return in[0][i] + in[1][i]; }),
                   result_of(shape)};
         }});
  }
}

OP_TABLE(Embedding) {
  for (const DType dtype : weight_formats) {
    const Array table = random.weight({37, is_float(dtype) ? 45 : 3 * block_values(dtype)}, dtype);
    for (const Placement placement : {Placement::plain, Placement::matrix, Placement::table}) {
      for (const Array& ids : {array_of({37}, random.permutation(37), DType::i32), random.integers({0}, 0, 0)}) {
        rows.push_back(
            {.op = "embedding",
             .label = formatted("{} rows of {}, placement {}", ids.size(0), name(dtype), static_cast<int>(placement)),
             .inputs = {table.placed(placement), ids},
             .call = [](const Tensors& in) -> Tensors { return {embedding(in[0], in[1])}; },
             .reference = [](const Arrays& in) -> Arrays { return {as(reference::take(in[0], in[1]), DType::f32)}; },
             .tolerance = is_float(dtype) ? 0 : 2e-7});
      }
    }
  }
}

}  // namespace
}  // namespace treadle::testing
