// DeepSeek-V2 and V3: latent attention, a few dense layers, and then routed and shared experts. They differ in routing.
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/decoder_builder.h"
#include "treadle/models/expert_config.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/families/llama.h"
#include "treadle/models/latent_config.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {
namespace {

int64_t count_or_none(const ModelConfig& config, std::string_view key, int64_t most) {
  return config.number(key, 0) == 0 ? 0 : config.size(key, most);
}

/// A group ranks by the sum of its best `terms` experts.
void read_groups(const ModelConfig& config, int64_t terms, MixtureOptions& mixture) {
  if (count_or_none(config, "n_group", most_experts) <= 1) return;
  RoutingAttributes& routing = mixture.routing;
  routing.groups = config.size("n_group");
  routing.chosen_groups = config.size("topk_group", routing.groups);
  routing.group_terms = terms;
  const int64_t size = mixture.experts / routing.groups;
  if (mixture.experts % routing.groups != 0 || size < terms) {
    config.reject("n_group", formatted("{} experts make no equal groups of {} or more", mixture.experts, terms));
  }
  if (routing.chosen > routing.chosen_groups * size) {
    config.reject("topk_group", formatted("a token needs {} experts, and a group has {}", routing.chosen, size));
  }
}

void route_as_v2(const ModelConfig& config, MixtureOptions& mixture) {
  config.refuse_unless("scoring_func", "softmax");
  config.refuse_unless("norm_topk_prob", false);  // transformers and DeepSeek's own code disagree on what it does
  mixture.routing.normalize = false;
  const std::string& method = config.text("topk_method");
  if (method == "group_limited_greedy") return read_groups(config, 1, mixture);
  if (method != "greedy") config.refuse("topk_method", "It has greedy and group_limited_greedy.");
}

void route_as_v3(const ModelConfig& config, MixtureOptions& mixture) {
  config.refuse_unless("scoring_func", "sigmoid");
  config.refuse_unless("topk_method", "noaux_tc");
  mixture.routing.scoring = Scoring::sigmoid;
  mixture.routing.normalize = config.flag("norm_topk_prob");
  mixture.routing.epsilon = 1e-20f;
  mixture.choice_bias = "gate.e_score_correction_bias";
  read_groups(config, 2, mixture);
}

MixtureOptions read_experts(const ModelConfig& config) {
  config.refuse_unless("moe_layer_freq", 1);
  MixtureOptions mixture = read_mixture(config, {.experts = "n_routed_experts"});
  mixture.shared_intermediate = mixture.intermediate * count_or_none(config, "n_shared_experts", most_experts);
  mixture.routing.scale = static_cast<float>(config.positive("routed_scaling_factor", 1));
  (config.text("model_type") == "deepseek_v2" ? route_as_v2 : route_as_v3)(config, mixture);
  return mixture;
}

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  require_plain_transformer(config, {"num_local_experts"});
  config.refuse_unless("mlp_bias", false);
  const auto epsilon = static_cast<float>(config.positive("rms_norm_eps"));
  const int64_t dense_layers = count_or_none(config, "first_k_dense_replace", most_layers);
  LatentAttentionOptions attention = read_latent_attention(config);

  const auto block = [&](const Weights& own, int64_t layer) -> ResidualBlock::Parts {
    attention.cache = layer;
    return {.mixer_norm = Norm::rms(own / "input_layernorm", attention.hidden, epsilon),
            .mixer = LatentAttention(own / "self_attn", attention),
            .mlp_norm = Norm::rms(own / "post_attention_layernorm", attention.hidden, epsilon),
            .mlp = layer < dense_layers ? FeedForward(GatedMlp(own / "mlp", read_mlp(config)))
                                        : FeedForward(MixtureOfExperts(own / "mlp", read_experts(config)))};
  };
  return build_decoder(
      config, weights,
      {.block = block, .trained_length = read_trained_length(config, attention.rope), .epsilon = epsilon});
}

/// GGUF has one name for both, and numbers the scorings. A file that names none is a V3 if it has V3's bias.
void settle_version(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  const bool biased = checkpoint.tensors.contains(
      formatted("layers.{}.mlp.gate.e_score_correction_bias", config.size("num_hidden_layers") - 1));
  const int64_t scoring = config.has("gating") ? config.integer("gating") : (biased ? 2 : 1);
  if (scoring != 1 && scoring != 2) config.refuse("gating", "It has 1 (softmax) and 2 (sigmoid).");
  config.set("model_type", scoring == 1 ? "deepseek_v2" : "deepseek_v3");
  config.set("topk_method", scoring == 1 ? "group_limited_greedy" : "noaux_tc");
}

void adapt_gguf(Checkpoint& checkpoint) {
  ModelConfig& config = checkpoint.config;
  config.set("num_hidden_layers",
             config.size("num_hidden_layers") - count_or_none(config, "num_nextn_predict_layers", most_layers));
  settle_version(checkpoint);
  config.set("attention_bias", checkpoint.tensors.contains("layers.0.self_attn.kv_a_proj_with_mqa.bias"));

  // Newer files give the cache's widths under the usual keys, and a head's under keys of their own.
  const int64_t key_width = config.size(config.has("mla_key_width") ? "mla_key_width" : "head_dim");
  config.set("qk_nope_head_dim", key_width - config.size("qk_rope_head_dim"));
  if (config.has("mla_value_width")) config.set("v_head_dim", config.size("mla_value_width"));

  // Files keep a tenth of `mscale_all_dim`, which `mscale` equals in every published model.
  Json rope = config.fields().at("rope_parameters");
  for (const char* key : {"mscale", "mscale_all_dim"}) rope.set(key, 10 * config.number("yarn_multiplier", 0));
  config.set("rope_parameters", std::move(rope));
  arrange_latent_tensors(checkpoint);
}

GgufForm gguf_form() {
  return {.name = "deepseek2",
          .keys = {{"leading_dense_block_count", "first_k_dense_replace"},
                   {"nextn_predict_layers", "num_nextn_predict_layers"},
                   {"expert_shared_count", "n_shared_experts"},
                   {"expert_group_count", "n_group"},
                   {"expert_group_used_count", "topk_group"},
                   {"expert_weights_scale", "routed_scaling_factor"},
                   {"expert_weights_norm", "norm_topk_prob"},
                   {"expert_gating_func", "gating"},
                   {"attention.q_lora_rank", "q_lora_rank"},
                   {"attention.kv_lora_rank", "kv_lora_rank"},
                   {"attention.key_length_mla", "mla_key_width"},
                   {"attention.value_length_mla", "mla_value_width"},
                   {"rope.dimension_count", "qk_rope_head_dim"},
                   {"rope.scaling.yarn_log_multiplier", "yarn_multiplier"}},
          .tensors = {{"blk.*.attn_q_a", "layers.*.self_attn.q_a_proj"},
                      {"blk.*.attn_q_a_norm", "layers.*.self_attn.q_a_layernorm"},
                      {"blk.*.attn_q_b", "layers.*.self_attn.q_b_proj"},
                      {"blk.*.attn_kv_a_mqa", "layers.*.self_attn.kv_a_proj_with_mqa"},
                      {"blk.*.attn_kv_a_norm", "layers.*.self_attn.kv_a_layernorm"},
                      {"blk.*.attn_kv_b", "layers.*.self_attn.kv_b_proj"},
                      {"blk.*.attn_k_b", "layers.*.self_attn.k_b_proj"},
                      {"blk.*.attn_v_b", "layers.*.self_attn.v_b_proj"},
                      {"blk.*.exp_probs_b.bias", "layers.*.mlp.gate.e_score_correction_bias"}},
          .adapt = adapt_gguf};
}

Json::Object deepseek_defaults(Json::Object own) {
  own.insert(own.end(), {{"kv_lora_rank", 512},
                         {"q_lora_rank", 1536},
                         {"qk_nope_head_dim", 128},
                         {"qk_rope_head_dim", 64},
                         {"v_head_dim", 128}});
  return llama_defaults(own);
}

void state_experts(const ModelConfig& config, Json& fields) {
  const MixtureOptions mixture = read_experts(config);
  fields.set("first_k_dense_replace", count_or_none(config, "first_k_dense_replace", most_layers));
  fields.set("num_local_experts", mixture.experts);
  fields.set("num_experts_per_tok", mixture.routing.chosen);
  fields.set("moe_intermediate_size", mixture.intermediate);
  fields.set("n_shared_experts", mixture.shared_intermediate / mixture.intermediate);
  fields.set("routed_scaling_factor", double{mixture.routing.scale});
  fields.set("norm_topk_prob", mixture.routing.normalize);
  fields.set("gating", mixture.routing.scoring == Scoring::sigmoid ? 2 : 1);
  if (mixture.routing.groups <= 1) return;
  fields.set("n_group", mixture.routing.groups);
  fields.set("topk_group", mixture.routing.chosen_groups);
}

Json gguf_fields(const ModelConfig& config) {
  LatentAttentionOptions attention = read_latent_attention(config);
  require_in_gguf(config, "attention_bias", !attention.bias);
  require_in_gguf(config, "rope_interleave", attention.rope.interleaved);
  const double multiplier = config.section(rope_key(config)).number("mscale_all_dim", 0) / 10;
  if (multiplier != 0) {
    auto* yarn = std::get_if<YarnScaling>(&attention.rope.scaling);
    require_in_gguf(config, rope_key(config), yarn != nullptr && yarn->magnitude == 1.0);
    yarn->magnitude.reset();
  }
  // The usual keys describe the cache: one head, of the latent and the part that turns.
  ModelConfig cache = config;
  cache.set("num_key_value_heads", 1);
  cache.set("head_dim", attention.latent_width + attention.rope_width);
  cache.set("v_head_dim", nullptr);
  Json fields = llama_fields(cache, {.rope = attention.rope});
  fields.set("model_type", "deepseek_v2");
  fields.set("rotary_dim", nullptr);
  fields.set("qk_rope_head_dim", attention.rope_width);
  fields.set("v_head_dim", attention.latent_width);
  fields.set("kv_lora_rank", attention.latent_width);
  fields.set("q_lora_rank", attention.query_rank);
  fields.set("mla_key_width", attention.plain_width + attention.rope_width);
  fields.set("mla_value_width", attention.value_width);
  if (multiplier != 0) fields.set("yarn_multiplier", multiplier);
  state_experts(config, fields);
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  const int64_t heads = config.size("num_attention_heads");
  for (SourceTensor& tensor : tensors) {
    if (!tensor.name.ends_with(".k_b_proj.weight") && !tensor.name.ends_with(".v_b_proj.weight")) continue;
    tensor.shape = {heads, tensor.shape[0] / heads, tensor.shape[1]};
  }
}

void to_folder(const ModelConfig& config, Json& fields) {
  erase_fields(fields,
               {"head_dim", "num_local_experts", "gating", "mla_key_width", "mla_value_width", "yarn_multiplier"});
  fields.set("num_key_value_heads", config.size("num_attention_heads"));
  fields.set("num_nextn_predict_layers", 0);
  if (config.has("num_local_experts")) fields.set("n_routed_experts", config.size("num_local_experts"));
  if (config.number("q_lora_rank", 0) == 0) fields.set("q_lora_rank", nullptr);
  for (const char* key : {"first_k_dense_replace", "n_shared_experts"}) state_if_absent(config, fields, key, 0);
  state_if_absent(config, fields, "routed_scaling_factor", 1.0);
  state_if_absent(config, fields, "norm_topk_prob", false);
  if (config.number("n_group", 0) <= 1) {
    for (const char* key : {"n_group", "topk_group"}) fields.set(key, 1);
    if (config.text("model_type") == "deepseek_v2") fields.set("topk_method", "greedy");
  }
  state_rope(config, read_rope(config, config.size("qk_rope_head_dim")), fields);
}

}  // namespace

Architecture deepseek_v2() {
  return {.name = "deepseek_v2",
          .defaults = deepseek_defaults({{"vocab_size", 102400},
                                         {"moe_intermediate_size", 1407},
                                         {"n_routed_experts", 64},
                                         {"n_shared_experts", 2},
                                         {"topk_method", "greedy"}}),
          .build = build,
          .adapt_safetensors = arrange_latent_tensors,
          .gguf = gguf_form(),
          .published = {.tensors = join_latent_tensors},
          .model_class = "DeepseekV2ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

Architecture deepseek_v3() {
  return {.name = "deepseek_v3",
          .defaults = deepseek_defaults({{"vocab_size", 129280},
                                         {"hidden_size", 7168},
                                         {"intermediate_size", 18432},
                                         {"num_hidden_layers", 61},
                                         {"num_attention_heads", 128},
                                         {"max_position_embeddings", 4096},
                                         {"first_k_dense_replace", 3},
                                         {"moe_intermediate_size", 2048},
                                         {"n_routed_experts", 256},
                                         {"n_shared_experts", 1},
                                         {"num_experts_per_tok", 8},
                                         {"n_group", 8},
                                         {"topk_group", 4},
                                         {"norm_topk_prob", true},
                                         {"routed_scaling_factor", 2.5}}),
          .build = build,
          .adapt_safetensors = arrange_latent_tensors,
          .published = {.tensors = join_latent_tensors},
          .model_class = "DeepseekV3ForCausalLM",
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

}  // namespace treadle::families
