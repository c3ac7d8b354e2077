// A task copies or expands a block of b into strips that stay in the second cache, and passes its rows of a over them.
#include "treadle/backends/cpu/linalg/product.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/backends/cpu/strided.h"
#include "treadle/backends/cpu/training_routines.h"

namespace treadle::cpu {
namespace {

constexpr int64_t column_unit = 32;  // whole strips, and whole groups of a block format
constexpr int64_t row_unit = 24;     // whole tiles
constexpr int64_t most_block_units = 6;

int64_t divided_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

/// Part `index` of `parts`, which starts and ends on a unit.
Range part_of(int64_t count, int64_t unit, int64_t index, int64_t parts) {
  const int64_t units = divided_up(count, unit);
  return {std::min(count, units * index / parts * unit), std::min(count, units * (index + 1) / parts * unit)};
}

Tensor broadcast_batch(const Tensor& x, const Tensor& c) {
  Shape shape = c.shape();
  shape[shape.size() - 2] = x.size(-2);
  shape.back() = x.size(-1);
  return x.broadcast_to(shape);
}

/// One matrix of a batch, from a row and a column on.
FloatMatrix matrix_at(const Tensor& x, int64_t item, int64_t row, int64_t column) {
  const Line<float> first = line<float>(x, item * x.size(-2) + row);
  return {first.data + column * first.step, x.strides()[x.rank() - 2], first.step};
}

class ProductKernel {
 public:
  ProductKernel(Product product, const Routines& routines)
      : parts_(std::move(product)),
        routines_(training_routines(routines)),
        strip_(routines.panel_rows),
        rows_(parts_.c.size(-2)),
        inner_(parts_.a.size(-1)),
        columns_(parts_.c.size(-1)),
        batch_(parts_.c.count() / (rows_ * columns_)) {
    parts_.a = broadcast_batch(parts_.a, parts_.c);
    if (parts_.addend.defined()) parts_.addend = parts_.addend.broadcast_to(parts_.c.shape());
    if (parts_.b.layout() == Layout::matrix) {
      panels_.emplace(parts_.b.dtype(), parts_.b.size(1), routines.panel_rows);
    } else {
      parts_.b = broadcast_batch(parts_.transposes_b ? parts_.b.transpose(-2, -1) : parts_.b, parts_.c);
    }
  }

  static void add_to(Kernel& kernel, Product product) {
    const auto self = std::make_shared<ProductKernel>(std::move(product), kernel.routines());
    const int64_t cost = std::max<int64_t>(self->rows_ * self->inner_ * self->columns_ / 16, 1);
    const bool is_small = kernel.tasks_for(self->batch_ * cost, 1) == 1;
    self->choose_blocks(is_small ? 1 : kernel.workers());
    const int64_t items = self->batch_ * self->row_blocks_ * self->column_blocks_;
    const auto tasks = static_cast<int>(is_small ? 1 : std::min<int64_t>(items, 16 * int64_t{kernel.workers()}));
    kernel.add_phase(tasks, [self, items](Task task) {
      for (auto [item, end] = task.share(items); item < end; ++item) self->multiply(item);
    });
  }

  void multiply_all() {
    choose_blocks(1);
    for (int64_t item = 0; item < batch_ * row_blocks_ * column_blocks_; ++item) multiply(item);
  }

 private:
  /// The cut with which the workers end soonest. Each block reads its rows of a and copies its columns of b anew, which
  /// costs about as much as 16 more columns and rows.
  void choose_blocks(int64_t workers) {
    const int64_t units = divided_up(columns_, column_unit);
    const int64_t fewest = divided_up(units, most_block_units);
    double best = 0;
    for (int64_t across = fewest; across < std::min(fewest + workers, units + 1); ++across) {
      for (int64_t down = 1; down <= std::min(workers, divided_up(rows_, row_unit)); ++down) {
        const double time = static_cast<double>(divided_up(batch_ * across * down, workers)) *
                            (static_cast<double>(rows_) / static_cast<double>(down) + 16) *
                            (static_cast<double>(columns_) / static_cast<double>(across) + 16);
        if (best > 0 && time >= best) continue;
        best = time;
        column_blocks_ = across;
        row_blocks_ = down;
      }
    }
  }

  void fill(int64_t item, Range inner, Range columns, const Strips& out) const {
    const int64_t depth = inner.end - inner.begin;
    const int64_t width = columns.end - columns.begin;
    if (!panels_) return routines_.pack(matrix_at(parts_.b, item, inner.begin, columns.begin), depth, width, out);
    const auto panel_of = [&](int64_t row) {
      return PackedPanel{parts_.b.host_data() + row / strip_ * panels_->bytes(), parts_.b.dtype(), panels_->format(),
                         parts_.b.size(1)};
    };
    if (parts_.transposes_b) {  // a panel is a strip
      for (int64_t at = 0; at < width; at += strip_)
        routines_.expand(panel_of(columns.begin + at), inner.begin, depth, out.data + at / strip_ * out.strip_step);
      return;
    }
    float* expanded = scratch<Panels>(width * strip_);
    for (int64_t at = 0; at < depth;) {
      const int64_t row = parts_.first_row + inner.begin + at;
      const int64_t rows = std::min(strip_ - row % strip_, depth - at);
      routines_.expand(panel_of(row), columns.begin, width, expanded);
      routines_.pack({expanded + row % strip_, 1, strip_}, rows, width,
                     {out.data + at * out.row_step, out.row_step, out.strip_step});
      at += rows;
    }
  }

  void multiply(int64_t index) const {
    const int64_t item = index / (row_blocks_ * column_blocks_);
    const Range rows = part_of(rows_, row_unit, index / column_blocks_ % row_blocks_, row_blocks_);
    const Range columns = part_of(columns_, column_unit, index % column_blocks_, column_blocks_);
    const int64_t width = columns.end - columns.begin;
    // One more line keeps the strips' starts in different cache sets.
    const int64_t strip_step = std::min<int64_t>(inner_, chunk_values) * strip_ + 16;
    const Strips strips = {scratch<Strips>(divided_up(width, strip_) * strip_step), strip_, strip_step};
    const FloatMatrix c = matrix_at(parts_.c, item, rows.begin, columns.begin);
    for (int64_t begin = 0; begin == 0 || begin < inner_; begin += chunk_values) {
      const int64_t end = std::min(inner_, begin + chunk_values);
      if (inner_ > 0) fill(item, {begin, end}, columns, strips);
      const bool finishes = end == inner_ && parts_.addend.defined();
      const FloatMatrix addend = finishes ? matrix_at(parts_.addend, item, rows.begin, columns.begin) : FloatMatrix{};
      routines_.multiply({.a = inner_ > 0 ? matrix_at(parts_.a, item, rows.begin, begin) : FloatMatrix{},
                          .b = strips,
                          .c = const_cast<float*>(c.data),
                          .c_step = c.row_step,
                          .rows = rows.end - rows.begin,
                          .inner = end - begin,
                          .columns = width,
                          .adds = parts_.adds || begin > 0,
                          .scale = parts_.scale,
                          .addend = addend.data,
                          .addend_step = addend.row_step});
    }
  }

  Product parts_;
  const TrainingRoutines& routines_;
  std::optional<Panels> panels_;  // of a repacked b
  int64_t strip_;
  int64_t rows_;
  int64_t inner_;
  int64_t columns_;
  int64_t batch_;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace

bool is_multipliable(const Tensor& weight) {
  return weight.layout() == Layout::matrix || (weight.layout() == Layout::plain && weight.dtype() == DType::f32);
}

void add_product(Kernel& kernel, Product product) {
  if (product.c.count() > 0) ProductKernel::add_to(kernel, std::move(product));
}

void multiply_now(Product product, const Routines& routines) {
  if (product.c.count() > 0) ProductKernel(std::move(product), routines).multiply_all();
}

Tensor add_floats(Kernel& kernel, const Node& node, Shape shape) {
  return kernel.workspaces.emplace_back(Tensor::unplaced({std::move(shape)}, node.inputs[0].backend()));
}

}  // namespace treadle::cpu
