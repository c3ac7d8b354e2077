#include "treadle/compress/calibrator.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/compress/channel_scaling.h"
#include "treadle/compress/rounding_error.h"
#include "treadle/models/host_copy.h"
#include "treadle/quant/codec.h"

namespace treadle::compress {
namespace {

/// A tied head's errors are the embedding's too, which the Hessian knows nothing of.
constexpr double tied_damping = 0.3;

std::set<std::string> whole_tensors(const LazyModel& model, const Script& script) {
  std::set<const Matrix*> used;
  for (const Action& action : script) {
    if (action.use && !action.use->matrix->tensor.empty()) used.insert(action.use->matrix);
  }
  std::map<std::string, int64_t> values;
  for (const Matrix* matrix : used) values[matrix->tensor] += matrix->stand_in.count();
  std::set<std::string> whole;
  for (const auto& [name, count] : values) {
    if (count == element_count(model.file().find(name)->shape)) whole.insert(name);
  }
  return whole;
}

/// "3, 17, 40, ..."
template <class Items>
std::string first_few(const Items& items) {
  std::string text;
  int shown = 0;
  for (const auto& item : items) {
    if (++shown > 8) return text + ", ...";
    text += formatted("{}{}", text.empty() ? "" : ", ", item);
  }
  return text;
}

}  // namespace

Calibrator::Calibrator(const LazyModel& model, const Packs& packs, Formats formats, ThreadPool& pool,
                       std::function<void()> on_work)
    : model_(model),
      formats_(std::move(formats)),
      pool_(pool),
      on_work_(std::move(on_work)),
      walk_(model, packs, Direction::forward, on_work_),
      folds_(find_folds(model, walk_.script())),
      whole_(whole_tensors(model, walk_.script())) {}

Tensor Calibrator::take(const std::string& name) {
  const int layer = layer_of(name);
  while (!walk_.is_done() && (layer == no_layer || passed_layer_ < layer)) pass_layer();
  if (auto found = ready_.extract(name)) return found.mapped();
  const Tensor& stored = model_.file().find(name)->tensor();
  const bool is_table = name.ends_with("token_embd.weight");
  if (!is_table && is_quantized(formats_.at(name)) && formats_.at(name) != stored.dtype())
    uncalibrated_.push_back(name);
  return stored;
}

bool Calibrator::is_rounded(const Matrix& matrix) const {
  if (!whole_.contains(matrix.tensor)) return false;
  const DType dtype = formats_.at(matrix.tensor);
  return is_quantized(dtype) && dtype != model_.file().find(matrix.tensor)->tensor().dtype();
}

void Calibrator::pass_layer() {
  Inputs inputs;
  std::vector<const Matrix*> leaders;
  passed_layer_ = walk_.advance([&](const Use& use) {
    if (!inputs.contains(use.leader)) leaders.push_back(use.leader);
    inputs.add(use);
  });
  // From the last, since an input's scales change the rows of the matrix before it.
  std::ranges::reverse(leaders);
  for (const Matrix* leader : leaders) {
    try {
      quantize_input(*leader, inputs.at(leader));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::numeric) throw;
      fail(error.kind(), "Calibrating {}: {}", leader->request.name, error.what());
    }
    inputs.erase(leader);
  }
}

void Calibrator::quantize_input(const Matrix& leader, Input& input) {
  if (std::ranges::none_of(input.matrices, [&](const Matrix* matrix) { return is_rounded(*matrix); })) return;
  const int64_t shares = std::ssize(input.shares);
  for (int64_t share = 0; share < shares; ++share) {
    std::optional<quant::ErrorFeedback> feedback;
    std::vector<float> scales;
    if (input.shares[share].tokens() == 0) {
      unseen_experts_[leader.layer].insert(share);
    } else {
      feedback =
          input.shares[share].take_model(pool_, leader.tensor == "token_embd.weight" ? tied_damping : 0).feedback;
      if (const auto fold = folds_.find(&leader); fold != folds_.end()) {
        scales = fold_scales(fold->second, input, feedback->importance());
      }
      if (!scales.empty()) feedback->scale_columns(scales);
    }
    for (const Matrix* matrix : input.matrices) {
      if (!is_rounded(*matrix) && scales.empty()) continue;
      encode_rows(*matrix, share, shares, feedback ? &*feedback : nullptr, scales);
    }
  }
}

std::vector<float> Calibrator::fold_scales(const Fold& fold, const Input& input, std::span<const float> importance) {
  constexpr int64_t sampled_rows = 192;
  if (fold.rows != nullptr && !is_rounded(*fold.rows)) return {};
  std::vector<RowSample> samples;
  for (const Matrix* matrix : input.matrices) {
    if (!is_rounded(*matrix)) {
      // Only a router's f32 takes the scales without loss.
      const bool is_whole = matrix->stand_in.count() == element_count(model_.file().find(matrix->tensor)->shape);
      if (is_whole && formats_.at(matrix->tensor) == DType::f32) continue;
      return {};
    }
    const Tensor& stored = model_.file().find(matrix->tensor)->tensor();
    RowSample& sample = samples.emplace_back(RowSample{.dtype = formats_.at(matrix->tensor)});
    const int64_t rows = std::min(sampled_rows, matrix->rows());
    for (int64_t i = 0; i < rows; ++i) append_row(sample.values, stored, matrix->first_row + i * matrix->rows() / rows);
  }
  std::vector<float> scales = choose_scales(samples, importance, pool_);
  if (scales.empty()) return scales;
  if (fold.rows != nullptr) row_divisors_[fold.rows] = scales;
  for (const std::string& name : fold.vectors) {
    const Tensor vector = ready_[name] = as_floats(model_.file().find(name)->tensor());
    auto* values = reinterpret_cast<float*>(vector.host_data());
    for (size_t i = 0; i < scales.size(); ++i) values[i] /= scales[i];
  }
  return scales;
}

void Calibrator::encode_rows(const Matrix& matrix, int64_t share, int64_t shares, const quant::ErrorFeedback* feedback,
                             const std::vector<float>& scales) {
  const Tensor& stored = model_.file().find(matrix.tensor)->tensor();
  const DType dtype = formats_.at(matrix.tensor);
  Tensor& target = ready_[matrix.tensor];
  if (!target.defined()) target = Tensor::on_host({stored.shape(), dtype});
  const auto divisors = row_divisors_.extract(&matrix);
  const int64_t width = matrix.width();
  const int64_t run_rows = int64_t{128} * pool_.workers();
  std::vector<float> values;
  const int64_t count = matrix.rows() / shares;
  for (int64_t row = 0; row < count; row += run_rows) {
    const int64_t start = (matrix.first_row + share * (count + matrix.gap_rows) + row) * width;
    const int64_t rows = std::min(run_rows, count - row);
    values.resize(rows * width);
    pool_.for_each(rows, [&](int64_t i) {
      const std::span<float> own = std::span(values).subspan(i * width, width);
      quant::decode(stored.dtype(), stored.host_data() + byte_size(stored.dtype(), start + i * width), own);
      const float factor = divisors ? 1 / divisors.mapped()[row + i] : 1;
      for (int64_t j = 0; j < width; ++j) own[j] *= scales.empty() ? factor : factor * scales[j];
      if (feedback == nullptr) quant::encode(dtype, own, target.host_data() + byte_size(dtype, start + i * width));
    });
    if (feedback != nullptr) feedback->encode(dtype, values, target.host_data() + byte_size(dtype, start), pool_);
    release_pages(stored);
    on_work_();
  }
}

void Calibrator::report(const Reporter& reporter) const {
  if (!uncalibrated_.empty()) {
    reporter.note(
        formatted("Rounded without calibration, since the model does not multiply them as they are stored: {}.",
                  first_few(uncalibrated_)));
  }
  if (unseen_experts_.empty()) return;
  std::vector<std::string> places;
  for (const auto& [layer, experts] : unseen_experts_) {
    for (const int64_t expert : experts) places.push_back(formatted("{} of layer {}", expert, layer));
  }
  reporter.note(formatted("No token reached {} expert{} ({}), which got plain rounding. More varied text would help.",
                          places.size(), places.size() == 1 ? "" : "s", first_few(places)));
}

}  // namespace treadle::compress
