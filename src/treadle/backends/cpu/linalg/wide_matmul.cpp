// matmul in f64 and i64.
#include <algorithm>

#include "treadle/backends/cpu/double_routines.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

/// The first value of matrix `index` of y's leading dimensions, to which x's broadcast.
template <class T>
const T* matrix_start(const Tensor& x, const Tensor& y, int64_t index) {
  const T* start = data<T>(x);
  for (int back = 3; back <= x.rank(); ++back) {
    if (x.size(-back) > 1) start += index % y.size(-back) * x.strides()[x.rank() - back];
    index /= y.size(-back);
  }
  return start;
}

int64_t row_step(const Tensor& x) { return x.strides()[x.rank() - 2]; }

/// How products are cut into tasks. Only `parts` changes the arithmetic, so only it ignores the number of workers.
struct Plan {
  Tensor a;
  Tensor b;
  Tensor y;
  int64_t rows = 0;
  int64_t inner = 0;
  int64_t columns = 0;
  bool symmetric = false;  // b is the transpose of a, so half is computed and then mirrored
  int64_t parts = 1;       // of the inner dimension, each with sums of its own in `partial`
  int64_t bands = 1;       // of the rows, or of the columns where those are more
  Tensor partial;          // f64 [matrices, parts, rows, columns]
};

Plan plan_of(const Node& node, Kernel& kernel) {
  Plan plan{.a = node.inputs[0], .b = node.inputs[1], .y = node.outputs[0], .partial = node.outputs[0]};
  if (plan.y.size(-2) == 1 && plan.y.size(-1) > 1) {  // a row lies like a column
    plan.a = node.inputs[1].transpose(-2, -1);
    plan.b = node.inputs[0].transpose(-2, -1);
  }
  plan.rows = plan.a.size(-2);
  plan.inner = plan.a.size(-1);
  plan.columns = plan.b.size(-1);
  const Tensor turned = plan.b.transpose(-2, -1);
  plan.symmetric = plan.a.storage() == turned.storage() && plan.a.offset() == turned.offset() &&
                   plan.a.shape() == turned.shape() && plan.a.strides() == turned.strides();
  // A tall table's rows are shared out, so that it is read once. The sums of all parts take at most 8 MiB.
  plan.parts = std::clamp<int64_t>(std::min(plan.inner / 2048, (int64_t{1} << 20) / plan.y.count()), 1, 64);
  if (plan.parts > 1) plan.partial = kernel.add_workspace(node, plan.parts * plan.y.bytes());
  const int64_t pieces = plan.y.count() / (plan.rows * plan.columns) * plan.parts;
  const int64_t wanted = kernel.workers() == 1 ? 1 : (4 * kernel.workers() + pieces - 1) / pieces;
  plan.bands = std::clamp<int64_t>(std::max(plan.rows, plan.columns) / 96, 1, wanted);
  return plan;
}

/// Band `index` of `count`. Their edges are multiples of 24, which every tile's sides divide.
Range band_of(int64_t size, int64_t index, int64_t count) {
  const int64_t units = (size + 23) / 24;
  return {units * index / count * 24, std::min(size, units * (index + 1) / count * 24)};
}

void multiply_piece(const Plan& plan, const DoubleRoutines& routines, int64_t index) {
  const int64_t piece = index / plan.bands;
  const int64_t matrix = piece / plan.parts;
  const int64_t part = piece % plan.parts;
  const Range inner{plan.inner * part / plan.parts, plan.inner * (part + 1) / plan.parts};
  Range rows{0, plan.rows};
  Range columns{0, plan.columns};
  Range& longer = plan.rows > plan.columns ? rows : columns;
  longer = band_of(longer.end, index % plan.bands, plan.bands);
  const auto view = [&](const Tensor& x, int64_t row, int64_t column) {
    const int64_t step = x.strides().back();
    return DoubleMatrix{matrix_start<double>(x, plan.y, matrix) + row * row_step(x) + column * step, row_step(x), step};
  };
  const DoubleProduct product{
      .a = view(plan.a, rows.begin, inner.begin),
      .b = view(plan.b, inner.begin, columns.begin),
      .y = data<double>(plan.partial) + (piece * plan.rows + rows.begin) * plan.columns + columns.begin,
      .y_row_step = plan.columns,
      .rows = rows.end - rows.begin,
      .inner = inner.end - inner.begin,
      .columns = columns.end - columns.begin,
      .first_column = plan.symmetric ? rows.begin - columns.begin : -plan.rows};
  if (product.columns == plan.columns) {
    std::fill_n(product.y, product.rows * plan.columns, 0.0);
  } else {
    for (int64_t i = 0; i < product.rows; ++i) std::fill_n(product.y + i * plan.columns, product.columns, 0.0);
  }
  if (plan.columns == 1 && product.b.row_step == 1 && (product.a.column_step == 1 || product.a.row_step == 1)) {
    routines.multiply_vector(product);
  } else {
    routines.multiply(product, reinterpret_cast<double*>(scratch<Plan>(2 * double_scratch_values)));
  }
}

/// `range` counts y's values.
void add_parts(const Plan& plan, Range range) {
  const int64_t size = plan.rows * plan.columns;
  for (int64_t at = range.begin; at < range.end; ++at) {
    const double* parts = data<double>(plan.partial) + at / size * plan.parts * size + at % size;
    double total = 0;
    for (int64_t part = 0; part < plan.parts; ++part) total += parts[part * size];
    data<double>(plan.y)[at] = total;
  }
}

/// `range` counts the rows of all matrices.
void mirror(const Plan& plan, Range range) {
  for (int64_t line = range.begin; line < range.end; ++line) {
    const int64_t i = line % plan.rows;
    double* y = data<double>(plan.y) + (line - i) * plan.rows;
    for (int64_t j = 0; j < i; ++j) y[i * plan.rows + j] = y[j * plan.rows + i];
  }
}

void multiply_integer_row(const Tensor& a, const Tensor& b, const Tensor& y, int64_t index) {
  const int64_t matrix = index / y.size(-2);
  const Line<const uint64_t> left{matrix_start<uint64_t>(a, y, matrix) + index % y.size(-2) * row_step(a),
                                  a.strides().back()};
  const uint64_t* top = matrix_start<uint64_t>(b, y, matrix);
  const int64_t columns = y.size(-1);
  uint64_t* sums = data<uint64_t>(y) + index * columns;  // unsigned, so that they wrap around
  std::fill_n(sums, columns, 0);
  for (int64_t k = 0; k < a.size(-1); ++k) {
    const Line<const uint64_t> right{top + k * row_step(b), b.strides().back()};
    for (int64_t j = 0; j < columns; ++j) sums[j] += left[k] * right[j];
  }
}

}  // namespace

bool double_matmul_kernel(const Node& node, Kernel& kernel) {
  const Tensor& y = node.outputs[0];
  if (y.dtype() != DType::f64 || !is_plain(node)) return false;
  if (y.count() == 0) return true;
  const Plan plan = plan_of(node, kernel);
  const int64_t pieces = y.count() / (plan.rows * plan.columns) * plan.parts * plan.bands;
  kernel.add_loop(pieces, y.count() * plan.inner / pieces / 8,
                  [plan, &routines = double_routines_of(kernel.routines())](Range range) {
                    for (int64_t i = range.begin; i < range.end; ++i) multiply_piece(plan, routines, i);
                  });
  if (plan.parts > 1) kernel.add_loop(y.count(), plan.parts, [plan](Range range) { add_parts(plan, range); });
  if (plan.symmetric) kernel.add_loop(y.count() / plan.rows, plan.rows, [plan](Range range) { mirror(plan, range); });
  return true;
}

bool integer_matmul_kernel(const Node& node, Kernel& kernel) {
  const Tensor& y = node.outputs[0];
  if (y.dtype() != DType::i64 || !is_plain(node)) return false;
  add_lines(kernel, y, node.inputs[0].size(-1),
            [a = node.inputs[0], b = node.inputs[1], y](int64_t index) { multiply_integer_row(a, b, y, index); });
  return true;
}

}  // namespace treadle::cpu
