#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "treadle/base/file.h"
#include "treadle/core/tensor.h"

namespace treadle {

/// A tensor whose values are fetched when its turn comes, so that a file need not fit in memory.
struct OutgoingTensor {
  static OutgoingTensor of(std::string name, const Tensor& tensor);

  std::string name;
  TensorSpec spec;
  std::function<Tensor()> fetch;  // contiguous and plain, on the host or on any device
};

/// Both fetch its values, and check them against the declaration.
Tensor fetch_on_host(const OutgoingTensor& tensor);
void write_values(AtomicFile& file, const OutgoingTensor& tensor);

using SafetensorsMetadata = std::map<std::string, std::string>;

/// Writes a whole safetensors file, which the caller commits. Safetensors has no block formats.
void write_safetensors(AtomicFile& file, const std::vector<OutgoingTensor>& tensors,
                       const SafetensorsMetadata& metadata = {});
/// The same, and commits it.
void write_safetensors(const std::filesystem::path& path, const std::vector<OutgoingTensor>& tensors,
                       const SafetensorsMetadata& metadata = {});

}  // namespace treadle
