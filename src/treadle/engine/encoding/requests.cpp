// From texts to an encoder's requests, and from logits to a ranking.
#include "treadle/engine/encoding/requests.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/base/utf8.h"
#include "treadle/engine/model_text.h"
#include "treadle/text/tokenizer/character_steps.h"

namespace treadle {
namespace {

void check_output(EncoderOutput output, const LoadedModel& model) {
  const bool has_head = !encoder_of(model).labels.empty();
  if (output == EncoderOutput::logits && !has_head) {
    fail(ErrorKind::invalid_argument, "{} has no classification head.", model.name);
  }
  if (output != EncoderOutput::logits && has_head) {
    fail(ErrorKind::invalid_argument, "{} has a classification head: it scores texts, and does not embed them.",
         model.name);
  }
}

void check_text(const Segments& text, size_t number, const LoadedModel& model) {
  if (text.ids.empty()) fail(ErrorKind::invalid_argument, "Text {} has no tokens.", number);
  if (std::ssize(text.ids) > model.context) {
    fail(ErrorKind::limit, "Text {} has {} tokens, but the context of {} is {}. Shorten it, or ask to truncate it.",
         number, text.ids.size(), model.name, model.context);
  }
  if (!text.types.empty() && text.types.size() != text.ids.size()) {
    fail(ErrorKind::invalid_argument, "Text {} has {} ids but {} types. Give one for each id, or none.", number,
         text.ids.size(), text.types.size());
  }
  const auto require_below = [&](const std::vector<int32_t>& values, int64_t end, std::string_view what) {
    const auto bad = std::ranges::find_if(values, [&](int32_t value) { return value < 0 || value >= end; });
    if (bad == values.end()) return;
    fail(ErrorKind::invalid_argument, "Text {0} has the token {1} {2}, but the model's {1}s run from 0 to {3}.", number,
         what, *bad, end - 1);
  };
  require_below(text.ids, model.model->vocabulary(), "id");
  require_below(text.types, encoder_of(model).token_types, "type");
}

std::string prepared(std::string_view text, const EncoderConfig& encoder) {
  require_utf8(text, "The text to encode");
  if (!encoder.lowercases) return std::string(text);
  tokenization::MarkedText marked;
  marked.append(text, false);
  return std::string(tokenization::lowercase_step()(marked).text());
}

Segments tokenize(const LoadedModel& model, std::string_view first, std::optional<std::string_view> second,
                  const EncoderOptions& options) {
  const EncoderConfig& encoder = encoder_of(model);
  const std::string other = prepared(second.value_or(""), encoder);
  return tokenizer_of(model).encode_segments(prepared(encoder.prompt + std::string(first), encoder),
                                             second ? std::optional<std::string_view>(other) : std::nullopt,
                                             options.truncate ? std::optional<size_t>(model.context) : std::nullopt);
}

template <class Input, class Convert>
EncodingRequest request_of(const LoadedModel& model, EncoderOutput output, std::span<const Input> inputs,
                           Convert convert) {
  check_output(output, model);
  EncodingRequest request = {.output = output};
  for (const Input& input : inputs) {
    check_interrupt();
    request.texts.push_back(convert(input));
    check_text(request.texts.back(), request.texts.size(), model);
  }
  return request;
}

void require_ranker(const LoadedModel& model) {
  if (encoder_of(model).labels.size() == 1) return;
  fail(ErrorKind::invalid_argument,
       "{} cannot rerank: that needs a classification head of one label, as cross-encoder/ms-marco-MiniLM-L6-v2 has.",
       model.name);
}

}  // namespace

void check_request(const EncodingRequest& request, const LoadedModel& model) {
  check_output(request.output, model);
  for (size_t index = 0; index < request.texts.size(); ++index) check_text(request.texts[index], index + 1, model);
}

EncodingRequest embedding_request(const LoadedModel& model, std::span<const std::string> texts,
                                  const EncoderOptions& options) {
  return request_of(model, EncoderOutput::embedding, texts,
                    [&](const std::string& text) { return tokenize(model, text, std::nullopt, options); });
}

EncodingRequest embedding_request(const LoadedModel& model, std::span<const std::vector<TokenId>> texts,
                                  const EncoderOptions& options) {
  return request_of(model, EncoderOutput::embedding, texts, [&](std::vector<TokenId> ids) {
    if (options.truncate) ids.resize(std::min(std::ssize(ids), model.context));
    return Segments{.ids = std::move(ids)};
  });
}

EncodingRequest classification_request(const LoadedModel& model, std::span<const std::string> texts,
                                       const EncoderOptions& options) {
  return request_of(model, EncoderOutput::logits, texts,
                    [&](const std::string& text) { return tokenize(model, text, std::nullopt, options); });
}

EncodingRequest ranking_request(const LoadedModel& model, std::string_view query,
                                std::span<const std::string> documents, const EncoderOptions& options) {
  require_ranker(model);
  return request_of(model, EncoderOutput::logits, documents,
                    [&](const std::string& document) { return tokenize(model, query, document, options); });
}

Ranking ranking_of(const LoadedModel& model, const Encoded& logits) {
  require_ranker(model);
  const std::vector<std::vector<float>>& rows = logits.vectors;
  Ranking ranking = {.order = std::vector<size_t>(rows.size()), .tokens = logits.tokens};
  for (const std::vector<float>& row : rows) {
    ranking.scores.push_back(encoder_of(model).sigmoid_scores ? 1 / (1 + std::exp(-row.at(0))) : row.at(0));
  }
  std::iota(ranking.order.begin(), ranking.order.end(), 0);
  // By the logits, since the sigmoid rounds the large ones together.
  std::ranges::sort(ranking.order, {}, [&](size_t index) { return std::pair(-rows[index][0], index); });
  return ranking;
}

}  // namespace treadle
