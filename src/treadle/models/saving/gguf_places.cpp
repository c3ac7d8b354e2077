#include "treadle/models/saving/gguf_places.h"

#include <algorithm>
#include <memory>

#include "treadle/models/gguf_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/gguf_plan.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

/// Makes a matrix whose values are the indices of their own rows (axis 0) or columns (axis 1).
struct Indices {
  Tensor operator()() const {
    Tensor matrix = Tensor::on_host({shape, DType::f32});
    auto* values = reinterpret_cast<float*>(matrix.host_data());
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t column = 0; column < shape[1]; ++column) *values++ = static_cast<float>(*axis == 0 ? row : column);
    }
    return matrix;
  }

  Shape shape;
  const int* axis;
};

/// Where each row or column of such a matrix came from, after it was rearranged.
std::vector<int64_t> origins(const Tensor& matrix, int axis) {
  const auto* values = reinterpret_cast<const float*>(matrix.host_data());
  std::vector<int64_t> found(matrix.size(axis));
  for (int64_t i = 0; i < std::ssize(found); ++i)
    found[i] = static_cast<int64_t>(values[axis == 0 ? i * matrix.size(1) : i]);
  return found;
}

std::vector<int64_t> inverse(const std::vector<int64_t>& order) {
  std::vector<int64_t> places(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) places.at(order[i]) = i;
  return places;
}

LowRank reordered(const LowRank& term, const std::vector<int64_t>& rows, const std::vector<int64_t>& columns) {
  if (rows.empty()) return term;
  const Tensor down = gather_rows(copy_transposed(term.down.transpose(0, 1)), columns);
  return {.down = copy_transposed(down.transpose(0, 1)), .up = gather_rows(term.up, rows), .scale = term.scale};
}

}  // namespace

LowRank GgufPlace::to_gguf(const LowRank& term) const { return reordered(term, rows, columns); }

LowRank GgufPlace::from_gguf(const LowRank& term) const { return reordered(term, inverse(rows), inverse(columns)); }

GgufPlace stored_place(const StoredTensor& stored) {
  GgufPlace place = {.name = stored.entry.name};
  for (int axis = 0; stored.restore && axis < 2; ++axis) {
    (axis == 0 ? place.rows : place.columns) =
        inverse(origins(stored.restore(Indices{stored.entry.shape, &axis}()), axis));
  }
  return place;
}

GgufPlaces::GgufPlaces(const OpenedModel& model) : architecture(model.gguf_name) {
  const Checkpoint& checkpoint = model.checkpoint;
  const std::vector<WeightRequest> requests = list_adaptable_weights(checkpoint);
  if (!architecture.empty()) {
    for (const WeightRequest& request : requests) {
      const auto stored = checkpoint.tensors.find(request.name);
      if (stored != checkpoint.tensors.end()) of[request.name] = stored_place(stored->second);
    }
    return;
  }
  const GgufLayout layout(checkpoint);
  architecture = layout.form.name;
  int axis = 0;
  SourceTensors tensors;
  for (const WeightRequest& request : requests)
    tensors.push_back({.name = request.name, .shape = request.shape, .read = Indices{request.shape, &axis}});
  layout.arrange(tensors);
  for (size_t i = 0; i < requests.size(); ++i) {
    GgufPlace& place = of[requests[i].name] = {.name = tensors[i].name};
    const bool is_moved = tensors[i].read.target<Indices>() == nullptr;
    for (axis = 0; is_moved && axis < 2; ++axis)
      (axis == 0 ? place.rows : place.columns) = origins(tensors[i].read(), axis);
  }
}

}  // namespace treadle
