#include "treadle/ops/window/pool.h"

#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {
namespace {

std::vector<TensorSpec> infer(const Node& node) {
  const Tensor x = input(node, 0, "x").is(DType::f32).has_rank(4);
  const auto& window = node.get<ImageWindow>();
  const Extent places = window.places(node.op->name, {x.size(2), x.size(3)});
  if (2 * window.padding.height > window.size.height || 2 * window.padding.width > window.size.width) {
    fail(ErrorKind::invalid_argument, "{}: a padding of {} by {} is more than half the window of {} by {}.",
         node.op->name, window.padding.height, window.padding.width, window.size.height, window.size.width);
  }
  return {{{x.size(0), x.size(1), places.height, places.width}}};
}

std::vector<Tensor> expand_max(const Node& node) {
  return {max(unfold(node.inputs[0], node.get<ImageWindow>()), 2).reshape(node.outputs[0].shape())};
}

std::vector<Tensor> max_gradient(const Node& node, const std::vector<Tensor>& dy) {
  const Tensor& x = node.inputs[0];
  const auto& window = node.get<ImageWindow>();
  const Tensor columns = unfold(x, window);
  const Tensor winners = argmax(columns, 2);
  const Tensor won = equal(winners, arange(columns.size(2), x.backend()).unsqueeze(1));
  return {fold(where(won, dy[0].reshape(winners.shape()), 0), {window, {x.size(2), x.size(3)}})};
}

std::vector<Tensor> expand_average(const Node& node) {
  const Tensor columns = unfold(node.inputs[0], node.get<ImageWindow>());
  return {sum(columns, 2).reshape(node.outputs[0].shape()) / static_cast<double>(columns.size(2))};
}

const Op& max_pool_op =
    register_op({.name = "max_pool", .infer = infer, .expand = expand_max, .gradient = max_gradient});
const Op& average_pool_op = register_op({.name = "average_pool", .infer = infer, .expand = expand_average});

Tensor pool(const Op& op, const Tensor& x, const PoolWindow<Extent>& pooling) {
  const ImageWindow window{.size = pooling.size,
                           .stride = pooling.stride.value_or(pooling.size),
                           .padding = pooling.padding,
                           .fill = &op == &max_pool_op ? -INFINITY : 0};
  return dispatch(op, {x}, window)[0];
}

Tensor pool_line(const Op& op, const Tensor& x, const PoolWindow<int64_t>& pooling) {
  Argument(op.name, "x", x).is_defined().has_rank(3);
  const Tensor y = pool(op, x.unsqueeze(2),
                        {{1, pooling.size}, Extent(1, pooling.stride.value_or(pooling.size)), {0, pooling.padding}});
  return y.reshape({y.size(0), y.size(1), y.size(3)});
}

}  // namespace

Tensor max_pool2d(const Tensor& x, const PoolWindow<Extent>& pooling) { return pool(max_pool_op, x, pooling); }
Tensor max_pool1d(const Tensor& x, const PoolWindow<int64_t>& pooling) { return pool_line(max_pool_op, x, pooling); }
Tensor average_pool2d(const Tensor& x, const PoolWindow<Extent>& pooling) { return pool(average_pool_op, x, pooling); }
Tensor average_pool1d(const Tensor& x, const PoolWindow<int64_t>& pooling) {
  return pool_line(average_pool_op, x, pooling);
}

}  // namespace treadle
