#include "treadle/models/saving/head_importance.h"

#include <algorithm>
#include <cmath>

#include "treadle/models/host_copy.h"

namespace treadle {

void weigh_head(SourceTensors& tensors) {
  const auto find = [&](std::string_view name) { return std::ranges::find(tensors, name, &SourceTensor::name); };
  const auto head = find("output.weight") != tensors.end() ? find("output.weight") : find("token_embd.weight");
  if (head == tensors.end()) return;
  std::vector<float> squares(head->shape.back());
  for (const char* name : {"output_norm.weight", "output_norm.bias"}) {
    const auto part = find(name);
    if (part == tensors.end() || part->shape != Shape{std::ssize(squares)}) continue;
    const std::vector<float> values = as_floats(part->read()).read<float>();
    for (size_t i = 0; i < values.size(); ++i) squares[i] += values[i] * values[i];
  }
  if (!std::ranges::all_of(squares, [](float square) { return std::isfinite(square); })) return;  // writing reports it
  std::vector<float> sorted = squares;
  std::ranges::sort(sorted);
  const float median = sorted[sorted.size() / 2];
  // Near the median the weight says little of the channel's size, and a small one often tames a huge channel.
  const float least = 4 * median;
  if (!(sorted.back() > least && least > 0)) return;
  for (float& square : squares) square = std::max(square, least);
  head->importance = std::move(squares);
}

}  // namespace treadle
