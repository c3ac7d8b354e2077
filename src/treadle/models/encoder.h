#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/models/load.h"

namespace treadle {

struct EncoderOptions {
  /// Cuts a text that is longer than the context, which is otherwise an error.
  bool truncate = false;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors;  // one for each text; of length 1 where the model says so
  int64_t tokens = 0;                       // in all the texts
};

struct Ranking {
  std::vector<float> scores;  // one for each document, in their order; higher is more relevant
  std::vector<size_t> order;  // indices of the documents, the best first
  int64_t tokens = 0;
};

/// A model that reads whole texts: it embeds them, or, with a classification head, scores them. It belongs to one
/// thread at a time, as does its backend.
class Encoder {
 public:
  /// `name` and `options` are those of `load_model`.
  explicit Encoder(const std::string& name, const LoadOptions& options = {});
  Encoder(Encoder&&) noexcept;
  Encoder& operator=(Encoder&&) noexcept;
  ~Encoder();

  Embeddings embed(std::span<const std::string> texts, const EncoderOptions& options = {});
  /// Of exactly these ids.
  Embeddings embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options = {});
  /// The head's logits for each text: one for each of `labels`.
  std::vector<std::vector<float>> classify(std::span<const std::string> texts, const EncoderOptions& options = {});
  /// Scores each document as an answer to the query, with a head of one label.
  Ranking rerank(std::string_view query, std::span<const std::string> documents, const EncoderOptions& options = {});

  /// The length of an embedding.
  int64_t dimensions() const;
  /// The most tokens in one text, or in a query with a document.
  int64_t context() const;
  /// Empty for a model that embeds, which has no head.
  const std::vector<std::string>& labels() const;
  const Tokenizer& tokenizer() const;
  const std::shared_ptr<Backend>& backend() const;

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

/// Whether the model of this name is for `Encoder` and not for `load_model`. It loads no weights.
bool is_encoder(const std::string& name, const Reporter& reporter = {});

}  // namespace treadle
