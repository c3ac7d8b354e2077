// Training's three products with a stack of layers. The rows are sorted by layer, and each layer is one f32 product.
#include <algorithm>

#include "treadle/backends/cpu/architecture/grouping.h"
#include "treadle/backends/cpu/linalg/product.h"

namespace treadle::cpu {
namespace {

class SortedRows {
 public:
  SortedRows(const Node& node, Kernel& kernel)
      : node_(node), kernel_(kernel), grouping_(node, kernel, node.inputs[1], node.get<int64_t>()) {}

  /// Adds the phase that sorts the rows of x.
  Tensor sort(const Tensor& x) const {
    const Tensor sorted = add_floats(kernel_, node_, x.shape());
    const int64_t width = x.size(1);
    kernel_.add_loop(x.size(0), width / 4, [=, grouping = grouping_](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        std::copy_n(data<float>(x) + row * width, width, data<float>(sorted) + grouping.place(row).index * width);
      }
    });
    return sorted;
  }

  /// Adds the phase that computes `product` for each layer, given its sorted rows. Few layers are cut into parts.
  void multiply(std::function<Product(int64_t layer, Range rows)> product) const {
    const auto layers = static_cast<int>(grouping_.layers());
    const int parts = kernel_.workers() == 1 ? 1 : (2 * kernel_.workers() + layers - 1) / layers;
    kernel_.add_phase(layers * parts, [parts, grouping = grouping_, &routines = kernel_.routines(),
                                       product = std::move(product)](Task task) {
      const int layer = task.index / parts;
      Range rows;
      for (const Grouping::Group& group : grouping.groups()) {
        if (group.layer < layer) rows.begin += group.rows;
        if (group.layer <= layer) rows.end += group.rows;
      }
      Product own = product(layer, rows);
      const auto [begin, end] = Task{task.index % parts, parts}.share(own.c.size(0));
      own.a = own.a.slice(0, begin, end);
      own.c = own.c.slice(0, begin, end);
      multiply_now(std::move(own), routines);
    });
  }

  /// Adds the phases of a product whose rows are those of x, the node's first input. `weight` gives the rest of it.
  void multiply_rows(std::function<Product(int64_t layer)> weight) const {
    const Tensor& y = node_.outputs[0];
    const Tensor x = sort(node_.inputs[0]);
    const Tensor sorted = add_floats(kernel_, node_, y.shape());
    multiply([x, sorted, weight = std::move(weight)](int64_t layer, Range rows) {
      Product product = weight(layer);
      product.a = x.slice(0, rows.begin, rows.end);
      product.c = sorted.slice(0, rows.begin, rows.end);
      return product;
    });
    grouping_.add_gathering(kernel_, sorted, {}, {}, y);
  }

 private:
  const Node& node_;
  Kernel& kernel_;
  Grouping grouping_;
};

Tensor layer_of(const Tensor& stack, int64_t layer, int64_t out) {
  return stack.defined() ? stack.slice(0, layer * out, (layer + 1) * out) : stack;
}

bool has_dense_rows(const Node& node) {
  return node.inputs[0].count() > 0 && is_dense(node.inputs[0]) && is_dense(node.inputs[1]);
}

}  // namespace

bool plain_grouped_linear_kernel(const Node& node, Kernel& kernel) {
  const Tensor& weight = node.inputs[2];
  if (!has_dense_rows(node) || weight.dtype() != DType::f32 || !std::ranges::all_of(node.inputs, is_dense))
    return false;
  SortedRows(node, kernel).multiply_rows([weight, bias = node.inputs[3], out = node.outputs[0].size(1)](int64_t layer) {
    return Product{.b = layer_of(weight, layer, out), .transposes_b = true, .addend = layer_of(bias, layer, out)};
  });
  return true;
}

bool grouped_input_gradient_kernel(const Node& node, Kernel& kernel) {
  const Tensor& weight = node.inputs[2];
  if (!has_dense_rows(node) || !is_multipliable(weight)) return false;
  SortedRows(node, kernel).multiply_rows([weight, out = node.inputs[0].size(1)](int64_t layer) {
    if (weight.layout() == Layout::plain) return Product{.b = layer_of(weight, layer, out)};
    return Product{.b = weight, .first_row = layer * out};
  });
  return true;
}

bool grouped_weight_gradient_kernel(const Node& node, Kernel& kernel) {
  if (!has_dense_rows(node) || !is_dense(node.inputs[2])) return false;
  const SortedRows sorter(node, kernel);
  const Tensor gradient = sorter.sort(node.inputs[0]);
  sorter.multiply([gradient, x = sorter.sort(node.inputs[2]), y = node.outputs[0]](int64_t layer, Range rows) {
    return Product{.a = gradient.slice(0, rows.begin, rows.end).transpose(0, 1),
                   .b = x.slice(0, rows.begin, rows.end),
                   .c = layer_of(y, layer, gradient.size(1))};
  });
  return true;
}

}  // namespace treadle::cpu
