#include "treadle/backends/cpu/architecture/grouping.h"

#include <algorithm>
#include <utility>

#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

template <class T>
Tensor add_array(const Node& node, Kernel& kernel, int64_t count) {
  return kernel.add_workspace(node, count * static_cast<int64_t>(sizeof(T)));
}

void add_scaled(const float* __restrict x, float weight, int64_t count, float* __restrict y) {
  constexpr int64_t run = 16;  // at -O2 the compiler vectorizes only a loop whose count it knows
  int64_t done = 0;
  for (; done + run <= count; done += run) {
    for (int64_t i = 0; i < run; ++i) y[done + i] += weight * x[done + i];
  }
  for (; done < count; ++done) y[done] += weight * x[done];
}

}  // namespace

Grouping::Grouping(const Node& node, Kernel& kernel, Tensor choices, int64_t count)
    : choices_(std::move(choices)),
      count_(count),
      places_(add_array<Place>(node, kernel, choices_.count())),
      groups_(add_array<Group>(node, kernel, count + choices_.count() / most_rows)),
      size_(add_array<int32_t>(node, kernel, 1)),
      next_(add_array<Place>(node, kernel, count)) {
  kernel.add_phase(1, [self = *this, op = node.op->name](Task) { self.sort(op); });
}

void Grouping::sort(std::string_view op) const {
  const std::span<const int32_t> choices(data<int32_t>(choices_), choices_.count());
  auto* next = data<Place>(next_);
  auto* groups = data<Group>(groups_);
  std::fill_n(next, count_, Place{});
  for (const int32_t layer : choices) ++next[checked_index(op, layer, count_)].index;

  Place end{};
  for (int32_t layer = 0; layer < count_; ++layer) {
    for (int32_t left = std::exchange(next[layer], end).index; left > 0; left -= most_rows) {
      groups[end.group++] = {.layer = layer, .first = end.index, .rows = std::min(left, most_rows)};
      end.index += std::min(left, most_rows);
    }
  }
  *data<int32_t>(size_) = end.group;

  auto* place = data<Place>(places_);
  for (const int32_t layer : choices) {
    *place++ = next[layer];
    if (++next[layer].index == groups[next[layer].group].first + most_rows) ++next[layer].group;
  }
}

void Grouping::add_gathering(Kernel& kernel, const Tensor& sorted, const Tensor& weights, const Tensor& residual,
                             const Tensor& out) const {
  const int64_t width = out.size(1);
  const int64_t chosen = choices() / out.size(0);
  kernel.add_loop(out.size(0), chosen * width / 4, [=, self = *this](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      float* y = data<float>(out) + row * width;
      std::fill_n(y, width, 0.0f);
      for (int64_t choice = row * chosen; choice < (row + 1) * chosen; ++choice) {
        add_scaled(data<float>(sorted) + self.place(choice).index * sorted.strides()[0],
                   weights.defined() ? data<float>(weights)[choice] : 1, width, y);
      }
      if (residual.defined()) add_scaled(data<float>(residual) + row * width, 1, width, y);
    }
  });
}

}  // namespace treadle::cpu
