#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/engine/encoding.h"
#include "treadle/engine/options.h"
#include "treadle/engine/request.h"
#include "treadle/engine/stats.h"
#include "treadle/engine/stream.h"
#include "treadle/nn/model.h"
#include "treadle/text/chat_template.h"

namespace treadle {

/// Runs a model for any number of requests at once: it generates tokens or, with an encoder, embeds or scores texts. An
/// engine and its requests belong to one thread at a time.
///
///   for (const auto& piece : engine.chat({{"user", "Why?"}}, {.max_tokens = 200})) std::cout << piece.text;
///
/// Reading a stream steps the engine, which advances every request. A caller that must not block drives it instead:
///
///   Stream stream = engine.submit({.prompt = ids});
///   while (engine.step()) {
///     while (const auto piece = stream.poll()) use(*piece);
///     if (interrupted) stream.cancel();
///   }
class Engine {
 public:
  explicit Engine(LoadedModel model, EngineOptions options = {});
  Engine(Engine&&) noexcept = default;
  Engine& operator=(Engine&&) noexcept = default;

  /// The assistant's next message, through the model's chat template.
  [[nodiscard]] Stream chat(const std::vector<Message>& messages, GenerateOptions options = {});
  /// The continuation of a text, which gets the special tokens that the tokenizer declares.
  [[nodiscard]] Stream generate(std::string_view text, GenerateOptions options = {});
  /// The continuation of exactly these ids. It needs no tokenizer.
  [[nodiscard]] Stream generate(std::vector<TokenId> prompt, GenerateOptions options = {});

  /// Throws what `submit` would. This alone may be called from any thread.
  void check(const Request& request) const;
  /// Checks a request and queues it, as the three above do. Nothing is computed before a step.
  [[nodiscard]] Stream submit(Request request);

  /// These are for an encoder. Each makes its request with the function of encoding.h, and waits for the result.
  Encoded embed(std::span<const std::string> texts, const EncoderOptions& options = {});
  Encoded embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options = {});
  Encoded classify(std::span<const std::string> texts, const EncoderOptions& options = {});
  Ranking rerank(std::string_view query, std::span<const std::string> documents, const EncoderOptions& options = {});
  /// Checks a request and queues it. Nothing is computed before a step.
  [[nodiscard]] Encoding encode(EncodingRequest request);

  /// Runs one batch of decodes and prompt chunks, or of whole texts, or returns false where no request is left. A
  /// failure ends the requests that it concerns, and reading them throws it.
  bool step();

  EngineStats stats() const;
  const LoadedModel& model() const;

 private:
  std::shared_ptr<EngineCore> core_;
};

}  // namespace treadle
