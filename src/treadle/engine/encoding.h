// What is asked of an engine whose model is an encoder, and what comes back.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/text/tokenizer.h"

namespace treadle {

class EngineCore;
class TextBatch;
struct LoadedModel;

/// What each text gives. A model with a classification head has only logits, and one without has none.
enum class EncoderOutput {
  embedding,  // pooled as the checkpoint says, and of length 1 where it says so
  states,     // the last layer's, [tokens, hidden]
  logits,     // one for each label
};

struct EncodingRequest {
  std::vector<Segments> texts;
  EncoderOutput output = EncoderOutput::embedding;
};

struct EncoderOptions {
  /// Cuts a text that is longer than the context, which is otherwise an error.
  bool truncate = false;
};

/// These tokenize as the checkpoint says, and throw what `Engine::encode` would. Any thread may call them.
EncodingRequest embedding_request(const LoadedModel& model, std::span<const std::string> texts,
                                  const EncoderOptions& options = {});
EncodingRequest embedding_request(const LoadedModel& model, std::span<const std::vector<TokenId>> texts,
                                  const EncoderOptions& options = {});
EncodingRequest classification_request(const LoadedModel& model, std::span<const std::string> texts,
                                       const EncoderOptions& options = {});
/// Each document as an answer to the query, for a head of one label.
EncodingRequest ranking_request(const LoadedModel& model, std::string_view query,
                                std::span<const std::string> documents, const EncoderOptions& options = {});

struct Encoded {
  std::vector<std::vector<float>> vectors;  // one for each text
  int64_t tokens = 0;                       // in all the texts
};

struct Ranking {
  std::vector<float> scores;  // one for each document, in their order; higher is more relevant
  std::vector<size_t> order;  // indices of the documents, the best first
  int64_t tokens = 0;
};

/// From the result of a `ranking_request`.
Ranking ranking_of(const LoadedModel& model, const Encoded& logits);

/// An encoding request under way. As with a `Stream`, dropping it cancels it, and it may outlive its engine.
class Encoding {
 public:
  Encoding(Encoding&&) noexcept = default;
  Encoding& operator=(Encoding&& other) noexcept;
  ~Encoding();

  bool finished() const;
  /// Steps the engine until the request ends. It throws where that failed or was cancelled.
  Encoded wait();
  /// Ends the request now, unless it has ended.
  void cancel();

 private:
  friend class Engine;
  Encoding(std::shared_ptr<EngineCore> core, std::shared_ptr<TextBatch> batch);

  std::shared_ptr<EngineCore> core_;
  std::shared_ptr<TextBatch> batch_;
};

}  // namespace treadle
