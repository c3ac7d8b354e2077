#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"
#include "treadle/text/prompt.h"

namespace treadle {

namespace tokenization {
struct Pipeline;
}

using TokenId = int32_t;

struct EncodeOptions {
  /// Adds the BOS and EOS that the tokenizer declares, unless the text already has them in those places.
  bool add_special = true;
};

/// The ids of one text or of a pair, as an encoder reads them.
struct Segments {
  std::vector<TokenId> ids;
  std::vector<int32_t> types;  // for each id, the segment that the tokenizer declares: 0 or 1
};

/// Turns text into ids and back. Copies share one immutable vocabulary, and any thread may use them.
class Tokenizer {
 public:
  /// From the contents of tokenizer.json and of tokenizer_config.json (null where there is none).
  static Tokenizer from_json(const Json& tokenizer, const Json& config);
  /// From the `tokenizer.ggml.*` members of a GGUF file's metadata.
  static Tokenizer from_gguf(const Json& metadata);

  /// Special tokens that the text spells out become their ids. Invalid UTF-8 is an error.
  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// The same, except that control tokens are not recognized inside the prompt's literal spans.
  std::vector<TokenId> encode(const Prompt& prompt, const EncodeOptions& options = {}) const;
  /// One text or a pair amid the tokens that the tokenizer declares for that. `most` cuts the longer text first, until
  /// there are that many ids in all.
  Segments encode_segments(std::string_view first, std::optional<std::string_view> second = {},
                           std::optional<size_t> most = {}) const;

  /// The text of a whole sequence, without control tokens. Bytes that are not UTF-8 become U+FFFD.
  std::string decode(std::span<const TokenId> ids) const;

  /// One more than the largest id. Wherever an id is taken, one outside this range is an error.
  int32_t size() const;
  /// The bytes that a token stands for in the middle of a text; for a control token, its spelling.
  std::string_view piece(TokenId id) const;
  bool is_control(TokenId id) const;
  /// The added or control token with this spelling.
  std::optional<TokenId> find_added(std::string_view text) const;
  std::optional<TokenId> bos() const;
  std::optional<TokenId> eos() const;
  /// Whether encoding puts a space before a text, which decoding must then drop.
  bool drops_first_space() const;

 private:
  explicit Tokenizer(std::shared_ptr<const tokenization::Pipeline> pipeline);

  std::shared_ptr<const tokenization::Pipeline> pipeline_;
};

}  // namespace treadle
