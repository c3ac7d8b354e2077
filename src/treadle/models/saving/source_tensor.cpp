#include "treadle/models/saving/source_tensor.h"

#include <utility>

#include "treadle/models/host_copy.h"

namespace treadle {

void SourceTensor::change(const std::function<Tensor(const Tensor&)>& function) {
  read = [function, before = std::move(read)] {
    const Tensor original = before();
    Tensor changed = function(original);
    if (changed.storage() != original.storage()) release_pages(original);
    return changed;
  };
}

void SourceTensor::reorder_rows(std::vector<int64_t> order) {
  change([order = std::move(order)](const Tensor& tensor) { return gather_rows(tensor, order); });
}

bool is_matrix(const SourceTensor& tensor) {
  for (const char* part : {"_norm.", "ffn_gate_inp", "position_embd", "token_types", "ssm_conv1d", "shortconv.conv",
                           "per_layer_model_proj"}) {
    if (tensor.name.find(part) != std::string::npos) return false;
  }
  return tensor.shape.size() > 1 && tensor.name.ends_with(".weight") &&
         (is_float(tensor.dtype) || is_quantized(tensor.dtype));
}

void rename_tensors(SourceTensors& tensors, std::string_view part, std::string_view replacement) {
  for (SourceTensor& tensor : tensors) {
    if (const size_t found = tensor.name.find(part); found != std::string::npos) {
      tensor.name.replace(found, part.size(), replacement);
    }
  }
}

}  // namespace treadle
