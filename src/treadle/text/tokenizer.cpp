#include "treadle/text/tokenizer.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/text_stream.h"
#include "treadle/text/tokenizer/pipeline.h"

namespace treadle {
namespace {

using tokenization::MarkedText;

MarkedText mark_literal_spans(const Prompt& prompt) {
  MarkedText marked;
  const std::string_view text = prompt.text;
  size_t done = 0;
  for (const auto [begin, end] : prompt.literal) {
    if (begin < done || end < begin || end > text.size()) {
      fail(ErrorKind::invalid_argument,
           "A prompt's literal spans must ascend, not overlap, and lie within its {} bytes, but one is {} to {}.",
           text.size(), begin, end);
    }
    marked.append(text.substr(done, begin - done), false);
    marked.append(text.substr(begin, end - begin), true);
    done = end;
  }
  marked.append(text.substr(done), false);
  return marked;
}

void add_missing_ends(std::vector<TokenId>& ids, std::span<const TokenId> prefix, std::span<const TokenId> suffix) {
  if (ids.size() < prefix.size() || !std::ranges::equal(std::span(ids).first(prefix.size()), prefix)) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
  const auto rest = std::span(ids).subspan(prefix.size());
  if (rest.size() < suffix.size() || !std::ranges::equal(rest.last(suffix.size()), suffix)) {
    ids.insert(ids.end(), suffix.begin(), suffix.end());
  }
}

void require_id(TokenId id, int32_t size) {
  if (id < 0 || id >= size) {
    fail(ErrorKind::invalid_argument, "The token id {} is outside the vocabulary, whose ids run from 0 to {}.", id,
         size - 1);
  }
}

/// Shortens the longer text until they fit, and both once they are equally long.
void cut_to_fit(std::vector<TokenId>& first, std::vector<TokenId>& second, size_t most) {
  if (first.size() + second.size() <= most) return;
  std::vector<TokenId>& shorter = first.size() <= second.size() ? first : second;
  std::vector<TokenId>& longer = &shorter == &first ? second : first;
  shorter.resize(std::min(shorter.size(), most / 2));
  longer.resize(most - shorter.size());
}

}  // namespace

Tokenizer::Tokenizer(std::shared_ptr<const tokenization::Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

Tokenizer Tokenizer::from_json(const Json& tokenizer, const Json& config) {
  return Tokenizer(std::make_shared<const tokenization::Pipeline>(tokenization::read_json(tokenizer, config)));
}

Tokenizer Tokenizer::from_gguf(const Json& metadata) {
  try {
    return Tokenizer(std::make_shared<const tokenization::Pipeline>(tokenization::read_gguf(metadata)));
  } catch (const Error& error) {
    fail(error.kind(), "GGUF tokenizer: {}", error.what());
  }
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return encode(Prompt{.text = std::string(text)}, options);
}

std::vector<TokenId> Tokenizer::encode(const Prompt& prompt, const EncodeOptions& options) const {
  require_utf8(prompt.text, "The text to tokenize");
  std::vector<TokenId> ids = pipeline_->encode(mark_literal_spans(prompt));
  if (options.add_special) add_missing_ends(ids, pipeline_->prefix, pipeline_->suffix);
  return ids;
}

Segments Tokenizer::encode_segments(std::string_view first, std::optional<std::string_view> second,
                                    std::optional<size_t> most) const {
  using Part = tokenization::PairPart;
  std::vector<Part> parts = second ? pipeline_->pair : std::vector<Part>{{Part::Kind::first}};
  if (parts.empty()) fail(ErrorKind::unsupported, "The tokenizer does not say how to join a pair of texts.");
  if (!second) {
    for (const TokenId id : pipeline_->prefix) parts.insert(parts.end() - 1, {.id = id});
    for (const TokenId id : pipeline_->suffix) parts.push_back({.id = id});
  }
  std::vector<TokenId> first_ids = encode(first, {.add_special = false});
  std::vector<TokenId> second_ids = encode(second.value_or(""), {.add_special = false});
  const size_t added = std::ranges::count(parts, Part::Kind::token, &Part::kind);
  if (most) cut_to_fit(first_ids, second_ids, *most - std::min(*most, added));

  Segments segments;
  for (const Part& part : parts) {
    if (part.kind == Part::Kind::token) {
      segments.ids.push_back(part.id);
    } else {
      const std::vector<TokenId>& text = part.kind == Part::Kind::first ? first_ids : second_ids;
      segments.ids.insert(segments.ids.end(), text.begin(), text.end());
    }
    segments.types.resize(segments.ids.size(), part.type);
  }
  return segments;
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  TextStream stream(*this, {}, true);
  std::string text;
  for (const TokenId id : ids) text += stream.push(id);
  return text + stream.finish();
}

int32_t Tokenizer::size() const { return pipeline_->pieces.size(); }

std::string_view Tokenizer::piece(TokenId id) const {
  require_id(id, size());
  return pipeline_->pieces[id];
}

bool Tokenizer::is_control(TokenId id) const {
  require_id(id, size());
  return pipeline_->control[id];
}

std::optional<TokenId> Tokenizer::find_added(std::string_view text) const {
  const auto found = std::ranges::find(pipeline_->added, text, &tokenization::AddedToken::text);
  return found == pipeline_->added.end() ? std::nullopt : std::optional(found->id);
}

std::optional<TokenId> Tokenizer::bos() const { return pipeline_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return pipeline_->eos; }
bool Tokenizer::drops_first_space() const { return pipeline_->drops_first_space; }

}  // namespace treadle
