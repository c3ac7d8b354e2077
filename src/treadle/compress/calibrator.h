// Quantizes a layer at a time, as the writer asks for its tensors.
#pragma once

#include <map>
#include <set>
#include <string>

#include "treadle/compress/folds.h"
#include "treadle/compress/input_statistics.h"
#include "treadle/compress/layer_walk.h"

namespace treadle::compress {

using Formats = std::map<std::string, DType, std::less<>>;  // of every tensor, by its name in the file

class Calibrator {
 public:
  /// The model and the pool must outlive it.
  Calibrator(const LazyModel& model, const Packs& packs, Formats formats, ThreadPool& pool,
             std::function<void()> on_work);

  /// A tensor's bytes in its format, or values that need only rounding. Each is taken once: the layers' in order, and
  /// then the others.
  Tensor take(const std::string& name);

  /// After the last: notes whatever was rounded without statistics.
  void report(const Reporter& reporter) const;

 private:
  bool is_rounded(const Matrix& matrix) const;
  void pass_layer();
  void quantize_input(const Matrix& leader, Input& input);
  std::vector<float> fold_scales(const Fold& fold, const Input& input, std::span<const float> importance);
  /// One layer of a stack of `shares`.
  void encode_rows(const Matrix& matrix, int64_t share, int64_t shares, const quant::ErrorFeedback* feedback,
                   const std::vector<float>& scales);

  const LazyModel& model_;
  Formats formats_;
  ThreadPool& pool_;
  std::function<void()> on_work_;
  LayerWalk walk_;
  std::map<const Matrix*, Fold> folds_;
  std::set<std::string> whole_;  // the tensors whose every row some product uses
  int passed_layer_ = no_layer;
  std::map<const Matrix*, std::vector<float>> row_divisors_;
  std::map<std::string, Tensor> ready_;
  std::vector<std::string> uncalibrated_;
  std::map<int, std::set<int64_t>> unseen_experts_;  // by layer
};

}  // namespace treadle::compress
