// BERT and the RoBERTas: encoders with learned positions and segments, post-norm blocks and an optional head.
#include <algorithm>
#include <array>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/program.h"
#include "treadle/models/families/built_in.h"
#include "treadle/models/layer_config.h"
#include "treadle/models/saving/folder_config.h"
#include "treadle/models/saving/gguf_export.h"
#include "treadle/nn/embedding.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/take.h"

namespace treadle::families {
namespace {

struct BertBlock {
  Tensor operator()(const Tensor& x, const Batch& batch) const {
    const Tensor h = attention_norm(x + attention(x, batch));
    return mlp_norm(h + mlp(h, batch));
  }

  Attention attention;
  Norm attention_norm;
  Mlp mlp;
  Norm mlp_norm;
};

struct Head {
  Linear dense;
  Linear labels;
};

/// RoBERTa counts positions from the one after the padding token's id.
int64_t first_position(const ModelConfig& config) {
  if (config.text("model_type") == "bert") return 0;
  const int64_t padding = config.integer("pad_token_id");
  if (padding < 0 || padding >= config.size("max_position_embeddings") - 1)
    config.reject("pad_token_id", "the positions that follow it must be among max_position_embeddings");
  return padding + 1;
}

class Bert : public Model {
 public:
  Bert(const ModelConfig& config, const Weights& weights, const AttentionOptions& attention, float epsilon)
      : vocabulary_(config.size("vocab_size")),
        tokens_(weights / "embed_tokens", vocabulary_, attention.hidden),
        segments_(weights / "embeddings.token_type_embeddings", config.size("type_vocab_size"), attention.hidden),
        norm_(Norm::layer(weights / "embeddings.LayerNorm", attention.hidden, epsilon)) {
    const int64_t hidden = attention.hidden;
    const RowRange rows = {first_position(config), config.size("max_position_embeddings")};
    length_ = rows.end - rows.begin;
    positions_ = weights.load({.name = "embeddings.position_embeddings.weight",
                               .shape = {rows.end, hidden},
                               .use = WeightUse::table,
                               .rows = rows});
    const MlpOptions mlp = read_mlp(config, "hidden_act", true);
    for (int64_t index = 0; index < config.size("num_hidden_layers", most_layers); ++index) {
      const Weights layer = weights / "layers" / index;
      blocks_.push_back({Attention(layer / "self_attn", attention),
                         Norm::layer(layer / "attention.output.LayerNorm", hidden, epsilon),
                         Mlp(layer / "mlp.up_proj", layer / "mlp.down_proj", mlp),
                         Norm::layer(layer / "output.LayerNorm", hidden, epsilon)});
    }
    if (!config.has("head_labels")) return;
    head_ = {Linear(weights / "classifier.dense", {.in = hidden, .out = hidden, .bias = true, .adaptable = false}),
             Linear(weights / "classifier.out_proj",
                    {.in = hidden, .out = config.size("head_labels"), .bias = true, .adaptable = false})};
  }

  /// [tokens, hidden], or with a head [logit rows, labels].
  Tensor forward(const Batch& batch) const override {
    Tensor x = embed(batch);
    for (int layer = 0; layer < std::ssize(blocks_); ++layer) {
      const Scope scope("layer", layer);
      x = observe(blocks_[layer](x, batch));
    }
    if (!head_) return x;
    const Scope scope("lm_head");
    return observe(head_->labels(tanh(head_->dense(take(x, batch.logit_rows)))));
  }

  /// Nothing outlives a step, so every layer overwrites one cache.
  std::vector<CacheSpec> cache_specs() const override { return {blocks_[0].attention.cache_spec()}; }
  bool generates() const override { return false; }
  int64_t vocabulary() const override { return vocabulary_; }
  int64_t trained_length() const override { return length_; }

 private:
  Tensor embed(const Batch& batch) const {
    const Scope scope("embed");
    const Tensor words = tokens_(batch.tokens);
    const Tensor types = batch.token_types.defined()
                             ? batch.token_types
                             : Tensor::zeros({batch.tokens.shape(), DType::i32}, batch.tokens.backend());
    return observe(norm_(words + segments_(types) + embedding(positions_, batch.positions)));
  }

  int64_t vocabulary_;
  int64_t length_ = 0;
  Embedding tokens_;
  Embedding segments_;
  Tensor positions_;
  Norm norm_;
  std::vector<BertBlock> blocks_;
  std::optional<Head> head_;
};

std::unique_ptr<Model> build(const ModelConfig& config, const Weights& weights) {
  config.refuse_unless("position_embedding_type", "absolute");
  for (const char* key : {"is_decoder", "is_causal", "add_cross_attention"}) config.refuse_unless(key, false);
  AttentionOptions attention = read_heads(config);
  attention.qkv_bias = attention.output_bias = true;
  attention.causal = false;
  return std::make_unique<Bert>(config, weights, attention, static_cast<float>(config.positive("layer_norm_eps")));
}

bool classifies(const ModelConfig& config) {
  return config.has("architectures") && std::ranges::any_of(config.list("architectures"), [](const Json& name) {
           return name.is_string() && name.string().ends_with("ForSequenceClassification");
         });
}

void find_head(Checkpoint& checkpoint) {
  const auto head = checkpoint.tensors.find("classifier.out_proj.weight");
  if (head == checkpoint.tensors.end() || head->second.entry.shape.empty()) return;
  checkpoint.config.set("head_labels", head->second.entry.shape[0]);
}

using Change = std::pair<std::string, std::string>;

/// From transformers' names of the linear layers to those that the shared layers use.
std::vector<Change> layer_names() {
  return {{"encoder.layer.", "layers."},
          {"attention.self.query", "self_attn.q_proj"},
          {"attention.self.key", "self_attn.k_proj"},
          {"attention.self.value", "self_attn.v_proj"},
          {"attention.output.dense", "self_attn.o_proj"},
          {"intermediate.dense", "mlp.up_proj"},
          {"output.dense", "mlp.down_proj"}};
}

void publish_linear(const ModelConfig& /*config*/, PublishedLinear& linear) {
  for (const auto& [published, own] : layer_names()) {
    if (const size_t at = linear.module.find(own); at != std::string::npos)
      linear.module.replace(at, own.size(), published);
  }
}

/// Gives the tensors the names that the shared layers use. BERT's head is its pooler and then its classifier.
void adapt_safetensors(Checkpoint& checkpoint) {
  std::vector<Change> changes = layer_names();
  changes.insert(changes.begin(), {{"bert.", ""},
                                   {"embeddings.word_embeddings", "embed_tokens"},
                                   {"LayerNorm.gamma", "LayerNorm.weight"},
                                   {"LayerNorm.beta", "LayerNorm.bias"}});
  const bool has_head = classifies(checkpoint.config);
  if (checkpoint.config.text("model_type") != "bert") {
    changes[0].first = "roberta.";
  } else if (has_head) {
    changes.insert(changes.end(), {{"classifier.", "classifier.out_proj."}, {"pooler.dense", "classifier.dense"}});
  }
  for (const auto& [stored, tensor] : std::exchange(checkpoint.tensors, {})) {
    std::string name = stored;
    for (const auto& [from, to] : changes) {
      if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
    }
    constexpr std::array for_pretraining = {"pooler.", "cls.", "lm_head.", "embeddings.position_ids"};
    if (std::ranges::none_of(for_pretraining, [&](const char* start) { return name.starts_with(start); }))
      checkpoint.add(name, tensor.entry);
  }
  if (has_head) checkpoint.config.set("head_labels", 1);  // so that a missing head is an error
  if (has_head) find_head(checkpoint);
}

void adapt_gguf(Checkpoint& checkpoint) {
  const auto segments = checkpoint.tensors.find("embeddings.token_type_embeddings.weight");
  if (segments != checkpoint.tensors.end() && !segments->second.entry.shape.empty()) {
    TensorEntry& entry = segments->second.entry;
    if (entry.shape.size() == 1) {  // converters drop a dimension of 1
      entry.shape.insert(entry.shape.begin(), 1);
      segments->second.restore = [shape = entry.shape](const Tensor& row) { return row.reshape(shape); };
    }
    checkpoint.config.set("type_vocab_size", entry.shape[0]);
  }
  if (checkpoint.tensors.contains("classifier.out_proj.weight") !=
      checkpoint.tensors.contains("classifier.dense.weight")) {
    fail(ErrorKind::unsupported,
         "{} has only half of a classification head: llama.cpp's converter drops BERT's pooler, without which the "
         "scores are wrong. Use the safetensors checkpoint, or convert that with Treadle.",
         checkpoint.source);
  }
  find_head(checkpoint);
}

void publish(const ModelConfig& config, TensorPlan& plan) {
  std::vector<Change> changes = layer_names();
  changes.emplace_back("embeddings.word_embeddings", "embed_tokens");
  for (const auto& [published, own] : changes) rename_tensors(plan, own, published);
  if (!config.has("head_labels")) return;
  const bool is_bert = config.text("model_type") == "bert";
  if (is_bert) rename_tensors(plan, "classifier.dense", "pooler.dense");
  if (is_bert) rename_tensors(plan, "classifier.out_proj", "classifier");
  for (auto& [name, tensor] : std::exchange(plan, {})) {
    plan[(name.starts_with("classifier.") ? "" : is_bert ? "bert." : "roberta.") + name] = std::move(tensor);
  }
}

Json gguf_fields(const ModelConfig& config) {
  require_in_gguf(config, "hidden_act", read_activation(config, "hidden_act") == Activation::gelu);
  Json fields =
      Json::Object{{"model_type", "bert"},
                   {"max_position_embeddings", config.size("max_position_embeddings") - first_position(config)},
                   {"layer_norm_eps", config.positive("layer_norm_eps")},
                   {"is_causal", false}};
  for (const char* key : {"num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads"})
    fields.set(key, config.size(key));
  return fields;
}

void arrange_for_gguf(const ModelConfig& config, SourceTensors& tensors) {
  const auto positions = std::ranges::find(tensors, "embeddings.position_embeddings.weight", &SourceTensor::name);
  if (positions == tensors.end()) return;
  const int64_t first = first_position(config);
  positions->shape[0] -= first;
  positions->change([first](const Tensor& table) { return table.slice(0, first, table.size(0)); });
}

/// A RoBERTa stays a BERT, since GGUF has lost the positions that it skips.
void to_folder(const ModelConfig& /*config*/, Json& fields) {
  erase_fields(fields,
               {"head_labels", "label_names", "pooling_type", "normalizes", "lowercases", "prompt", "usual_length",
                "sigmoid_scores", "is_causal", "attention_bias", "mlp_bias", "tie_word_embeddings"});
}

Architecture encoder(std::string name, int64_t vocabulary, int64_t padding) {
  return {.name = std::move(name),
          .defaults = {{"vocab_size", vocabulary},
                       {"hidden_size", 768},
                       {"num_hidden_layers", 12},
                       {"num_attention_heads", 12},
                       {"intermediate_size", 3072},
                       {"hidden_act", "gelu"},
                       {"max_position_embeddings", 512},
                       {"type_vocab_size", 2},
                       {"layer_norm_eps", 1e-12},
                       {"pad_token_id", padding}},
          .build = build,
          .adapt_safetensors = adapt_safetensors,
          .learned_positions = true,
          .encoder = true,
          .published = {.prefix = "", .tensors = publish, .linear = publish_linear},
          .to_gguf = [] { return GgufExport{.fields = gguf_fields, .tensors = arrange_for_gguf}; },
          .to_folder = to_folder};
}

}  // namespace

Architecture bert() {
  Architecture architecture = encoder("bert", 30522, 0);
  architecture.model_class = "BertModel";
  // The RoBERTas share this name, with their positions already cut to start at 0.
  architecture.gguf = {.name = "bert",
                       .keys = {{"attention.layer_norm_epsilon", "layer_norm_eps"},
                                {"pooling_type", "pooling_type"},
                                {"classifier.output_labels", "label_names"},
                                {"treadle.normalize", "normalizes"},
                                {"treadle.lowercase", "lowercases"},
                                {"treadle.prompt", "prompt"},
                                {"treadle.usual_length", "usual_length"},
                                {"treadle.sigmoid_scores", "sigmoid_scores"}},
                       .tensors = {{"token_types", "embeddings.token_type_embeddings"},
                                   {"position_embd", "embeddings.position_embeddings"},
                                   {"token_embd_norm", "embeddings.LayerNorm"},
                                   {"blk.*.attn_output_norm", "layers.*.attention.output.LayerNorm"},
                                   {"blk.*.layer_output_norm", "layers.*.output.LayerNorm"},
                                   {"cls.output", "classifier.out_proj"},
                                   {"cls", "classifier.dense"}},
                       .adapt = adapt_gguf};
  return architecture;
}

Architecture roberta() { return encoder("roberta", 50265, 1); }
Architecture xlm_roberta() { return encoder("xlm-roberta", 30522, 1); }

}  // namespace treadle::families
