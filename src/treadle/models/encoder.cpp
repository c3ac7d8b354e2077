#include "treadle/models/encoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/engine/encoder_runner.h"
#include "treadle/io/gguf.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/architecture.h"
#include "treadle/models/encoder_settings.h"
#include "treadle/text/tokenizer/character_steps.h"

namespace treadle {
namespace {

LoadedModel load_encoder(const std::string& name, const LoadOptions& options) {
  if (!is_encoder(name, options.reporter)) {
    fail(ErrorKind::invalid_argument,
         "{} generates text and is no encoder. Name one, such as sentence-transformers/all-MiniLM-L6-v2.", name);
  }
  if (options.adapters.size() > 1) fail(ErrorKind::unsupported, "{} is an encoder, which takes one adapter.", name);
  LoadedModel model = load_model(name, options);
  if (!model.text->tokenizer) fail(ErrorKind::not_found, "{} has no tokenizer, which an encoder needs.", name);
  return model;
}

int64_t count_tokens(std::span<const Segments> texts) {
  int64_t count = 0;
  for (const Segments& text : texts) count += std::ssize(text.ids);
  return count;
}

}  // namespace

struct Encoder::Parts {
  explicit Parts(LoadedModel model) : runner(std::move(model)) {}

  std::string prepared(std::string_view text) const {
    require_utf8(text, "The text to encode");
    tokenization::MarkedText marked;
    marked.append(text, false);
    return std::string(settings.lowercases ? tokenization::lowercase_step()(marked).text() : text);
  }

  Segments tokenize(std::string_view first, std::optional<std::string_view> second,
                    const EncoderOptions& options) const {
    const std::string other = prepared(second.value_or(""));
    return runner.model().text->tokenizer->encode_segments(
        prepared(first), second ? std::optional<std::string_view>(other) : std::nullopt,
        options.truncate ? std::optional<size_t>(context) : std::nullopt);
  }

  std::vector<Segments> tokenize(std::span<const std::string> texts, const EncoderOptions& options) const {
    std::vector<Segments> all;
    for (const std::string& text : texts) all.push_back(tokenize(settings.prompt + text, std::nullopt, options));
    return all;
  }

  void check(const Segments& text, size_t number) const {
    if (text.ids.empty()) fail(ErrorKind::invalid_argument, "Text {} has no tokens.", number);
    if (std::ssize(text.ids) > context) {
      fail(ErrorKind::limit, "Text {} has {} tokens, but the context of {} is {}. Shorten it, or ask to truncate it.",
           number, text.ids.size(), runner.model().name, context);
    }
    const int64_t vocabulary = runner.model().model->vocabulary();
    for (const TokenId id : text.ids) {
      if (id >= 0 && id < vocabulary) continue;
      fail(ErrorKind::invalid_argument, "Text {} has the token id {}, but the model's ids run from 0 to {}.", number,
           id, vocabulary - 1);
    }
  }

  /// For each text, its embedding or its head's logits.
  std::vector<std::vector<float>> run(std::span<const Segments> texts) {
    for (size_t i = 0; i < texts.size(); ++i) check(texts[i], i + 1);
    std::vector<std::vector<float>> results;
    while (!texts.empty()) {
      const std::span<const Segments> step = texts.first(runner.step_size(texts));
      for (const std::vector<float>& output : runner.run(step))
        results.push_back(settings.labels.empty() ? pooled(output, settings) : output);
      texts = texts.subspan(step.size());
    }
    return results;
  }

  Embeddings embed(std::span<const Segments> texts) {
    if (!settings.labels.empty()) {
      fail(ErrorKind::invalid_argument, "{} has a classification head: it scores texts, and does not embed them.",
           runner.model().name);
    }
    return {.vectors = run(texts), .tokens = count_tokens(texts)};
  }

  EncoderRunner runner;
  EncoderSettings settings;
  int64_t context = 0;
};

Encoder::Encoder(const std::string& name, const LoadOptions& options)
    : parts_(std::make_unique<Parts>(load_encoder(name, options))) {
  parts_->settings =
      read_encoder_settings({locate(name, HubFiles::all, options.reporter), HubFiles::all, {}}, options.reporter);
  parts_->context = parts_->runner.model().context;
  if (options.context == 0 && parts_->settings.context > 0)
    parts_->context = std::min(parts_->context, parts_->settings.context);
}

Encoder::Encoder(Encoder&&) noexcept = default;
Encoder& Encoder::operator=(Encoder&&) noexcept = default;
Encoder::~Encoder() = default;

Embeddings Encoder::embed(std::span<const std::string> texts, const EncoderOptions& options) {
  return parts_->embed(parts_->tokenize(texts, options));
}

Embeddings Encoder::embed(std::span<const std::vector<TokenId>> texts, const EncoderOptions& options) {
  std::vector<Segments> all;
  for (std::vector<TokenId> ids : texts) {
    if (options.truncate && std::ssize(ids) > context()) ids.resize(context());
    all.push_back({.ids = ids, .types = std::vector<int32_t>(ids.size())});
  }
  return parts_->embed(all);
}

std::vector<std::vector<float>> Encoder::classify(std::span<const std::string> texts, const EncoderOptions& options) {
  if (labels().empty())
    fail(ErrorKind::invalid_argument, "{} has no classification head.", parts_->runner.model().name);
  return parts_->run(parts_->tokenize(texts, options));
}

Ranking Encoder::rerank(std::string_view query, std::span<const std::string> documents, const EncoderOptions& options) {
  if (labels().size() != 1) {
    fail(ErrorKind::invalid_argument,
         "{} cannot rerank: that needs a classification head of one label, as cross-encoder/ms-marco-MiniLM-L6-v2 has.",
         parts_->runner.model().name);
  }
  const std::string asked = parts_->settings.prompt + std::string(query);
  std::vector<Segments> pairs;
  for (const std::string& document : documents) pairs.push_back(parts_->tokenize(asked, document, options));
  const std::vector<std::vector<float>> logits = parts_->run(pairs);

  Ranking ranking = {.order = std::vector<size_t>(pairs.size()), .tokens = count_tokens(pairs)};
  for (const std::vector<float>& each : logits)
    ranking.scores.push_back(parts_->settings.sigmoid_scores ? 1 / (1 + std::exp(-each[0])) : each[0]);
  std::iota(ranking.order.begin(), ranking.order.end(), 0);
  std::ranges::sort(ranking.order, {}, [&](size_t index) { return std::pair(-logits[index][0], index); });
  return ranking;
}

int64_t Encoder::dimensions() const { return parts_->settings.hidden * std::ssize(parts_->settings.pooling); }
int64_t Encoder::context() const { return parts_->context; }
const std::vector<std::string>& Encoder::labels() const { return parts_->settings.labels; }
const Tokenizer& Encoder::tokenizer() const { return *parts_->runner.model().text->tokenizer; }
const std::shared_ptr<Backend>& Encoder::backend() const { return parts_->runner.model().backend; }

bool is_encoder(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::text, reporter);
  if (location.folder) return find_architecture(read_model_config(location.config())).encoder;
  if (is_apr(location.path)) {
    const AprFile file(location.path, AprFile::Verify::header);
    const Json* own = file.metadata().find(apr_own_key);
    return own != nullptr && own->find("encoder") != nullptr;
  }
  return find_architecture(gguf_checkpoint(GgufFile(location.path)).config).encoder;
}

}  // namespace treadle
