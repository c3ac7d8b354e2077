#include "treadle/compress/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/compress/input_statistics.h"
#include "treadle/compress/layer_walk.h"
#include "treadle/compress/rounding_error.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/gguf_encoding.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/quantization/channel_scores.h"
#include "treadle/ops/quantization/fisher_information.h"
#include "treadle/ops/reduce/reduce.h"

namespace treadle::compress {
namespace {

constexpr int64_t sampled_rows = 48;
constexpr std::string_view label = "Measuring";

/// Of a matrix, or of one layer of a stack.
struct Information {
  std::vector<double> rows;
  std::vector<double> columns;
  std::map<int64_t, double> input_noise;  // by the length of a block
};

/// A kernel rounds its input to 8 bits in blocks as long as the weight's, so a huge channel coarsens all beside it.
/// This is the sum over tokens of that squared error times the squared gradient.
void add_input_noise(Information& sums, const Tensor& x, const Tensor& gradient) {
  const Tensor squares = x * x;
  const Tensor of_tokens = sum(gradient * gradient);
  for (const int64_t block : {32, 256}) {
    if (x.size(1) % block != 0) continue;
    const Tensor largest = sum(max(squares.reshape({-1, block})).reshape({x.size(0), -1}));
    const double total = sum(largest * of_tokens, 0).read<float>()[0];
    sums.input_noise[block] += total * static_cast<double>(block) / (127 * 127 * 12);
  }
}

void add_to(std::vector<double>& sums, const Tensor& values) {
  sums.resize(values.count());
  std::ranges::transform(sums, values.read<float>(), sums.begin(), std::plus());
}

void add_losses(std::vector<Option>& options, std::span<const float> rows, std::span<const float> importance,
                double weight, ThreadPool& pool) {
  pool.for_each(std::ssize(options), [&](int64_t i) {
    if (!options[i].is_exact) options[i].loss += weight * rounding_error(options[i].dtype, rows, importance);
  });
}

/// One layer's sums.
class Survey {
 public:
  Survey(const LazyModel& model, Choices& choices, ThreadPool& pool) : model_(model), choices_(choices), pool_(pool) {}

  void add(const Use& use) {
    if (!choices_.contains(use.matrix->tensor)) return;
    if (!use.x.defined()) return add_lookup(use);
    inputs_.add(use);
    std::vector<Information>& shares = products_[use.matrix];
    shares.resize(use.layers);
    for_each_share(use, [&](int64_t layer, const Tensor& x, const Tensor& gradient) {
      const FisherInformation sums = fisher_information(x, gradient);
      add_to(shares[layer].rows, sums.rows);
      add_to(shares[layer].columns, sums.columns);
      add_input_noise(shares[layer], x, gradient);
    });
  }

  void finish() {
    for (const auto& [table, sums] : lookups_) weigh(*table, model_.values(*table), 0, sums, {}, sampled_rows);
    for (auto& [leader, input] : inputs_) {
      std::vector<Tensor> values;
      values.reserve(input.matrices.size());
      for (const Matrix* matrix : input.matrices) values.push_back(model_.values(*matrix));
      const int64_t shares = std::ssize(input.shares);
      for (int64_t share = 0; share < shares; ++share) {
        if (input.shares[share].tokens() == 0) continue;
        const auto [feedback, diagonal] = input.shares[share].take_model(pool_);
        std::vector<float> left = feedback.importance();  // of each column's error, after the feedback
        std::ranges::transform(left, diagonal, left.begin(), std::divides());
        for (size_t i = 0; i < values.size(); ++i) {
          const Matrix& matrix = *input.matrices[i];
          weigh(matrix, values[i], share * matrix.rows() / shares, products_.at(&matrix)[share], left,
                std::max<int64_t>(sampled_rows / shares, 4));
        }
      }
    }
  }

 private:
  void add_lookup(const Use& use) {
    Information& sums = lookups_[use.matrix];
    sums.rows.resize(use.matrix->rows());
    const std::vector<float> of_tokens = channel_scores(use.gradient.transpose(0, 1)).read<float>();
    const std::vector<int32_t> ids = use.choices.read<int32_t>();
    for (size_t i = 0; i < ids.size(); ++i) sums.rows[ids[i]] += of_tokens[i];
    add_to(sums.columns, channel_scores(use.gradient));
  }

  /// Rows are drawn in proportion to their information, so that their mean stands for the weighted sum over all.
  void weigh(const Matrix& matrix, const Tensor& values, int64_t first_row, const Information& sums,
             const std::vector<float>& left, int64_t draws) {
    const double total = std::accumulate(sums.rows.begin(), sums.rows.end(), 0.0);
    if (!std::isfinite(total)) {
      fail(ErrorKind::numeric, "The gradient at {} is not finite. The model may be damaged.", matrix.request.name);
    }
    if (total == 0) return;
    std::vector<float> rows;
    double passed = 0;
    int64_t drawn = 0;
    for (int64_t row = 0; row < std::ssize(sums.rows); ++row) {
      passed += sums.rows[row] / total * static_cast<double>(draws);
      for (; static_cast<double>(drawn) + 0.5 < passed; ++drawn) append_row(rows, values, first_row + row);
    }
    std::vector<float> importance(sums.columns.size());
    for (size_t i = 0; i < importance.size(); ++i) {
      importance[i] = static_cast<float>(sums.columns[i] / total) * (left.empty() ? 1 : left[i]);
    }
    std::vector<Option>& options = choices_.at(matrix.tensor);
    add_losses(options, rows, importance, total, pool_);
    const double mean_square =
        std::inner_product(rows.begin(), rows.end(), rows.begin(), 0.0) / static_cast<double>(rows.size());
    for (Option& option : options) {
      const auto noise = sums.input_noise.find(block_values(option.dtype));
      if (noise != sums.input_noise.end()) option.loss += noise->second * mean_square;
    }
    release_pages(values);
  }

  const LazyModel& model_;
  Choices& choices_;
  ThreadPool& pool_;
  Inputs inputs_;
  std::map<const Matrix*, std::vector<Information>> products_;
  std::map<const Matrix*, Information> lookups_;
};

/// For each weight, as in the named mixes.
double usual_cost(std::string_view name, bool is_tied) {
  if (name.ends_with("token_embd.weight")) return is_tied && name == "token_embd.weight" ? 4 : 0.25;
  if (name == "output.weight" || name.ends_with("attn_v.weight")) return 4;
  return name.find("ffn_down") != std::string_view::npos || name.ends_with("attn_qkv.weight") ? 2 : 1;
}

}  // namespace

void measure_sensitivity(const LazyModel& model, const Packs& packs, Choices& choices, ThreadPool& pool,
                         const Reporter& reporter) {
  Progress progress = {.label = label};
  for (const TensorEntry& entry : model.file().tensors()) progress.total += entry.bytes;
  LayerWalk walk(model, packs, Direction::backward, [&] { reporter.progress(progress); });
  while (!walk.is_done()) {
    Survey survey(model, choices, pool);
    walk.advance([&](const Use& use) { survey.add(use); });
    survey.finish();
    progress.done = static_cast<uint64_t>(walk.progress() * static_cast<double>(progress.total));
  }
  reporter.progress(progress);
}

void guess_sensitivity(const SourceTensors& tensors, Choices& choices, ThreadPool& pool, const Reporter& reporter) {
  const bool is_tied = std::ranges::count(tensors, "output.weight", &SourceTensor::name) == 0;
  Progress progress = {.label = label};
  for (const SourceTensor& tensor : tensors) progress.total += byte_size(tensor.dtype, element_count(tensor.shape));
  for (const SourceTensor& tensor : tensors) {
    if (const auto found = choices.find(tensor.name); found != choices.end()) {
      const Tensor values = tensor.read().reshape(tensor.shape);
      const int64_t width = values.size(-1);
      std::vector<float> rows;
      for (int64_t i = 0; i < sampled_rows; ++i) {
        const int64_t row = i * (values.count() / width) / sampled_rows;
        append_row(rows, values, row);
        require_finite(tensor.name, std::span(rows).last(width), row * width);
      }
      release_pages(values);
      const double row_squares = std::inner_product(rows.begin(), rows.end(), rows.begin(), 1e-30) / sampled_rows;
      add_losses(found->second, rows, std::vector<float>(width, 1),
                 usual_cost(tensor.name, is_tied) * static_cast<double>(values.count()) / row_squares, pool);
    }
    progress.done += byte_size(tensor.dtype, element_count(tensor.shape));
    reporter.progress(progress);
  }
}

}  // namespace treadle::compress
