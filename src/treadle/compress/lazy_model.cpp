#include "treadle/compress/lazy_model.h"

#include <charconv>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"

namespace treadle::compress {

int layer_of(std::string_view name) {
  constexpr std::string_view prefix = "blk.";
  int layer = no_layer;
  if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), layer);
  return layer;
}

LazyModel::LazyModel(const GgufFile& file, const Checkpoint& checkpoint, Backend& backend)
    : CheckpointWeights(checkpoint, backend, std::nullopt), file_(file) {
  model_ = build_model(checkpoint.config, *this);
}

std::pair<const TensorEntry*, int64_t> LazyModel::locate(const Tensor& data) const {
  for (const TensorEntry& entry : file_.tensors()) {
    if (!entry.data.defined() || entry.data.storage()->buffer != data.storage()->buffer) continue;
    const int64_t offset = data.host_data() - entry.data.host_data();
    if (offset >= 0 && offset < entry.bytes) return {&entry, offset};
  }
  return {nullptr, 0};
}

Tensor LazyModel::load(const WeightRequest& request) {
  const StoredTensor& stored = find(request);
  const DType dtype = stored.entry.tensor().dtype();
  const auto [entry, offset] = locate(stored.entry.tensor());
  if (request.use == WeightUse::values) {
    Tensor values = as_floats(read(request)).to(backend_);
    if (entry != nullptr && entry->shape == values.shape() && dtype == DType::f32 && !stored.restore) {
      vectors_[values.storage().get()] = entry->name;
    }
    return values;
  }

  const RowRange rows = request.rows.value_or(RowRange{0, request.shape[0]});
  const Shape shape = {rows.end - rows.begin, request.shape[1]};
  Matrix& matrix = matrices_.emplace_back(Matrix{.request = request, .layer = layer_of(stored.entry.name)});
  // Where the data is the file's own, `restore` reorders rows at most.
  if (entry != nullptr && !stored.transposed) {
    matrix.tensor = entry->name;
    matrix.first_row = offset / byte_size(dtype, shape[1]) + rows.begin;
  } else if (const TensorEntry* both = file_.find(formatted("blk.{}.ffn_gate_up_exps.weight", matrix.layer));
             both != nullptr && stored.entry.name.starts_with(both->name)) {
    matrix.tensor = both->name;
    matrix.gap_rows = both->shape[1] / 2;  // each expert's gate lies above its up projection
    matrix.first_row = request.name.ends_with(".up_proj.weight") ? matrix.gap_rows : 0;
  }
  if (request.use == WeightUse::table || matrix.tensor == "token_embd.weight" || matrix.tensor == "output.weight") {
    matrix.stand_in = make_parameter(Tensor::unplaced({shape}, backend_));
  } else {
    matrix.stand_in = Tensor::unplaced({shape, dtype}, backend_);
    matrix.stand_in.storage()->layout = Layout::matrix;
  }
  by_storage_[matrix.stand_in.storage().get()] = &matrix;
  return matrix.stand_in;
}

const Matrix* LazyModel::matrix_of(const Tensor& tensor) const {
  const auto found = by_storage_.find(tensor.storage().get());
  return found != by_storage_.end() ? found->second : nullptr;
}

const std::string* LazyModel::vector_of(const Tensor& tensor) const {
  const auto found = vectors_.find(tensor.storage().get());
  return found != vectors_.end() ? &found->second : nullptr;
}

void LazyModel::make_resident(const Matrix& matrix) const {
  Storage& storage = *matrix.stand_in.storage();
  if (!storage.buffer) storage = *backend_.load_weight(values(matrix), {.use = WeightUse::matrix}).storage();
}

void LazyModel::unload() const {
  for (const Matrix& matrix : matrices_) matrix.stand_in.storage()->buffer.reset();
}

}  // namespace treadle::compress
