// The .apr files of other programs, which describe a model in the format's own keys.
#include <algorithm>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/gguf_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/text/tokenizer/gguf_family.h"
#include "treadle/text/tokenizer/write_gguf.h"

namespace treadle {
namespace {

using tokenization::TokenType;

constexpr int64_t adjacent_pairs = 0;  // the values of rope_type
constexpr int64_t split_halves = 2;

struct Size {
  std::string_view gguf;
  std::array<std::string_view, 4> spellings;
  bool required = false;
};

constexpr auto sizes = std::to_array<Size>({
    {"embedding_length", {"hidden_size", "hidden_dim", "d_model", "n_embd"}, true},
    {"block_count", {"num_layers", "num_hidden_layers", "n_layers", "n_layer"}, true},
    {"attention.head_count", {"num_heads", "num_attention_heads", "n_heads", "n_head"}, true},
    {"feed_forward_length", {"intermediate_size", "ffn_dim", "intermediate_dim", "n_inner"}, true},
    {"attention.head_count_kv", {"num_kv_heads", "num_key_value_heads", "n_kv_heads"}},
    {"context_length", {"max_position_embeddings", "max_seq_len", "context_length", "n_ctx"}},
    {"expert_count", {"num_experts"}},
    {"expert_used_count", {"num_experts_per_tok"}},
    {"expert_feed_forward_length", {"moe_intermediate_size"}},
});

/// The spelling that the file uses, or else the usual one.
std::string_view spelling_in(const ModelConfig& stated, const std::array<std::string_view, 4>& spellings) {
  const auto found = std::ranges::find_if(spellings, [&](std::string_view key) { return stated.has(key); });
  return found != spellings.end() ? *found : spellings[0];
}

/// The metadata without its lists.
ModelConfig settings_of(const AprFile& file) {
  Json::Object members;
  for (const auto& member : file.metadata().object()) {
    if (!member.second.is_array()) members.push_back(member);
  }
  return {std::move(members), file.path().string()};
}

const Architecture& find_family(const ModelConfig& stated) {
  if (!stated.has("architecture")) {
    fail(ErrorKind::unsupported, "{} names no architecture, so it holds no language model.", stated.source());
  }
  const std::string family = stated.text("architecture") == "qwen3moe" ? "qwen3_moe" : stated.text("architecture");
  if (std::ranges::find(apr_families, family) == apr_families.end()) {
    stated.refuse("architecture",
                  "The keys of .apr describe only llama, mistral, qwen2, qwen3 and qwen3_moe. For another family, "
                  "convert its GGUF file or Hugging Face model with Treadle.");
  }
  return find_architecture({Json::Object{{"model_type", family == "mistral" ? "llama" : family}}, stated.source()});
}

class Translation {
 public:
  Translation(const AprFile& file, const Reporter& reporter)
      : file_(file), stated_(settings_of(file)), family_(find_family(stated_)), reporter_(reporter) {
    metadata.set("general.architecture", family_.gguf.name);
  }

  void state_model(std::vector<TensorEntry>& tensors) {
    for (const auto& [key, spellings, required] : sizes) {
      const std::string_view spelling = spelling_in(stated_, spellings);
      if (required || stated_.number(spelling, 0) != 0) set(key, stated_.size(spelling, most_positions));
      if (key == "context_length" && stated_.number(spelling, 0) == 0) set(key, assumed(spelling));
    }
    const std::string_view epsilon = spelling_in(stated_, {"rms_norm_eps", "layer_norm_eps", "norm_eps"});
    for (const auto& [key, spelling] : {std::pair<std::string_view, std::string_view>{"rope.freq_base", "rope_theta"},
                                        {"attention.layer_norm_rms_epsilon", epsilon}}) {
      set(key, stated_.has(spelling) ? stated_.positive(spelling) : assumed(spelling).number());
    }
    rename(tensors);
    const auto query = std::ranges::find(tensors, "blk.0.attn_q.weight", &TensorEntry::name);
    if (query == tensors.end() || query->shape.empty()) return;  // which loading reports
    const int64_t head_width = query->shape[0] / stated_.size(spelling_in(stated_, sizes[2].spellings));
    for (const char* key : {"attention.key_length", "attention.value_length", "rope.dimension_count"})
      set(key, head_width);
    order_rotary_rows(tensors, head_width);
  }

  void state_tokenizer() {
    const Json& all = file_.metadata();
    for (const char* key : {"chat_template", "tokenizer.chat_template"}) {
      if (stated_.has(key)) metadata.set("tokenizer.chat_template", stated_.text(key));
    }
    const Json* vocabulary = all.find("tokenizer.vocabulary");
    if (vocabulary == nullptr) return metadata.set("tokenizer.ggml.model", "none");
    const auto has_items = [&](std::string_view key) { return all.find(key) && !all.at(key).array(key).empty(); };
    for (const auto& [own, gguf] : apr_tokenizer_keys) {
      const Json* value = all.find(formatted("tokenizer.{}", own));
      if (value == nullptr || (value->is_array() && value->array().empty())) continue;
      metadata.set(formatted("tokenizer.ggml.{}", gguf), own == "scores" ? as_fractions(*value) : *value);
    }
    const Json::Array& tokens = vocabulary->array(stated_.source() + ": tokenizer.vocabulary");
    const bool is_byte_level = std::ranges::find(tokens, Json("<0x00>")) == tokens.end();
    const Json::Array merges = has_items("tokenizer.merges") ? all.at("tokenizer.merges").array() : Json::Array();
    if (merges.empty() && (is_byte_level || !has_items("tokenizer.scores"))) {
      fail(ErrorKind::invalid_data, "{} has a vocabulary, but not the tokenizer.merges that it needs.",
           stated_.source());
    }
    const Json ranks = tokenization::scores_of(tokens, merges);
    if (!is_byte_level && !has_items("tokenizer.scores")) metadata.set("tokenizer.ggml.scores", ranks);
    metadata.set("tokenizer.ggml.model", is_byte_level ? "gpt2" : "llama");
    if (is_byte_level && !stated_.has("tokenizer.pre_type"))
      metadata.set("tokenizer.ggml.pre", guess_splitting(tokens));
    if (!has_items("tokenizer.token_type"))
      metadata.set("tokenizer.ggml.token_type", guess_types(tokens, ranks.array()));
  }

  GgufMetadata metadata;

 private:
  void set(std::string_view key, const Json& value) { metadata.set(formatted("{}.{}", family_.gguf.name, key), value); }

  Json assumed(std::string_view key) const {
    Json value = Json(family_.defaults).at(key);
    reporter_.note(formatted("{} states no {}, so it is taken as {}'s usual {}.", stated_.source(), key, family_.name,
                             value.dump()));
    return value;
  }

  /// JSON does not tell 0 from 0.0, but GGUF does.
  static Json as_fractions(const Json& list) {
    Json::Array numbers;
    for (const Json& number : list.array("tokenizer.scores")) numbers.emplace_back(number.number("A token's score"));
    return numbers;
  }

  void rename(std::vector<TensorEntry>& tensors) const {
    const std::vector<Rename> renames = tensor_renames(family_.gguf);
    std::erase_if(tensors, [](const TensorEntry& entry) { return entry.name.ends_with("rotary_emb.inv_freq"); });
    for (TensorEntry& entry : tensors) {
      if (entry.name.find(".experts.") != std::string::npos) {
        fail(ErrorKind::unsupported,
             "{} stores each expert by itself, but Treadle reads them from .apr only in GGUF's stacks.",
             stated_.source());
      }
      entry.name = name_in_gguf(without_prefixes(entry.name), renames).value_or(entry.name);
      const DType dtype = entry.data.dtype();
      if (entry.shape.size() == 1 && (is_float(dtype) || is_quantized(dtype)))
        replace_values(entry, as_floats(entry.data));
    }
    const auto embedding = std::ranges::find(tensors, "token_embd.weight", &TensorEntry::name);
    if (embedding == tensors.end() || !stated_.flag("tied_embeddings")) return;
    std::erase_if(tensors, [](const TensorEntry& entry) { return entry.name == "output.weight"; });
  }

  /// GGUF has each family's rows in one order, and .apr in either.
  void order_rotary_rows(std::vector<TensorEntry>& tensors, int64_t head_width) const {
    const int64_t wanted = family_.name == "llama" ? adjacent_pairs : split_halves;
    if (!stated_.has("rope_type") && wanted == adjacent_pairs) {
      reporter_.note(
          formatted("{} states no rope_type, so the rows of its queries and keys are taken to be in GGUF's "
                    "order. If they are in Hugging Face's, its answers are wrong.",
                    stated_.source()));
    }
    const int64_t stored = stated_.has("rope_type") ? stated_.integer("rope_type") : wanted;
    if (stored != adjacent_pairs && stored != split_halves) stated_.refuse("rope_type", "It has 0 and 2.");
    if (stored == wanted) return;
    for (TensorEntry& entry : tensors) {
      if (entry.name.find(".attn_q") == std::string::npos && entry.name.find(".attn_k") == std::string::npos) continue;
      if (entry.shape.empty() || entry.shape[0] == 0) continue;
      std::vector<int32_t> rows(entry.shape[0]);
      std::iota(rows.begin(), rows.end(), 0);
      const Tensor indices = Tensor::on_host({{entry.shape[0]}, DType::i32});
      indices.write(rows);
      rows = deinterleave_rows(indices, head_width).read<int32_t>();
      std::vector<int64_t> order(rows.begin(), rows.end());
      for (int64_t row = 0; wanted == adjacent_pairs && row < std::ssize(rows); ++row) order[rows[row]] = row;
      replace_values(entry, gather_rows(entry.data, order));
    }
  }

  std::string_view guess_splitting(const Json::Array& tokens) const {
    const auto has = [&](const char* token) { return std::ranges::find(tokens, Json(token)) != tokens.end(); };
    const std::string_view kind = family_.name != "llama"    ? "qwen2"
                                  : has("<|begin_of_text|>") ? "llama-bpe"
                                  : has("<repo_name>")       ? "smollm"
                                                             : "gpt-2";
    reporter_.note(
        formatted("{} states no tokenizer.pre_type, so text is split into words as {} does.", stated_.source(), kind));
    return kind;
  }

  /// By their spelling, and by the keys that name tokens. A tag such as <think> that no merge makes was added.
  Json guess_types(const Json::Array& tokens, const Json::Array& ranks) const {
    double unmerged = 0;
    for (const Json& rank : ranks) unmerged = std::min(unmerged, rank.number());
    const Json named = stated_.section("special_tokens").fields();
    const double begin = stated_.number("tokenizer.bos_token_id", -1);
    const double end = stated_.number("tokenizer.eos_token_id", -1);
    Json::Array types;
    for (const Json& token : tokens) {
      const std::string& text = token.string("A token");
      const auto id = static_cast<double>(types.size());
      const bool is_control =
          id == begin || id == end || (text.size() > 4 && text.starts_with("<|") && text.ends_with("|>")) ||
          std::ranges::any_of(named.object(), [&](const auto& member) { return member.second == token; });
      const bool is_byte = text.size() == 6 && text.starts_with("<0x") && text.ends_with('>');
      const bool is_tag =
          text.starts_with('<') && text.ends_with('>') && unmerged != 0 && ranks[types.size()].number() == unmerged;
      types.emplace_back(static_cast<int>(text == "<unk>" ? TokenType::unknown
                                          : is_control    ? TokenType::control
                                          : is_byte       ? TokenType::byte
                                          : is_tag        ? TokenType::user_defined
                                                          : TokenType::normal));
    }
    return types;
  }

  const AprFile& file_;
  ModelConfig stated_;
  const Architecture& family_;
  const Reporter& reporter_;
};

}  // namespace

AprModel translate_apr_model(const AprFile& file, std::vector<TensorEntry> tensors, const Reporter& reporter) {
  Translation translation(file, reporter);
  if (!tensors.empty()) translation.state_model(tensors);
  translation.state_tokenizer();
  return {.metadata = std::move(translation.metadata), .tensors = std::move(tensors)};
}

}  // namespace treadle
