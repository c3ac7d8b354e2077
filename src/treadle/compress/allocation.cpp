#include "treadle/compress/allocation.h"

#include <algorithm>

namespace treadle::compress {
namespace {

/// The 16-bit floats are for rows that fill no block.
constexpr DType candidates[] = {DType::q2_k, DType::q3_k, DType::iq4_xs, DType::q4_k, DType::iq4_nl,
                                DType::q4_0, DType::q4_1, DType::q5_k,   DType::q5_0, DType::q5_1,
                                DType::q6_k, DType::q8_0, DType::f16};

int64_t padded(int64_t bytes) {
  constexpr int64_t alignment = 32;
  return (bytes + alignment - 1) / alignment * alignment;
}

int64_t file_bytes(const SourceTensor& tensor, DType dtype) {
  return padded(byte_size(dtype, element_count(tensor.shape)));
}

}  // namespace

Choices list_choices(const SourceTensors& tensors) {
  Choices choices;
  for (const SourceTensor& tensor : tensors) {
    if (!is_matrix(tensor) || tensor.dtype == DType::mxfp4) continue;
    const Option stored = {.dtype = tensor.dtype, .bytes = file_bytes(tensor, tensor.dtype), .is_exact = true};
    std::vector<Option>& options = choices[tensor.name];
    for (const DType dtype : candidates) {
      if (tensor.shape.back() % block_values(dtype) != 0) continue;
      if (file_bytes(tensor, dtype) < stored.bytes) options.push_back({dtype, file_bytes(tensor, dtype)});
    }
    options.push_back(stored);
  }
  return choices;
}

int64_t fixed_bytes(const GgufPlan& plan, const Choices& choices) {
  constexpr int64_t word = 8;
  int64_t header = 3 * word;  // the magic and version, and two counts
  for (const auto& [key, value] : plan.metadata.encoded()) header += word + std::ssize(key) + std::ssize(value);
  int64_t data = 0;
  for (const SourceTensor& tensor : plan.tensors) {
    // The name's length, the rank and type, and the offset.
    header += 3 * word + std::ssize(tensor.name) + word * std::ssize(tensor.shape);
    if (!choices.contains(tensor.name)) data += file_bytes(tensor, tensor.dtype);
  }
  return padded(header) + data;
}

int64_t least_bytes(const Choices& choices) {
  int64_t bytes = 0;
  for (const auto& [name, options] : choices) bytes += options[0].bytes;
  return bytes;
}

// Every tensor starts at its smallest. Each step is the one that fits and gains most for each byte, from any tensor's
// present option to any of its others.
std::map<std::string, DType, std::less<>> allocate(const Choices& choices, int64_t bytes) {
  std::vector<const Option*> chosen;
  for (const auto& [name, options] : choices) chosen.push_back(options.data());
  for (int64_t spare = bytes - least_bytes(choices);;) {
    const Option** changed = nullptr;
    const Option* next = nullptr;
    double best = 0;
    const Option** present = chosen.data();
    for (const auto& [name, options] : choices) {
      for (const Option& option : options) {
        const int64_t more = option.bytes - (*present)->bytes;
        const double gain = ((*present)->loss - option.loss) / static_cast<double>(std::max<int64_t>(more, 1));
        if (more > spare || gain <= best) continue;
        best = gain;
        changed = present;
        next = &option;
      }
      ++present;
    }
    if (next == nullptr) break;
    spare -= next->bytes - (*changed)->bytes;
    *changed = next;
  }
  std::map<std::string, DType, std::less<>> formats;
  for (const auto& [name, options] : choices) formats.emplace(name, chosen[formats.size()]->dtype);
  return formats;
}

}  // namespace treadle::compress
