// One phase turns rows into chunks, laid out [group][chunk][row]; the next multiplies each group by its layer's panels.
#include "treadle/backends/cpu/architecture/grouped_projection.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {
namespace {

using Group = Grouping::Group;
// With a spare row, because a layer may begin inside a panel.
using Sums = std::array<float, size_t{Grouping::most_rows + 1} * most_panel_rows>;

struct Stack {
  StackedLinear layers;
  Panels panels;
  Multiplier multiplier;
  Tensor chunks;
  bool owns_chunks;  // or it shares the gate's
};

/// The time of a group for each panel: reading and unpacking it takes as long as about four rows' arithmetic.
int64_t effort(const Group& group) { return group.rows + 4; }

Tensor add_rows(const Node& node, Kernel& kernel, int64_t rows, int64_t width) {
  const int64_t stride = (width + 15) / 16 * 16 | 16;  // an odd number of cache lines, so that a column uses all sets
  const Tensor bytes = kernel.add_workspace(node, byte_size(DType::f32, rows * stride));
  return Tensor(bytes.storage(), {{rows, stride}}).slice(1, 0, width);
}

class GroupedKernel {
 public:
  GroupedKernel(const Node& node, Kernel& kernel, Grouping grouping, GroupedProjection parts)
      : routines_(kernel.routines()),
        grouping_(std::move(grouping)),
        parts_(std::move(parts)),
        width_(parts_.x.size(1)),
        chunks_((width_ + chunk_values - 1) / chunk_values),
        out_(parts_.stacks[0].weight.size(0) / grouping_.layers()),
        result_(add_rows(node, kernel, grouping_.choices(), out_)) {
    for (const StackedLinear& layers : parts_.stacks) {
      const Panels panels(layers.weight.dtype(), width_, routines_.panel_rows);
      const Multiplier multiplier = routines_.multiplier(layers.weight.dtype(), panels.format());
      const bool owns = stacks_.empty() || stacks_[0].multiplier.form != multiplier.form;
      const int64_t bytes = grouping_.choices() * chunks_ * static_cast<int64_t>(multiplier.form->bytes);
      stacks_.push_back(
          {layers, panels, multiplier, owns ? kernel.add_workspace(node, bytes) : stacks_[0].chunks, owns});
    }
    const Multiplier& first = stacks_[0].multiplier;
    const bool tiled = grouping_.choices() >= grouping_.layers() * first.best_tokens;
    kernel.arithmetic = tiled ? first.tile_arithmetic : first.arithmetic;
  }

  const Tensor& result() const { return result_; }

  /// Rounds a row once, and copies it for its other choices.
  void prepare(int64_t row) const {
    const int64_t chosen = grouping_.choices() / parts_.x.size(0);
    const int64_t source = parts_.sorted ? grouping_.place(row).index : row;
    for (const Stack& stack : stacks_) {
      if (!stack.owns_chunks) continue;
      const auto [first, first_stride] = chunks_of(stack, row * chosen);
      stack.multiplier.form->prepare(data<float>(parts_.x) + source * parts_.x.strides()[0], width_, first,
                                     first_stride);
      for (int64_t choice = row * chosen + 1; choice < (row + 1) * chosen; ++choice) {
        const auto [copy, stride] = chunks_of(stack, choice);
        for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
          std::memcpy(copy + chunk * stride, first + chunk * first_stride, stack.multiplier.form->bytes);
        }
      }
    }
  }

  /// A task is an even share of the effort, and so a run of panels that lie together for each layer.
  void multiply(Task task) const {
    const int64_t height = routines_.panel_rows;
    const int64_t panels = (out_ + height - 1) / height + (out_ % height == 0 ? 0 : 1);  // that a layer may touch
    int64_t total = 0;
    for (const Group& group : grouping_.groups()) total += panels * effort(group);
    const Range share = task.share(total);
    int64_t start = 0;
    for (const Group& group : grouping_.groups()) {
      const auto panel_at = [&](int64_t point) {
        return std::clamp<int64_t>((point - start + effort(group) - 1) / effort(group), 0, panels);
      };
      const int64_t first = group.layer * out_ / height;
      const int64_t end = ((group.layer + 1) * out_ + height - 1) / height;
      multiply_run(group, {first + panel_at(share.begin), std::min(end, first + panel_at(share.end))});
      start += panels * effort(group);
    }
  }

 private:
  /// A choice's first chunk, and the bytes to its next.
  std::pair<std::byte*, size_t> chunks_of(const Stack& stack, int64_t choice) const {
    const Grouping::Place place = grouping_.place(choice);
    const Group& group = grouping_.groups()[place.group];
    const size_t bytes = stack.multiplier.form->bytes;
    return {stack.chunks.host_data() + (group.first * chunks_ + place.index - group.first) * bytes, group.rows * bytes};
  }

  /// `panel` counts through the whole stack, here and below.
  PanelProduct product_of(const Stack& stack, const Group& group, int64_t panel, Sums& sums) const {
    const size_t bytes = stack.multiplier.form->bytes;
    return {.panel = stack.layers.weight.host_data() + panel * stack.panels.bytes(),
            .width = width_,
            .format = stack.panels.format(),
            .chunks = stack.chunks.host_data() + group.first * chunks_ * bytes,
            .chunk_stride = group.rows * bytes,
            .tokens = group.rows,
            .sums = sums.data()};
  }

  /// Panels go in pairs: a gate's with its up panel, or else one from each half of the run.
  void multiply_run(const Group& group, Range panels) const {
    const bool gated = parts_.gating.has_value();
    const int64_t apart = gated ? 0 : (panels.end - panels.begin + 1) / 2;
    alignas(64) std::array<Sums, 2> sums;
    for (int64_t panel = panels.begin; panel < (gated ? panels.end : panels.begin + apart); ++panel) {
      const bool paired = panel + apart < panels.end;
      PanelProduct product = product_of(stacks_.front(), group, panel, sums[0]);
      if (paired) {
        const PanelProduct second = product_of(stacks_.back(), group, panel + apart, sums[1]);
        if (stacks_.front().layers.weight.dtype() == stacks_.back().layers.weight.dtype()) {
          product.second_panel = second.panel;
          product.second_sums = second.sums;
        } else {
          stacks_.back().multiplier.multiply(second);
        }
      }
      stacks_.front().multiplier.multiply(product);
      finish(group, panel, sums[0], sums[1]);
      if (paired && !gated) finish(group, panel + apart, sums[1], sums[1]);
    }
  }

  /// Applies the biases and the clamp, after which the gate is an ordinary one.
  void clamp_sums(GateClamp clamp, float* gate, float* up, PanelResult& result) const {
    for (int token = 0; token < result.tokens; ++token, gate += routines_.panel_rows, up += routines_.panel_rows) {
      for (int row = 0; row < result.rows; ++row) {
        const float biased_gate = gate[row] + (result.bias != nullptr ? result.bias[row] : 0);
        const float biased_up = up[row] + (result.up_bias != nullptr ? result.up_bias[row] : 0);
        gate[row] = std::min(biased_gate, clamp.limit) * clamp.alpha;
        up[row] = (std::min(std::max(biased_up, -clamp.limit), clamp.limit) + 1) / clamp.alpha;
      }
    }
    result.bias = result.up_bias = nullptr;
  }

  void finish(const Group& group, int64_t panel, Sums& sums, Sums& up_sums) const {
    const int64_t top = panel * routines_.panel_rows;
    const int64_t begin = std::max(top, group.layer * out_);
    const int64_t end = std::min(top + routines_.panel_rows, (group.layer + 1) * out_);
    const auto bias_of = [&](const Stack& stack) {
      return stack.layers.bias.defined() ? data<float>(stack.layers.bias) + begin : nullptr;
    };
    const std::optional<ExpertAttributes>& gating = parts_.gating;
    const int64_t stride = result_.strides()[0];
    PanelResult result = {.sums = &sums[begin - top],
                          .bias = bias_of(stacks_[0]),
                          .activation = gating ? &gating->activation : nullptr,
                          .up_sums = gating ? &up_sums[begin - top] : nullptr,
                          .up_bias = gating ? bias_of(stacks_[1]) : nullptr,
                          .out = data<float>(result_) + group.first * stride + begin - group.layer * out_,
                          .stride = stride,
                          .tokens = group.rows,
                          .rows = static_cast<int>(end - begin)};
    if (gating && gating->clamp) clamp_sums(*gating->clamp, &sums[begin - top], &up_sums[begin - top], result);
    routines_.finish_panel(result);
  }

  const Routines& routines_;
  Grouping grouping_;
  GroupedProjection parts_;
  int64_t width_;
  int64_t chunks_;  // in a row
  int64_t out_;     // of one layer
  Tensor result_;
  std::vector<Stack> stacks_;
};

}  // namespace

bool can_multiply(const StackedLinear& stack, const Routines& routines) {
  const Tensor& weight = stack.weight;
  return weight.layout() == Layout::matrix && is_dense(stack.bias) &&
         routines.multiplier(weight.dtype(), Panels(weight.dtype(), weight.size(1), routines.panel_rows).format())
                 .multiply != nullptr;
}

Tensor add_grouped_projection(const Node& node, Kernel& kernel, const Grouping& grouping, GroupedProjection parts) {
  const Shape shape = parts.x.shape();
  const auto self = std::make_shared<GroupedKernel>(node, kernel, grouping, std::move(parts));
  kernel.add_loop(shape[0], shape[1], [self](Range rows) {
    for (int64_t row = rows.begin; row < rows.end; ++row) self->prepare(row);
  });
  kernel.add_phase(kernel.tasks_for(self->result().count(), shape[1] / 16),
                   [self](Task task) { self->multiply(task); });
  return self->result();
}

}  // namespace treadle::cpu
