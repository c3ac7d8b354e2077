#include "treadle/models/saving/apr_plan.h"

#include <algorithm>
#include <utility>

#include "treadle/base/base64.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/architecture.h"
#include "treadle/models/layer_config.h"

namespace treadle {
namespace {

/// The format's keys, and the fields that they stand for in any family.
constexpr std::pair<std::string_view, std::string_view> model_keys[] = {
    {"hidden_size", "hidden_size"},
    {"hidden_size", "n_embd"},
    {"num_layers", "num_hidden_layers"},
    {"num_layers", "n_layer"},
    {"num_heads", "num_attention_heads"},
    {"num_heads", "n_head"},
    {"num_kv_heads", "num_key_value_heads"},
    {"vocab_size", "vocab_size"},
    {"intermediate_size", "intermediate_size"},
    {"max_position_embeddings", "max_position_embeddings"},
    {"max_position_embeddings", "n_positions"},
    {"head_dim", "head_dim"},
    {"num_experts", "num_experts"},
    {"num_experts", "num_local_experts"},
    {"num_experts_per_tok", "num_experts_per_tok"},
    {"moe_intermediate_size", "moe_intermediate_size"}};

bool is_described(const ModelConfig& config) {
  return std::ranges::find(apr_families, config.text("model_type")) != apr_families.end();
}

Json describe_model(const OpenedModel& model, bool has_gguf_order) {
  const ModelConfig& config = model.checkpoint.config;
  const std::string& family = find_architecture(config).name;
  Json keys = Json::Object{{"model_type", family},
                           {"original_format", has_gguf_order ? "gguf" : "safetensors"},
                           {"architecture", family},
                           {"hf_model_type", family}};
  for (const auto& [key, field] : model_keys) {
    const Json* value = config.fields().find(field);
    if (value != nullptr && value->is_integer() && value->integer() > 0) keys.set(key, *value);
  }
  if (!is_described(config)) return keys;
  keys.set("rope_theta", read_rope(config, read_heads(config).head_width).theta);
  keys.set("rope_type", has_gguf_order && !family.starts_with("qwen") ? 0 : 2);
  keys.set("rms_norm_eps", config.positive("rms_norm_eps"));
  return keys;
}

/// From GGUF's keys.
void describe_text(const Json& gguf, Json& keys) {
  if (const Json* source = gguf.find("tokenizer.chat_template")) keys.set("chat_template", *source);
  const Json* tokens = gguf.find("tokenizer.ggml.tokens");
  if (tokens == nullptr) return;
  keys.set("tokenizer.vocab_size", tokens->array("tokenizer.ggml.tokens").size());
  if (const Json* kind = gguf.find("tokenizer.ggml.model")) {
    for (const char* key : {"tokenizer.model", "tokenizer.model_type"}) keys.set(key, *kind);
  }
  for (const auto& [own, theirs] : apr_tokenizer_keys) {
    if (const Json* value = gguf.find(formatted("tokenizer.ggml.{}", theirs)))
      keys.set(formatted("tokenizer.{}", own), *value);
  }
}

/// The format's other readers need vectors in f32, and a head even where it is tied. `own` says how to undo both.
void suit_other_readers(const ModelConfig& config, const std::string& head, AprPlan& plan, Json& own,
                        const Reporter& reporter) {
  Json::Object widened;
  for (SourceTensor& tensor : plan.tensors) {
    if (tensor.shape.size() != 1 || tensor.dtype == DType::f32) continue;
    if (is_float(tensor.dtype)) widened.emplace_back(tensor.name, name(tensor.dtype));
    tensor.dtype = DType::f32;
  }
  own.set("widened", std::move(widened));
  const auto embedding = std::ranges::find_if(plan.tensors, [](const SourceTensor& tensor) {
    return tensor.name == "token_embd.weight" || tensor.name.ends_with("embed_tokens.weight");
  });
  if (!is_described(config) || embedding == plan.tensors.end() ||
      std::ranges::find(plan.tensors, head, &SourceTensor::name) != plan.tensors.end()) {
    return;
  }
  SourceTensor copy = *embedding;
  copy.name = head;
  plan.tensors.push_back(std::move(copy));
  plan.metadata.set("tied_embeddings", true);
  own.set("copied_head", head);
  reporter.note("The head shares the embedding, which .apr stores twice. Treadle loads it once.");
}

AprPlan finish(const OpenedModel& model, AprPlan plan, Json own, const std::string& head, const Reporter& reporter) {
  const ModelConfig& config = model.checkpoint.config;
  for (const SourceTensor& tensor : plan.tensors) {
    if (apr_holds(tensor.dtype)) continue;
    fail(ErrorKind::unsupported,
         "Tensor {} is {}, which .apr cannot hold. Choose its format with --quantize f32, f16, bf16, q6_k, q4_k_m, "
         "q4_k_s or q4_0.",
         tensor.name, name(tensor.dtype));
  }
  suit_other_readers(config, head, plan, own, reporter);
  int64_t values = 0;
  int64_t bytes = 0;
  for (const SourceTensor& tensor : plan.tensors) {
    values += element_count(tensor.shape);
    bytes += byte_size(tensor.dtype, element_count(tensor.shape));
  }
  plan.metadata.set("total_size", bytes);
  plan.metadata.set("param_count", values);
  own.set("version", apr_own_version);
  if (find_architecture(config).encoder) own.set("encoder", true);
  plan.metadata.set(apr_own_key, std::move(own));
  return plan;
}

}  // namespace

bool apr_holds(DType dtype) {
  return is_float(dtype) || dtype == DType::q4_0 || dtype == DType::q4_k || dtype == DType::q6_k;
}

DType apr_format_for(const quant::FormatChoice& choice) {
  if (apr_holds(choice.dtype)) return choice.dtype;
  if (block_values(choice.dtype) == block_values(DType::q6_k)) return DType::q6_k;
  return choice.wanted == DType::q4_k ? DType::q4_0 : DType::f16;
}

AprPlan plan_apr(const OpenedModel& model, GgufPlan plan, const Reporter& reporter) {
  Json keys = describe_model(model, true);
  describe_text(plan.metadata.decoded(model.checkpoint.source), keys);
  return finish(model, {std::move(keys), std::move(plan.tensors)},
                Json::Object{{"gguf", to_base64(plan.metadata.header())}}, "output.weight", reporter);
}

AprPlan plan_apr(const OpenedModel& model, FolderPlan plan, const Reporter& reporter) {
  SideFiles::Contents contents = plan.writer.files();
  const std::filesystem::path source = model.checkpoint.source;
  if (contents.contains("tokenizer.model") && !contents.contains("tokenizer.json")) {
    fail(ErrorKind::unsupported, "{} has no tokenizer.json, so the .apr file would lose its tokenizer.", model.name);
  }
  std::erase_if(contents, [](const auto& file) { return file.first.ends_with(".model"); });  // which is no text
  Json::Object files;
  for (const auto& [name, bytes] : contents) {
    const bool is_wide = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
    const std::string text = is_wide ? clean_text(bytes, name) : bytes;
    require_utf8(text, formatted("{}: {}", model.name, name));
    files.emplace_back(name, text);
  }
  Json keys = describe_model(model, false);
  try {
    GgufMetadata text;
    add_text(text, model, {source, std::move(contents)}, {});
    describe_text(text.decoded(source), keys);
  } catch (const Error& error) {
    reporter.note(formatted("Only Treadle will find this file's tokenizer and template. {}", error.what()));
  }
  return finish(model, {std::move(keys), std::move(plan.tensors)}, Json::Object{{"files", std::move(files)}},
                "lm_head.weight", reporter);
}

}  // namespace treadle
