// GGUF names a kind of tokenizer where tokenizer.json describes its stages, so the name is found by trying each.
#include "treadle/text/tokenizer/write_gguf.h"

#include <algorithm>
#include <unordered_map>

#include "treadle/base/base64.h"
#include "treadle/base/format.h"
#include "treadle/text/tokenizer/description.h"
#include "treadle/text/tokenizer/gguf_family.h"
#include "treadle/text/tokenizer/pipeline.h"

namespace treadle::tokenization {
namespace {

/// The known families all split it differently.
constexpr std::string_view probe =
    "Hello, World! I'M sure they'Re camelCase HTTPServer's  12345 6.78 x9\t(a+b)=$c;\n/path/to\r\n\n   the end...\n"
    "cafe\u0301 na\u00efve \u0928\u092e\u0938\u094d\u0924\u0947 \u4f60\u597d\uff0c\u4e16\u754cabc\u3053\u3093 "
    "\ud55c\uae00 \u041f\u0440\u0438\u0432\u0435\u0442 \U0001f999\ufb01\u00b2 _id  ";

[[noreturn]] void cannot_state(std::string_view what) {
  fail(ErrorKind::unsupported, "GGUF has no way to state this tokenizer's {}. Write a folder instead.", what);
}

std::vector<std::string> words_of(const PreTokenizer& pre_tokenizer) {
  std::vector<std::string> words;
  pre_tokenizer.split({probe, true}, [&](const Word& word) { words.emplace_back(word.text); });
  return words;
}

std::vector<TokenId> ids_of(const Pipeline& pipeline, std::string_view sample = probe) {
  MarkedText text;
  text.append(sample, false);
  return pipeline.encode(text);
}

/// Of the families that split text alike, the one that agrees most in the rest.
std::string_view byte_level_name(const Json& tokenizer, const Pipeline& pipeline) {
  const std::vector<std::string> words = words_of(pipeline.pre_tokenizer);
  const bool normalizes = !steps_of(tokenizer.find("normalizer"), "normalizers").empty();
  const bool ignores_merges = read_flag(tokenizer.at("model"), "ignore_merges", false);
  std::string_view best;
  int best_score = -1;
  for (const std::string_view name : byte_level_names()) {
    const GgufFamily family =
        find_gguf_family(Json::Object{{"tokenizer.ggml.model", "gpt2"}, {"tokenizer.ggml.pre", name}});
    const int score = 4 * ((family.stages.find("normalizer") != nullptr) == normalizes) +
                      2 * (family.ignore_merges == ignores_merges) + (family.adds_bos != pipeline.prefix.empty());
    if (score <= best_score || words_of(PreTokenizer(family.stages.find("pre_tokenizer"))) != words) continue;
    best = name;
    best_score = score;
  }
  if (best.empty()) cannot_state("way of splitting text into words");
  return best;
}

struct Tokens {
  Json::Array spellings;
  std::vector<TokenType> types;
};

Tokens list_tokens(const Json& model, const Pipeline& pipeline, int64_t rows, bool byte_fallback) {
  Tokens tokens = {.types = std::vector<TokenType>(rows, TokenType::unused)};
  for (int64_t id = 0; id < rows; ++id) tokens.spellings.emplace_back(formatted("[PAD{}]", id));
  const std::string_view unknown = byte_fallback ? read_string(model, "unk_token", "") : "";
  const auto put = [&](int64_t id, const std::string& text, TokenType type) {
    if (id >= rows) return;
    tokens.spellings[id] = text;
    tokens.types[id] = text == unknown ? TokenType::unknown : type;
  };
  const Json& vocabulary = model.at("vocab");
  for (size_t id = 0; vocabulary.is_array() && id < vocabulary.array().size(); ++id) {
    put(static_cast<int64_t>(id), vocabulary.array()[id].array()[0].string(), TokenType::normal);
  }
  const Json::Object none;
  for (const auto& [text, id] : vocabulary.is_array() ? none : vocabulary.object()) {
    const bool is_byte = byte_fallback && text.size() == 6 && text.starts_with("<0x") && text.ends_with('>');
    put(id.integer(), text, is_byte ? TokenType::byte : TokenType::normal);
  }
  for (const AddedToken& token : pipeline.added) {
    // Gemma lists its runs of spaces as added tokens, and llama.cpp would print their marks.
    if (byte_fallback && token.from_model && !token.control && token.text.starts_with("▁")) continue;
    put(token.id, token.text, token.control ? TokenType::control : TokenType::user_defined);
  }
  return tokens;
}

/// Each as "left right".
Json::Array list_merges(const Json& model) {
  Json::Array merges;
  for (const Json& merge : model.at("merges").array()) {
    if (merge.is_array()) {
      merges.emplace_back(merge.array()[0].string() + " " + merge.array()[1].string());
    } else if (!merge.string().starts_with("#version")) {
      merges.push_back(merge);
    }
  }
  return merges;
}

/// `end` is "bos" or "eos", and `added` is what the tokenizer puts at that end of every text.
void state_end(Json& metadata, std::string_view end, std::optional<TokenId> id, const std::vector<TokenId>& added) {
  if (!added.empty() && (added.size() > 1 || added[0] != id)) cannot_state("tokens around each text");
  if (id) metadata.set(formatted("tokenizer.ggml.{}_token_id", end), *id);
  metadata.set(formatted("tokenizer.ggml.add_{}_token", end), !added.empty());
}

void state_tokens(Json& metadata, Tokens tokens, const Pipeline& pipeline) {
  Json::Array types;
  for (const TokenType type : tokens.types) types.emplace_back(static_cast<int>(type));
  metadata.set("tokenizer.ggml.tokens", std::move(tokens.spellings));
  metadata.set("tokenizer.ggml.token_type", std::move(types));
  state_end(metadata, "bos", pipeline.bos, pipeline.prefix);
  state_end(metadata, "eos", pipeline.eos, pipeline.suffix);
}

const Json* find_normalizer(const Json& tokenizer, std::string_view type) {
  for (const Json* step : steps_of(tokenizer.find("normalizer"), "normalizers")) {
    if (read_string(*step, "type") == type) return step;
  }
  return nullptr;
}

Json describe_word_piece(const Json& tokenizer, Tokens& tokens) {
  const Json* normalizer = find_normalizer(tokenizer, "BertNormalizer");
  if (normalizer == nullptr) cannot_state("way of normalizing text");
  const auto unknown = std::ranges::find(tokens.spellings, tokenizer.at("model").at("unk_token"));
  const bool lowercase = read_flag(*normalizer, "lowercase", true);
  Json metadata =
      Json::Object{{"tokenizer.ggml.model", "bert"},
                   {"tokenizer.ggml.pre", "bert-bge"},
                   {"tokenizer.ggml.unknown_token_id", unknown - tokens.spellings.begin()},
                   {"tokenizer.ggml.normalizer.lowercase", lowercase},
                   {"tokenizer.ggml.normalizer.strip_accents", read_flag(*normalizer, "strip_accents", lowercase)}};
  for (size_t id = 0; id < tokens.types.size(); ++id) {
    const std::string& text = tokens.spellings[id].string();
    if (tokens.types[id] == TokenType::normal)
      tokens.spellings[id] = text.starts_with("##") ? text.substr(2) : "▁" + text;
  }
  return metadata;
}

Json describe_unigram(const Json& tokenizer, const Pipeline& pipeline, Tokens& tokens) {
  const Json& model = tokenizer.at("model");
  if (read_flag(model, "byte_fallback", false)) cannot_state("fallback from Unigram to bytes");
  Json::Array scores;
  for (const Json& piece : model.at("vocab").array()) scores.emplace_back(piece.array()[1].number());
  scores.resize(tokens.types.size(), 0.0);
  Json metadata =
      Json::Object{{"tokenizer.ggml.model", "t5"},
                   {"tokenizer.ggml.pre", "default"},
                   {"tokenizer.ggml.scores", std::move(scores)},
                   {"tokenizer.ggml.add_space_prefix", pipeline.drops_first_space},
                   {"tokenizer.ggml.remove_extra_whitespaces", ids_of(pipeline, "a  a") == ids_of(pipeline, "a a")}};
  if (const Json* unknown = model.find("unk_id"); unknown != nullptr && unknown->integer() < std::ssize(tokens.types))
    tokens.types[unknown->integer()] = TokenType::unknown;
  const Json* table = find_normalizer(tokenizer, "Precompiled");
  if (table == nullptr) return metadata;
  Json::Array bytes;
  for (const char byte : from_base64(read_string(*table, "precompiled_charsmap")).value_or(""))
    bytes.emplace_back(static_cast<uint8_t>(byte));
  metadata.set("tokenizer.ggml.precompiled_charsmap", std::move(bytes));
  return metadata;
}

/// WordPiece or Unigram, which encoders have.
Json write_unmerged(const Json& tokenizer, const Pipeline& pipeline, int64_t rows) {
  Tokens tokens = list_tokens(tokenizer.at("model"), pipeline, rows, false);
  const bool is_unigram = tokenizer.at("model").at("vocab").is_array();
  Json metadata = is_unigram ? describe_unigram(tokenizer, pipeline, tokens) : describe_word_piece(tokenizer, tokens);
  state_tokens(metadata, std::move(tokens), pipeline);
  if (pipeline.eos) metadata.set("tokenizer.ggml.seperator_token_id", *pipeline.eos);  // as the format spells it
  metadata.set("tokenizer.ggml.add_sep_token", is_unigram);
  // SentencePiece drops the spaces at the end of a text, and some of its translations to tokenizer.json keep one.
  const std::string_view sample = probe.substr(0, probe.find_last_not_of(' ') + 1);
  const Pipeline written = read_gguf(metadata);
  if (ids_of(written, sample) != ids_of(pipeline, sample)) cannot_state("way of normalizing or splitting text");
  const auto is_same = [](const PairPart& a, const PairPart& b) {
    return a.kind == b.kind && a.id == b.id && a.type == b.type;
  };
  if (!pipeline.pair.empty() && !std::ranges::equal(written.pair, pipeline.pair, is_same))
    cannot_state("tokens around a pair of texts");
  return metadata;
}

}  // namespace

Json scores_of(const Json::Array& spellings, const Json::Array& merges) {
  std::unordered_map<std::string, size_t> ranks;
  for (const Json& merge : merges) {
    std::string joined = merge.string();
    ranks.try_emplace(joined.erase(std::min(joined.find(' ', 1), joined.size()), 1), ranks.size());
  }
  Json::Array scores;
  for (const Json& spelling : spellings) {
    const auto found = ranks.find(spelling.string());
    scores.emplace_back(-static_cast<double>(found == ranks.end() ? ranks.size() : found->second));
  }
  return scores;
}

Json write_gguf(const Json& tokenizer, const Json& config, int64_t rows) {
  const Pipeline pipeline = read_json(tokenizer, config);
  const Json& model = tokenizer.at("model");
  if (model.find("merges") == nullptr) return write_unmerged(tokenizer, pipeline, rows);
  const bool byte_fallback = read_flag(model, "byte_fallback", false);
  Json metadata =
      Json::Object{{"tokenizer.ggml.model", byte_fallback ? "llama" : "gpt2"},
                   {"tokenizer.ggml.pre", byte_fallback ? "default" : byte_level_name(tokenizer, pipeline)}};
  Tokens tokens = list_tokens(model, pipeline, rows, byte_fallback);
  if (byte_fallback) {
    metadata.set("tokenizer.ggml.scores", scores_of(tokens.spellings, list_merges(model)));
    metadata.set("tokenizer.ggml.add_space_prefix", pipeline.drops_first_space);
  } else {
    metadata.set("tokenizer.ggml.merges", list_merges(model));
  }
  state_tokens(metadata, std::move(tokens), pipeline);
  if (ids_of(read_gguf(metadata)) != ids_of(pipeline)) cannot_state("way of normalizing or merging text");
  return metadata;
}

}  // namespace treadle::tokenization
