// The ops "projection" and "linear". One phase turns each token into chunks, once for all matrices; the next
// multiplies.
#include "treadle/ops/linalg/projection.h"

#include <algorithm>
#include <array>
#include <memory>

#include "treadle/backends/cpu/kernel.h"
#include "treadle/backends/cpu/linalg/panels.h"
#include "treadle/backends/cpu/routines.h"
#include "treadle/backends/cpu/scratch.h"
#include "treadle/base/processor.h"

namespace treadle::cpu {
namespace {

constexpr int most_block_tokens = 192;

/// The input in one form: [chunk][token].
struct Chunks {
  const ChunkForm* form;
  Tensor memory;
};

struct Matrix {
  Panels panels;
  Multiplier multiplier;
  int64_t rows;
  Tensor packed;
  Tensor bias;
  Tensor chunks;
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
    for (const Projection::Matrix& matrix : self->parts_.matrices) self->add_matrix(matrix, node, kernel);
    self->choose_blocks();
    const Multiplier& first = self->matrices_[0].multiplier;
    kernel.arithmetic = self->tokens_ < first.best_tokens ? first.arithmetic : first.tile_arithmetic;
    kernel.add_loop(self->tokens_, self->width_, [self](Range tokens) { self->prepare(tokens); });
    const int64_t items = self->blocks_ * self->panels_;
    const int64_t cost = self->block_tokens_ * self->width_ * kernel.routines().panel_rows / 16;
    kernel.add_loop(items, cost, [self](Range range) {
      for (int64_t item = range.begin; item < range.end; ++item)
        self->multiply(item / self->panels_, item % self->panels_);
    });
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

  void add_matrix(const Projection::Matrix& source, const Node& node, Kernel& kernel) {
    const Panels panels = panels_of(source.weight);
    const Multiplier multiplier = routines_.multiplier(source.weight.dtype(), panels.format());
    auto chunks = std::ranges::find(forms_, multiplier.form, &Chunks::form);
    if (chunks == forms_.end()) {
      const int64_t count = (width_ + chunk_values - 1) / chunk_values * tokens_;
      chunks = forms_.insert(chunks, {multiplier.form, kernel.add_workspace(node, count * multiplier.form->bytes)});
    }
    const Tensor packed =
        source.weight.layout() == Layout::matrix ? source.weight : add_packing(source.weight, node, kernel);
    matrices_.push_back({panels, multiplier, source.weight.size(0), packed, source.bias, chunks->memory});
  }

  /// A plain weight may change between runs, so each run packs it.
  Tensor add_packing(const Tensor& weight, const Node& node, Kernel& kernel) const {
    const Panels panels = panels_of(weight);
    const int64_t height = routines_.panel_rows;
    const int64_t count = panels.count(weight.size(0));
    Tensor packed = kernel.add_workspace(node, count * panels.bytes());
    kernel.add_loop(count, height * width_, [=](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i) {
        const auto rows = static_cast<int>(std::min(height, weight.size(0) - i * height));
        panels.pack(weight.host_data() + i * panels.bytes(), rows, packed.host_data() + i * panels.bytes());
      }
    });
    return packed;
  }

  /// Cuts the tokens into even blocks whose chunks stay in the second cache while all panels pass.
  void choose_blocks() {
    const int64_t cache_bytes = second_cache_bytes() / 2;
    const Multiplier& first = matrices_[0].multiplier;
    const int64_t token_bytes = (width_ / chunk_values + 1) * static_cast<int64_t>(first.form->bytes);
    const int64_t tiles = (tokens_ + first.best_tokens - 1) / first.best_tokens;
    const int64_t most_tiles =
        std::clamp<int64_t>(cache_bytes / token_bytes, 64, most_block_tokens) / first.best_tokens;
    blocks_ = (tiles + most_tiles - 1) / most_tiles;
    block_tokens_ = (tiles + blocks_ - 1) / blocks_ * first.best_tokens;
    blocks_ = (tokens_ + block_tokens_ - 1) / block_tokens_;
    for (size_t i = 0; i < outputs_.size(); ++i) panels_ += matrices_[i].panels.count(matrices_[i].rows);
  }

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

  void sum_panel(const Matrix& matrix, int64_t panel, int64_t first_token, int tokens, float* sums) const {
    const size_t chunk_bytes = matrix.multiplier.form->bytes;
    matrix.multiplier.multiply({.panel = matrix.packed.host_data() + panel * matrix.panels.bytes(),
                                .width = width_,
                                .format = matrix.panels.format(),
                                .chunks = matrix.chunks.host_data() + first_token * chunk_bytes,
                                .chunk_stride = tokens_ * chunk_bytes,
                                .tokens = tokens,
                                .sums = sums});
  }

  /// `panel` counts through all the outputs.
  void multiply(int64_t block, int64_t panel) const {
    size_t index = 0;
    for (; panel * routines_.panel_rows >= matrices_[index].rows; ++index) {
      panel -= matrices_[index].panels.count(matrices_[index].rows);
    }
    const Matrix& matrix = matrices_[index];
    const int64_t token = block * block_tokens_;
    const auto tokens = static_cast<int>(std::min(block_tokens_, tokens_ - token));
    const int64_t row = panel * routines_.panel_rows;
    const auto from = [](const Tensor& tensor, int64_t at) {
      return tensor.defined() ? data<float>(tensor) + at : nullptr;
    };

    alignas(64) std::array<std::array<float, size_t{most_block_tokens} * most_panel_rows>, 2> sums;
    const bool gated = outputs_.size() < matrices_.size();
    sum_panel(matrix, panel, token, tokens, sums[0].data());
    if (gated) sum_panel(matrices_[1], panel, token, tokens, sums[1].data());
    routines_.finish_panel({.sums = sums[0].data(),
                            .bias = from(matrix.bias, row),
                            .activation = parts_.activation ? &*parts_.activation : nullptr,
                            .up_sums = gated ? sums[1].data() : nullptr,
                            .up_bias = gated ? from(matrices_[1].bias, row) : nullptr,
                            .residual = from(parts_.residual, token * matrix.rows + row),
                            .out = from(outputs_[index], token * matrix.rows + row),
                            .stride = matrix.rows,
                            .tokens = tokens,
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
  int64_t panels_ = 0;  // of all outputs
};

}  // namespace

bool projection_kernel(const Node& node, Kernel& kernel) { return ProjectionKernel::add_to(node, kernel); }

}  // namespace treadle::cpu
