// Shares a number of bytes out among tensors, where each byte takes the most off the loss.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "treadle/models/saving/gguf_plan.h"

namespace treadle::compress {

/// One format for one tensor.
struct Option {
  DType dtype;
  int64_t bytes = 0;      // in the file
  bool is_exact = false;  // the tensor is stored in it already
  double loss = 0;
};

/// By the tensor's name. Each list is in order of size.
using Choices = std::map<std::string, std::vector<Option>, std::less<>>;

/// For each matrix: the format that it has, and the smaller block formats that its rows fill.
Choices list_choices(const SourceTensors& tensors);

/// The size of the file, less the tensors that have choices.
int64_t fixed_bytes(const GgufPlan& plan, const Choices& choices);
/// The sum of the smallest options.
int64_t least_bytes(const Choices& choices);

/// The format of each, with no more than `bytes` in all, which is at least `least_bytes`.
std::map<std::string, DType, std::less<>> allocate(const Choices& choices, int64_t bytes);

}  // namespace treadle::compress
