// A checkpoint as a weight source.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "treadle/base/progress.h"
#include "treadle/models/checkpoint.h"
#include "treadle/models/split.h"
#include "treadle/nn/weights.h"
#include "treadle/quant/mix.h"

namespace treadle {

/// Puts a checkpoint's tensors on a backend. The checkpoint and the backend must outlive it.
class CheckpointWeights : public WeightSource {
 public:
  /// `quantize` applies to each matrix that it makes smaller and whose rows are a multiple of 32.
  CheckpointWeights(const Checkpoint& checkpoint, Backend& backend, std::optional<quant::Mix> quantize);

  /// Sends the parts that `split` has moved to `overflow`.
  void divert(Split split, Backend* overflow);

  bool has(const std::string& name) const override { return checkpoint_.tensors.contains(name); }
  Tensor load(const WeightRequest& request) override;
  OrderedMatrix load_ordered(const WeightRequest& request) override;
  Tensor constant(const std::vector<float>& values) override;

  /// What a request asks for, as contiguous host data in the format that it is stored in.
  Tensor read(const WeightRequest& request) const;

 protected:
  /// The tensor that answers a request. Its absence, another shape or a format without weights is an error.
  const StoredTensor& find(const WeightRequest& request) const;
  /// What `quantize` would make of it, whatever it is stored in. Empty where that does not apply.
  std::optional<quant::FormatChoice> choose_format(const WeightRequest& request) const;
  /// The format that it has once it is loaded.
  DType loaded_format(const WeightRequest& request, DType stored) const;
  /// The blocks that `load_ordered` takes in their own order. Null where it is as `load`.
  const PackedMatrix* reordered(const WeightRequest& request) const;

  const Checkpoint& checkpoint_;
  Backend& backend_;
  std::optional<quant::Mix> quantize_;
  Split split_;
  Backend* overflow_ = nullptr;
};

/// Checks and measures what CheckpointWeights would load, and reads no weight.
class WeightSurvey : public CheckpointWeights {
 public:
  using CheckpointWeights::CheckpointWeights;

  Tensor load(const WeightRequest& request) override;
  OrderedMatrix load_ordered(const WeightRequest& request) override;
  Tensor constant(const std::vector<float>& /*values*/) override { return {}; }

  /// The device's memory that the weights would take.
  uint64_t bytes() const { return bytes_; }
  const Split& parts() const { return split_; }
  bool any_quantized() const { return any_quantized_; }
  /// Notes the tensors that nothing asked for, and the matrices that do not get the format that `quantize` names.
  void report(const Reporter& reporter) const;

 private:
  void count(const WeightRequest& request, DType loaded, Shape shape);

  uint64_t bytes_ = 0;
  bool any_quantized_ = false;
  std::set<std::string> used_;
  /// The tensors of each note about formats, by the text before and after their names.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> exceptions_;
};

}  // namespace treadle
