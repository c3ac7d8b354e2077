#include "treadle/models/families/gpt_oss_tensors.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "treadle/base/format.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/host_copy.h"

namespace treadle::families {
namespace {

constexpr int64_t code_bytes = 16;  // in a block of MXFP4

/// Every `step`-th of a fused layer's outputs, from `first`.
struct Turn {
  int64_t first;
  int64_t step;
};

void require(bool holds, const TensorEntry& entry, std::string_view form) {
  if (holds) return;
  fail(ErrorKind::invalid_data, "{}: tensor {} is {} {}, but gpt-oss stores it as {}.", entry.file.string(), entry.name,
       entry.format, to_string(entry.shape), form);
}

/// Copies a turn's rows of contiguous host data, and returns the end of the copy.
std::byte* copy_rows(const Tensor& rows, Turn turn, std::byte* target) {
  const int64_t bytes = byte_size(rows.dtype(), rows.strides()[0]);
  for (int64_t row = turn.first; row < rows.size(0); row += turn.step, target += bytes) {
    std::memcpy(target, rows.host_data() + row * bytes, bytes);
  }
  return target;
}

StoredTensor bias_of(const TensorEntry& entry, Turn turn) {
  const Tensor& bias = entry.tensor();
  require(is_float(bias.dtype()) && bias.rank() == 2 && bias.size(1) % turn.step == 0, entry, "floats [experts, out]");
  return assembled_tensor(entry, {{bias.count() / turn.step}, bias.dtype()},
                          [=](std::byte* target) { copy_rows(bias.reshape({bias.count()}), turn, target); });
}

StoredTensor floats_of(const TensorEntry& entry, Turn turn) {
  const Tensor& whole = entry.tensor();
  require(is_float(whole.dtype()) && whole.rank() == 3 && whole.count() > 0 && whole.size(2) % turn.step == 0, entry,
          "floats [experts, in, out]");
  const Shape shape = {whole.size(0) * whole.size(2) / turn.step, whole.size(1)};
  return assembled_tensor(entry, {shape, whole.dtype()}, [=](std::byte* target) {
    for (int64_t expert = 0; expert < whole.size(0); ++expert) {
      const Tensor matrix = whole.slice(0, expert, expert + 1).reshape({whole.size(1), whole.size(2)});
      target = copy_rows(copy_transposed(matrix.transpose(0, 1)), turn, target);
    }
    release_pages(whole);
  });
}

/// From values 2i and 2i + 1 in byte i, to values i and i + 16.
void reorder_codes(const std::byte* __restrict codes, std::byte* __restrict target) {
  for (int64_t i = 0; i < code_bytes / 2; ++i) {
    const std::byte early = codes[i];
    const std::byte late = codes[i + code_bytes / 2];
    target[2 * i] = (early & std::byte{0x0F}) | late << 4;
    target[2 * i + 1] = early >> 4 | (late & std::byte{0xF0});
  }
}

StoredTensor blocks_of(const TensorEntry& codes_entry, const TensorEntry& scales_entry, Turn turn) {
  const Tensor& codes = codes_entry.tensor();
  const Tensor& scales = scales_entry.tensor();
  require(codes.dtype() == DType::u8 && codes.rank() == 4 && codes.count() > 0 && codes.size(3) == code_bytes &&
              codes.size(1) % turn.step == 0,
          codes_entry, "u8 [experts, out, in / 32, 16]");
  require(scales.dtype() == DType::u8 && scales.shape() == Shape(codes.shape().begin(), codes.shape().end() - 1),
          scales_entry, "a u8 for each block");
  const int64_t rows = codes.size(0) * codes.size(1);
  const int64_t blocks = codes.size(2);
  const TensorSpec spec = {{rows / turn.step, blocks * block_values(DType::mxfp4)}, DType::mxfp4};
  return assembled_tensor(codes_entry, spec, [=](std::byte* target) {
    const std::byte* exponents = scales.host_data();
    const std::byte* nibbles = codes.host_data();
    for (int64_t row = turn.first; row < rows; row += turn.step) {
      for (int64_t block = row * blocks; block < (row + 1) * blocks; ++block, target += 1 + code_bytes) {
        target[0] = exponents[block];
        reorder_codes(nibbles + block * code_bytes, target + 1);
      }
    }
    release_pages(codes);
    release_pages(scales);
  });
}

std::optional<TensorEntry> take(Checkpoint& checkpoint, const std::string& name) {
  const auto node = checkpoint.tensors.extract(name);
  return node.empty() ? std::nullopt : std::optional(node.mapped().entry);
}

void unfuse(Checkpoint& checkpoint, const std::string& prefix, const std::string& fused,
            const std::vector<std::string>& parts) {
  const auto bias = take(checkpoint, prefix + fused + "_bias");
  const auto codes = take(checkpoint, prefix + fused + "_blocks");
  const auto scales = take(checkpoint, prefix + fused + "_scales");
  if (codes.has_value() != scales.has_value()) {
    fail(ErrorKind::invalid_data, "{} has no tensor for {}{}_{}. The checkpoint is incomplete.", checkpoint.source,
         prefix, fused, codes ? "scales" : "blocks");
  }
  const auto floats = codes ? std::nullopt : take(checkpoint, prefix + fused);
  for (Turn turn = {.first = 0, .step = std::ssize(parts)}; turn.first < turn.step; ++turn.first) {
    const std::string part = prefix + parts[turn.first];
    if (bias) checkpoint.tensors[part + ".bias"] = bias_of(*bias, turn);
    if (floats) checkpoint.tensors[part + ".weight"] = floats_of(*floats, turn);
    if (codes && scales) checkpoint.tensors[part + ".weight"] = blocks_of(*codes, *scales, turn);
  }
}

void fuse(TensorPlan& plan, const std::string& prefix, const std::string& fused, const std::vector<std::string>& parts,
          int64_t experts) {
  const int64_t step = std::ssize(parts);
  const int64_t out = plan.at(prefix + parts[0] + ".weight").shape[0] / experts;
  const int64_t in = plan.at(prefix + parts[0] + ".weight").shape[1];
  std::vector<PlacedTensor> weights;
  std::vector<PlacedTensor> biases;
  for (int64_t first = 0; first < step; ++first) {
    const std::string part = prefix + parts[first];
    weights.push_back(
        {take_tensor(plan, part + ".weight"), {experts, out, in}, {in * step * out, step, step * out}, first});
    biases.push_back({take_tensor(plan, part + ".bias"), {1, experts, out}, {0, step * out, step}, first});
  }
  plan[prefix + fused] = assemble({experts, in, step * out}, weights);
  plan[prefix + fused + "_bias"] = assemble({experts, step * out}, biases);
}

/// The codes (u8 [experts, out, in / 32, 16]) or the scales of stacks whose rows take turns.
Tensor packed(const std::vector<SourceTensor>& parts, const Shape& shape) {
  Tensor result = Tensor::on_host({shape, DType::u8});
  const int64_t blocks = shape[2];  // in a row
  for (int64_t turn = 0; turn < std::ssize(parts); ++turn) {
    const Tensor stack = parts[turn].read();
    const std::byte* block = stack.host_data();
    for (int64_t index = 0; index < stack.size(0) * blocks; ++index, block += 1 + code_bytes) {
      const int64_t place = (index / blocks * std::ssize(parts) + turn) * blocks + index % blocks;
      if (shape.size() == 3) result.host_data()[place] = block[0];
      const auto code = [block](int64_t i) {
        return block[1 + i % code_bytes] >> (i / code_bytes * 4) & std::byte{0x0F};
      };
      std::byte* codes = shape.size() == 4 ? result.host_data() + place * code_bytes : nullptr;
      for (int64_t i = 0; codes != nullptr && i < code_bytes; ++i) codes[i] = code(2 * i) | code(2 * i + 1) << 4;
    }
    release_pages(stack);
  }
  return result;
}

}  // namespace

bool has_mxfp4_experts(const Checkpoint& checkpoint) {
  return checkpoint.config.text("model_type") == "gpt_oss" &&
         std::ranges::all_of(checkpoint.tensors, [](const auto& named) {
           const bool is_stack = named.first.find(".experts.") != std::string::npos && named.first.ends_with(".weight");
           return !is_stack || named.second.entry.format == "mxfp4";
         });
}

Json pack_gpt_oss_experts(const std::map<std::string, SourceTensor>& stacks, SourceTensors& published) {
  for (SourceTensor& tensor : std::exchange(published, {})) {
    const bool is_down = tensor.name.ends_with(".experts.down_proj");
    if (!is_down && !tensor.name.ends_with(".experts.gate_up_proj")) {
      published.push_back(std::move(tensor));
      continue;
    }
    const std::string prefix = without_prefixes(tensor.name.substr(0, tensor.name.rfind('.') + 1));
    std::vector parts = {stacks.at(prefix + (is_down ? "down_proj.weight" : "gate_proj.weight"))};
    if (!is_down) parts.push_back(stacks.at(prefix + "up_proj.weight"));
    Shape shape = {tensor.shape[0], tensor.shape[2], tensor.shape[1] / block_values(DType::mxfp4)};
    published.push_back({tensor.name + "_scales", shape, DType::u8, [=] { return packed(parts, shape); }});
    shape.push_back(code_bytes);
    published.push_back({tensor.name + "_blocks", shape, DType::u8, [=] { return packed(parts, shape); }});
  }
  return Json::Object{{"quant_method", "mxfp4"},
                      {"modules_to_not_convert", Json::Array{"model.layers.*.self_attn", "model.layers.*.mlp.router",
                                                             "model.embed_tokens", "lm_head"}}};
}

void unfuse_gpt_oss_experts(Checkpoint& checkpoint) {
  for (int64_t layer = 0; layer < checkpoint.config.size("num_hidden_layers", most_layers); ++layer) {
    const std::string prefix = formatted("layers.{}.mlp.experts.", layer);
    unfuse(checkpoint, prefix, "gate_up_proj", {"gate_proj", "up_proj"});
    unfuse(checkpoint, prefix, "down_proj", {"down_proj"});
  }
}

void fuse_gpt_oss_experts(const ModelConfig& /*config*/, TensorPlan& plan) {
  for (const std::string& stem : stems_of(plan, "router.weight")) {
    const int64_t experts = plan.at(stem + "router.weight").shape[0];
    fuse(plan, stem + "experts.", "gate_up_proj", {"gate_proj", "up_proj"}, experts);
    fuse(plan, stem + "experts.", "down_proj", {"down_proj"}, experts);
  }
}

}  // namespace treadle::families
