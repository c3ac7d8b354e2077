// A GGUF file's model, whose matrices have memory only while their layer runs.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "treadle/io/gguf.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/nn/model.h"

namespace treadle::compress {

/// The layer of whatever is outside the blocks.
inline constexpr int no_layer = -1;

/// Of a tensor, by its name in GGUF.
int layer_of(std::string_view name);

/// A matrix as the model asks for it: all or some rows of one of the file's tensors.
struct Matrix {
  WeightRequest request;
  Tensor stand_in;  // what the model holds
  int layer = no_layer;
  std::string tensor;  // its name in the file; empty where the model puts it together from several, or transposes it
  int64_t first_row = 0;
  int64_t gap_rows = 0;  // in the file, between the layers of a stack

  int64_t rows() const { return stand_in.size(0); }
  int64_t width() const { return stand_in.size(1); }
};

/// An embedding's or a head's stand-in is a parameter of the tape, and never has memory: whoever runs the model does
/// what the ops that read it would do.
class LazyModel final : private CheckpointWeights {
 public:
  /// The file, its checkpoint and the backend must outlive it.
  LazyModel(const GgufFile& file, const Checkpoint& checkpoint, Backend& backend);

  const Model& model() const { return *model_; }
  const GgufFile& file() const { return file_; }
  Backend& backend() const { return backend_; }
  const std::deque<Matrix>& matrices() const { return matrices_; }

  /// Null unless the tensor is a stand-in.
  const Matrix* matrix_of(const Tensor& tensor) const;
  /// The name in the file of a vector that the model holds whole and unchanged, in f32. Null for any other tensor.
  const std::string* vector_of(const Tensor& tensor) const;

  /// Its host data, in the format of the file and with the rows in the model's order.
  Tensor values(const Matrix& matrix) const { return read(matrix.request); }
  bool has_file_order(const Matrix& matrix) const { return !find(matrix.request).restore; }
  /// Gives a stand-in its values, unless it has them. They last until `unload`.
  void make_resident(const Matrix& matrix) const;
  void unload() const;

 private:
  Tensor load(const WeightRequest& request) override;
  /// The file's tensor in which that data lies, and its first byte there.
  std::pair<const TensorEntry*, int64_t> locate(const Tensor& data) const;

  const GgufFile& file_;
  std::deque<Matrix> matrices_;
  std::map<const Storage*, const Matrix*> by_storage_;
  std::map<const Storage*, std::string> vectors_;
  std::unique_ptr<Model> model_;
};

}  // namespace treadle::compress
