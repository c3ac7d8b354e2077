#include "treadle/models/latent_config.h"

#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/models/expert_tensors.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/layer_config.h"

namespace treadle {
namespace {

double score_magnitude(const ModelConfig& config, const RopeOptions& rope) {
  const ModelConfig scaling = config.section("rope_scaling");
  const ModelConfig fields = scaling.fields().object().empty() ? config.section("rope_parameters") : scaling;
  if (fields.number("mscale_all_dim", 0) == 0) return 1;
  const auto* yarn = std::get_if<YarnScaling>(&rope.scaling);
  return yarn_magnitude(yarn != nullptr ? yarn->factor : fields.positive("factor", 1),
                        fields.positive("mscale_all_dim"));
}

Tensor values_of(const StoredTensor& stored) {
  return stored.restore ? stored.restore(stored.entry.tensor()) : stored.entry.tensor();
}

/// The transposes of the heads' key matrices. Blocks cannot be transposed, so a quantized source becomes f32.
StoredTensor key_stack(const StoredTensor& stored, const LatentAttentionOptions& options) {
  const DType source = stored.entry.tensor().dtype();
  const DType dtype = is_quantized(source) ? DType::f32 : source;
  const TensorSpec spec = {{options.heads * options.latent_width, options.plain_width}, dtype};
  return assembled_tensor(stored.entry, spec, [=](std::byte* target) {
    const Tensor whole = values_of(stored);
    for (int64_t head = 0; head < options.heads; ++head) {
      const int64_t first = head * (options.plain_width + options.value_width);
      Tensor rows = whole.slice(0, first, first + options.plain_width);
      if (dtype != whole.dtype()) rows = as_floats(rows);
      const Tensor transposed = copy_transposed(rows.transpose(0, 1));
      std::memcpy(target + head * transposed.bytes(), transposed.host_data(), transposed.bytes());
    }
  });
}

StoredTensor value_stack(const StoredTensor& stored, const LatentAttentionOptions& options) {
  const TensorSpec spec = {{options.heads * options.value_width, options.latent_width}, stored.entry.tensor().dtype()};
  return assembled_tensor(stored.entry, spec, [=](std::byte* target) {
    const Tensor whole = values_of(stored);
    for (int64_t head = 0; head < options.heads; ++head) {
      const int64_t end = (head + 1) * (options.plain_width + options.value_width);
      const Tensor rows = whole.slice(0, end - options.value_width, end);
      std::memcpy(target + head * rows.bytes(), rows.host_data(), rows.bytes());
    }
    release_pages(whole);
  });
}

void split_projection(Checkpoint& checkpoint, const std::string& prefix, const LatentAttentionOptions& options) {
  const auto joined = checkpoint.tensors.extract(prefix + "kv_b_proj.weight");
  if (joined.empty() || checkpoint.tensors.contains(prefix + "k_b_proj.weight")) return;
  const TensorEntry& entry = joined.mapped().entry;
  const Shape expected = {options.heads * (options.plain_width + options.value_width), options.latent_width};
  if (entry.shape != expected) {
    fail(ErrorKind::invalid_data, "{}: tensor {} is {}, but the configuration in {} calls for {}.", entry.file.string(),
         entry.name, to_string(entry.shape), checkpoint.config.source(), to_string(expected));
  }
  checkpoint.tensors.insert_or_assign(prefix + "k_b_proj.weight", key_stack(joined.mapped(), options));
  checkpoint.tensors.insert_or_assign(prefix + "v_b_proj.weight", value_stack(joined.mapped(), options));
}

void flatten_heads(Checkpoint& checkpoint, const std::string& name) {
  const auto found = checkpoint.tensors.find(name);
  if (found == checkpoint.tensors.end() || found->second.entry.shape.size() != 3) return;
  TensorEntry& entry = found->second.entry;
  entry.shape = {element_count({entry.shape[0], entry.shape[1]}), entry.shape[2]};
  entry.data = entry.tensor().reshape(entry.shape);
}

}  // namespace

LatentAttentionOptions read_latent_attention(const ModelConfig& config) {
  LatentAttentionOptions options = {.hidden = config.size("hidden_size"),
                                    .heads = config.size("num_attention_heads", most_heads),
                                    .query_rank = config.number("q_lora_rank", 0) == 0 ? 0 : config.size("q_lora_rank"),
                                    .latent_width = config.size("kv_lora_rank", most_head_width),
                                    .plain_width = config.size("qk_nope_head_dim", most_head_width),
                                    .rope_width = config.size("qk_rope_head_dim", most_head_width),
                                    .value_width = config.size("v_head_dim", most_head_width),
                                    .bias = config.flag("attention_bias")};
  options.rope = read_rope(config, options.rope_width);
  options.rope.interleaved = config.flag("rope_interleave", true);
  const double magnitude = score_magnitude(config, options.rope);
  options.scale = static_cast<float>(magnitude * magnitude / std::sqrt(options.plain_width + options.rope_width));
  return options;
}

void arrange_latent_tensors(Checkpoint& checkpoint) {
  const LatentAttentionOptions options = read_latent_attention(checkpoint.config);
  for (int64_t layer = 0; layer < checkpoint.config.size("num_hidden_layers", most_layers); ++layer) {
    const std::string prefix = formatted("layers.{}.self_attn.", layer);
    split_projection(checkpoint, prefix, options);
    for (const char* stack : {"k_b_proj.weight", "v_b_proj.weight"}) flatten_heads(checkpoint, prefix + stack);
  }
}

void join_latent_tensors(const ModelConfig& config, TensorPlan& plan) {
  const LatentAttentionOptions options = read_latent_attention(config);
  const int64_t heads = options.heads;
  const int64_t latent = options.latent_width;
  const int64_t plain = options.plain_width;
  const int64_t rows = plain + options.value_width;  // of one head
  for (const std::string& stem : stems_of(plan, "k_b_proj.weight")) {
    const PlacedTensor keys = {
        take_tensor(plan, stem + "k_b_proj.weight"), {heads, latent, plain}, {rows * latent, 1, latent}};
    const PlacedTensor values = {take_tensor(plan, stem + "v_b_proj.weight"),
                                 {heads, options.value_width, latent},
                                 {rows * latent, latent, 1},
                                 plain * latent};
    plan[stem + "kv_b_proj.weight"] = assemble({heads * rows, latent}, {keys, values});
  }
}

}  // namespace treadle
