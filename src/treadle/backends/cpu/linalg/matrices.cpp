#include "treadle/backends/cpu/linalg/matrices.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"

namespace treadle::cpu {
namespace {

void require_finite(const MatrixItem& item) {
  for (size_t which = 0; which < item.node.inputs.size(); ++which) {
    const Tensor& x = item.node.inputs[which];
    const std::span values(item.input(which), x.count() / item.count);
    const auto wild = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
    if (wild == values.end()) continue;
    const int64_t at = wild - values.begin();
    item.refuse(formatted("{} {} in row {}, column {}, but all values must be finite",
                          which == 0 ? "has" : "has a right-hand side with", *wild, at / x.size(-1), at % x.size(-1)));
  }
}

}  // namespace

void MatrixItem::refuse(std::string_view fault) const {
  fail(ErrorKind::numeric, "{}: {} {}.", node.op->name, count == 1 ? "the matrix" : formatted("matrix {}", index),
       fault);
}

bool add_matrices(const Node& node, Kernel& kernel, void (*work)(const MatrixItem& item)) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const Tensor& a = node.inputs[0];
  const int64_t count = element_count({a.shape().begin(), a.shape().end() - 2});
  const int64_t rows = a.size(-2);
  const int64_t columns = a.size(-1);
  kernel.add_loop(count, rows * columns * std::min(rows, columns) + 256, [=](Range range) {
    for (int64_t index = range.begin; index < range.end; ++index) {
      const MatrixItem item{node, index, count, rows, columns};
      require_finite(item);
      work(item);
    }
  });
  return true;
}

double unit_scale(double magnitude) {
  return magnitude == 0 ? 1 : std::ldexp(1.0, std::min(-std::ilogb(magnitude), 1023));
}

}  // namespace treadle::cpu
