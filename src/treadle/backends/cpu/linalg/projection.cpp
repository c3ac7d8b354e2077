// The ops "projection" and "linear". One phase turns each token into chunks, once for all matrices; the next
// multiplies.
#include "treadle/ops/linalg/projection.h"

#include <algorithm>
#include <memory>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/linalg/product.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/backends/cpu/training_routines.h"
#include "treadle/base/processor.h"

namespace treadle::cpu {
namespace {

constexpr int most_block_tokens = 192;
constexpr int least_product_tokens = 32;

/// The input in one form: [chunk][token].
struct Chunks {
  const ChunkForm* form;
  Tensor memory;
};

struct Matrix {
  Panels panels;
  Multiplier multiplier;
  DType dtype;
  int64_t rows;
  int64_t chunk_bytes;  // of a panel
  Tensor packed;
  Tensor bias;
  Tensor chunks;
};

/// Neighbouring panels of one matrix, and a block of tokens.
struct Group {
  int64_t token = 0;
  int tokens = 0;
  size_t matrix = 0;
  int64_t first = 0;
  int64_t count = 0;
};

class ProjectionKernel {
 public:
  ProjectionKernel(const Node& node, const Routines& routines)
      : routines_(routines),
        parts_(Projection::of(node)),
        outputs_(node.outputs),
        tokens_(parts_.x.size(0)),
        width_(parts_.x.size(1)) {}

  static bool add_to(const Node& node, Kernel& kernel) {
    const auto self = std::make_shared<ProjectionKernel>(node, kernel.routines());
    if (!self->is_supported()) return false;
    if (self->tokens_ == 0) return true;
    if (self->is_training()) {
      self->add_products(kernel);
      return true;
    }
    for (const Projection::Matrix& matrix : self->parts_.matrices) self->add_matrix(matrix, node, kernel);
    self->choose_blocks();
    const Multiplier& first = self->matrices_[0].multiplier;
    kernel.arithmetic = self->tokens_ < first.best_tokens ? first.arithmetic : first.tile_arithmetic;
    kernel.add_loop(self->tokens_, self->width_, [self](Range tokens) { self->prepare(tokens); });
    const int64_t items = self->blocks_ * self->panels_;
    const int64_t cost = self->block_tokens_ * self->width_ * kernel.routines().panel_rows / 16;
    kernel.add_loop(items, cost, [self](Range range) { self->multiply(range); });
    if (self->blocks_ == 1 && items > 0)
      kernel.announce_reads([self, items](Task task, Reads& reads) { self->list_weights(task.share(items), reads); });
    return true;
  }

 private:
  Panels panels_of(const Tensor& weight) const { return {weight.dtype(), width_, routines_.panel_rows}; }

  bool is_supported() const {
    const auto fits = [&](const Projection::Matrix& matrix) {
      const Tensor& weight = matrix.weight;
      return (weight.layout() == Layout::matrix || is_dense(weight)) && is_dense(matrix.bias) &&
             routines_.multiplier(weight.dtype(), panels_of(weight).format()).multiply != nullptr;
    };
    return is_dense(parts_.x) && is_dense(parts_.norm_weight) && is_dense(parts_.norm_bias) &&
           is_dense(parts_.residual) && std::ranges::all_of(parts_.matrices, fits);
  }

  /// Whether these are bare products of floats for many tokens, one of them with a weight that may change.
  bool is_training() const {
    const auto is_bare = [&](const Projection::Matrix& matrix) {
      return is_multipliable(matrix.weight) && !is_quantized(matrix.weight.dtype()) &&
             !(matrix.bias.defined() && parts_.residual.defined());
    };
    const auto is_plain = [](const Projection::Matrix& matrix) { return matrix.weight.layout() == Layout::plain; };
    return tokens_ >= least_product_tokens && !parts_.norm && !parts_.activation &&
           std::ranges::all_of(parts_.matrices, is_bare) && std::ranges::any_of(parts_.matrices, is_plain);
  }

  /// The same sums in the same order, with no copy of the input or of a whole weight.
  void add_products(Kernel& kernel) const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [weight, bias] = parts_.matrices[i];
      add_product(kernel, {.a = parts_.x,
                           .b = weight,
                           .transposes_b = true,
                           .c = outputs_[i],
                           .addend = bias.defined() ? bias : parts_.residual});
    }
  }

  void add_matrix(const Projection::Matrix& source, const Node& node, Kernel& kernel) {
    const DType dtype = source.weight.dtype();
    const Panels panels = panels_of(source.weight);
    const Multiplier multiplier = routines_.multiplier(dtype, panels.format());
    auto chunks = std::ranges::find(forms_, multiplier.form, &Chunks::form);
    if (chunks == forms_.end()) {
      const int64_t count = (width_ + chunk_values - 1) / chunk_values * tokens_;
      chunks = forms_.insert(chunks, {multiplier.form, kernel.add_workspace(node, count * multiplier.form->bytes)});
    }
    const Tensor packed =
        source.weight.layout() == Layout::matrix ? source.weight : add_packing(source.weight, node, kernel);
    matrices_.push_back({panels, multiplier, dtype, source.weight.size(0),
                         byte_size(dtype, chunk_values) * routines_.panel_rows, packed, source.bias, chunks->memory});
  }

  /// A plain weight may change between runs, so each run packs it.
  Tensor add_packing(const Tensor& weight, const Node& node, Kernel& kernel) const {
    const Panels panels = panels_of(weight);
    const int64_t height = routines_.panel_rows;
    const int64_t count = panels.count(weight.size(0));
    Tensor packed = kernel.add_workspace(node, count * panels.bytes());
    kernel.add_loop(count, height * width_, [=, pack = training_routines(routines_).pack](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const auto rows = static_cast<int>(std::min(height, weight.size(0) - i * height));
        const int64_t width = weight.size(1);
        if (weight.dtype() == DType::f32) {  // whose panel is a strip of the transpose
          pack({data<float>(weight) + i * height * width, 1, width}, width, rows,
               {data<float>(packed) + i * height * width, height, 0});
        } else {
          panels.pack(weight.host_data() + i * panels.bytes(), rows, packed.host_data() + i * panels.bytes());
        }
      }
    });
    return packed;
  }

  /// Cuts the tokens into even blocks, and a block's columns into slices that stay in the second cache while a group of
  /// panels passes. Where a virtual machine scatters pages over the cache's sets, only a fraction of it is safe.
  void choose_blocks() {
    const Multiplier& first = matrices_[0].multiplier;
    const int64_t tiles = (tokens_ + first.best_tokens - 1) / first.best_tokens;
    const int64_t most_tiles = most_block_tokens / first.best_tokens;
    blocks_ = (tiles + most_tiles - 1) / most_tiles;
    block_tokens_ = std::min(tokens_, (tiles + blocks_ - 1) / blocks_ * first.best_tokens);
    blocks_ = (tokens_ + block_tokens_ - 1) / block_tokens_;
    const int64_t column_bytes = block_tokens_ * static_cast<int64_t>(first.form->bytes);
    slice_values_ = std::max<int64_t>(1, second_cache_bytes() / 4 / column_bytes) * chunk_values;
    group_panels_ = std::max<int64_t>(2, second_cache_bytes() / 8 / byte_size(DType::f32, panel_sums()));
    for (size_t i = 0; i < outputs_.size(); ++i) panels_ += matrices_[i].panels.count(matrices_[i].rows);
  }

  int64_t panel_sums() const { return block_tokens_ * routines_.panel_rows; }
  bool is_gated() const { return outputs_.size() < matrices_.size(); }

  void prepare(Range tokens) const {
    float* normalized = scratch<ProjectionKernel>(width_);
    for (int64_t token = tokens.begin; token < tokens.end; ++token) {
      const float* x = data<float>(parts_.x) + token * width_;
      if (parts_.norm) {
        routines_.normalize(x, data<float>(parts_.norm_weight), data<float>(parts_.norm_bias), width_,
                            parts_.norm->epsilon, parts_.norm->centered, normalized);
        x = normalized;
      }
      for (const auto& [form, memory] : forms_) {
        form->prepare(x, width_, memory.host_data() + token * form->bytes, tokens_ * form->bytes);
      }
    }
  }

  /// The group that `items` start with. An item is a block of tokens and a panel, which counts through all the outputs.
  Group first_group(Range items) const {
    Group group = {.token = items.begin / panels_ * block_tokens_, .first = items.begin % panels_};
    const auto panels_in = [&] { return matrices_[group.matrix].panels.count(matrices_[group.matrix].rows); };
    for (; group.first >= panels_in(); ++group.matrix) group.first -= panels_in();
    group.tokens = static_cast<int>(std::min(block_tokens_, tokens_ - group.token));
    const int64_t left = std::min(items.end - items.begin, panels_in() - group.first);
    const int64_t most = is_gated() ? group_panels_ / 2 : group_panels_;
    group.count = left / ((left + most - 1) / most);
    return group;
  }

  void list_weights(Range items, Reads& reads) const {
    for (int64_t item = items.begin; item < items.end;) {
      const Group group = first_group({item, items.end});
      for (const Matrix& matrix : std::span(matrices_).subspan(group.matrix, is_gated() ? 2 : 1)) {
        const int64_t bytes = matrix.panels.bytes();
        if (matrix.packed.layout() == Layout::matrix)
          reads.emplace_back(matrix.packed.host_data() + group.first * bytes, group.count * bytes);
      }
      item += group.count;
    }
  }

  void multiply(Range items) const {
    for (int64_t item = items.begin; item < items.end;) {
      const Group group = first_group({item, items.end});
      float* sums = scratch<Group>(2 * group.count * panel_sums());
      for (int64_t column = 0; column == 0 || column < width_; column += slice_values_) sum_slice(group, column, sums);
      for (int64_t i = 0; i < group.count; ++i) finish(group, i, sums);
      item += group.count;
    }
  }

  /// The sums are [panel], followed by those of the second matrix where it scales the activation. Panels go in pairs,
  /// one from each half of that list.
  void sum_slice(const Group& group, int64_t column, float* sums) const {
    const int64_t listed = is_gated() ? 2 * group.count : group.count;
    const auto matrix_at = [&](int64_t i) -> const Matrix& { return matrices_[group.matrix + i / group.count]; };
    const auto panel_at = [&](int64_t i) {
      const Matrix& matrix = matrix_at(i);
      return matrix.packed.host_data() + (group.first + i % group.count) * matrix.panels.bytes() +
             column / chunk_values * matrix.chunk_bytes;
    };
    const bool alike = matrix_at(0).dtype == matrix_at(listed - 1).dtype;
    const int64_t half = alike ? (listed + 1) / 2 : listed;
    for (int64_t i = 0; i < half; ++i) {
      const Matrix& matrix = matrix_at(i);
      const size_t bytes = matrix.multiplier.form->bytes;
      const bool paired = half + i < listed;
      matrix.multiplier.multiply(
          {.panel = panel_at(i),
           .width = std::min(slice_values_, width_ - column),
           .format = matrix.panels.format(),
           .chunks = matrix.chunks.host_data() + (column / chunk_values * tokens_ + group.token) * bytes,
           .chunk_stride = tokens_ * bytes,
           .tokens = group.tokens,
           .sums = sums + i * panel_sums(),
           .second_panel = paired ? panel_at(half + i) : nullptr,
           .second_sums = paired ? sums + (half + i) * panel_sums() : nullptr,
           .continues = column > 0});
    }
  }

  void finish(const Group& group, int64_t index, float* sums) const {
    const Matrix& matrix = matrices_[group.matrix];
    const int64_t row = (group.first + index) * routines_.panel_rows;
    const auto from = [](const Tensor& tensor, int64_t at) {
      return tensor.defined() ? data<float>(tensor) + at : nullptr;
    };
    routines_.finish_panel({.sums = sums + index * panel_sums(),
                            .bias = from(matrix.bias, row),
                            .activation = parts_.activation ? &*parts_.activation : nullptr,
                            .up_sums = is_gated() ? sums + (group.count + index) * panel_sums() : nullptr,
                            .up_bias = is_gated() ? from(matrices_[1].bias, row) : nullptr,
                            .residual = from(parts_.residual, group.token * matrix.rows + row),
                            .out = from(outputs_[group.matrix], group.token * matrix.rows + row),
                            .stride = matrix.rows,
                            .tokens = group.tokens,
                            .rows = static_cast<int>(std::min<int64_t>(routines_.panel_rows, matrix.rows - row))});
  }

  const Routines& routines_;
  Projection parts_;
  std::vector<Tensor> outputs_;
  int64_t tokens_;
  int64_t width_;
  std::vector<Chunks> forms_;
  std::vector<Matrix> matrices_;
  int64_t block_tokens_ = 0;
  int64_t blocks_ = 0;
  int64_t slice_values_ = 0;
  int64_t group_panels_ = 0;
  int64_t panels_ = 0;  // of all outputs
};

}  // namespace

bool projection_kernel(const Node& node, Kernel& kernel) { return ProjectionKernel::add_to(node, kernel); }

}  // namespace treadle::cpu
