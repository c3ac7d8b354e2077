#include "treadle/engine/engine.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/engine/engine_core.h"
#include "treadle/engine/model_text.h"
#include "treadle/engine/traced.h"
#include "treadle/text/chat_variables.h"

namespace treadle {
namespace {

template <class Encode>
std::vector<TokenId> tokenize(Trace* trace, Encode encode) {
  std::vector<TokenId> ids = traced(trace, {.step = "tokenize"}, encode);
  if (trace != nullptr) trace->back().tokens = static_cast<int>(ids.size());
  return ids;
}

/// Whether a prompt has no text, as one that is only BOS.
bool is_blank(const std::vector<TokenId>& prompt, const std::optional<Tokenizer>& tokenizer) {
  return tokenizer && std::ranges::all_of(prompt, [&](TokenId id) {
           return id >= 0 && id < tokenizer->size() && tokenizer->is_control(id);
         });
}

}  // namespace

Engine::Engine(LoadedModel model, EngineOptions options)
    : core_(std::make_shared<EngineCore>(std::move(model), std::move(options))) {}

Stream Engine::chat(const std::vector<Message>& messages, GenerateOptions options) {
  require_generator(model());
  const Tokenizer& tokenizer = tokenizer_of(model());
  const std::optional<ChatTemplate>& chat_template = model().text->chat_template;
  if (!chat_template) {
    fail(ErrorKind::unsupported, "{} has no chat template. Use --raw to continue the prompt as plain text.",
         model().name);
  }
  if (messages.empty()) fail(ErrorKind::invalid_argument, "The conversation is empty. It needs at least one message.");
  std::vector<TokenId> prompt = tokenize(core_->trace(), [&] {
    return tokenizer.encode(chat_template->render(chat_variables(messages)), {.add_special = false});
  });
  return submit({.prompt = std::move(prompt), .options = std::move(options), .starts_text = true});
}

Stream Engine::generate(std::string_view text, GenerateOptions options) {
  return generate(tokenize(core_->trace(), [&] { return tokenizer_of(model()).encode(text); }), std::move(options));
}

Stream Engine::generate(std::vector<TokenId> prompt, GenerateOptions options) {
  const bool starts_text = is_blank(prompt, model().text->tokenizer);
  return submit({.prompt = std::move(prompt), .options = std::move(options), .starts_text = starts_text});
}

void Engine::check(const Request& request) const { const Generation checked(request, model()); }

Stream Engine::submit(Request request) { return {core_, core_->submit(std::move(request))}; }

Encoded Engine::embed(std::span<const std::string> texts, const EncoderOptions& options) {
  return encode(embedding_request(model(), texts, options)).wait();
}

Encoded Engine::embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options) {
  return encode(embedding_request(model(), texts, options)).wait();
}

Encoded Engine::classify(std::span<const std::string> texts, const EncoderOptions& options) {
  return encode(classification_request(model(), texts, options)).wait();
}

Ranking Engine::rerank(std::string_view query, std::span<const std::string> documents, const EncoderOptions& options) {
  return ranking_of(model(), encode(ranking_request(model(), query, documents, options)).wait());
}

Encoding Engine::encode(EncodingRequest request) { return {core_, core_->submit(std::move(request))}; }

bool Engine::step() { return core_->step(); }

EngineStats Engine::stats() const { return core_->stats(); }

const LoadedModel& Engine::model() const { return core_->model(); }

}  // namespace treadle
