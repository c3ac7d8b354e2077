#include "treadle/text/tokenizer/pipeline.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/decoder.h"

namespace treadle::tokenization {
namespace {

/// The spelling that is looked for in a text.
std::string sought_text(const AddedToken& token, const Normalizer& normalizer) {
  if (!token.normalized) return token.text;
  MarkedText text;
  text.append(token.text, false);
  return std::string(normalizer.apply(std::move(text)).text());
}

TokenStrings decode_pieces(const Pipeline& pipeline, const Decoder& decoder) {
  std::vector<const AddedToken*> added(pipeline.control.size());
  for (const AddedToken& token : pipeline.added) added[token.id] = &token;
  const Vocabulary& vocabulary = pipeline.model->vocabulary();
  TokenStrings pieces;
  for (TokenId id = 0; id < std::ssize(added); ++id) {
    if (pipeline.control[id]) {
      pieces.push_back(added[id]->text);
    } else if (added[id] == nullptr || added[id]->from_model) {
      pieces.push_back(decoder.piece(vocabulary[id]));
    } else {
      pieces.push_back(decoder.added_piece(sought_text(*added[id], pipeline.normalizer)));
    }
  }
  pieces.shrink_to_fit();
  return pieces;
}

}  // namespace

std::vector<bool> control_flags(const Vocabulary& vocabulary, std::span<const AddedToken> added) {
  std::vector<bool> control(vocabulary.size());
  for (const AddedToken& token : added) {
    if (token.id >= std::ssize(control)) control.resize(token.id + 1);
    control[token.id] = token.control;
  }
  return control;
}

std::vector<PairPart> usual_pair(TokenId open, TokenId close, bool doubled) {
  using enum PairPart::Kind;
  if (doubled) return {{token, open}, {first}, {token, close}, {token, close}, {second}, {token, close}};
  return {{token, open}, {first}, {token, close}, {second, 0, 1}, {token, close, 1}};
}

Pipeline::Pipeline(const Json& stages, std::unique_ptr<const WordModel> word_model,
                   std::vector<AddedToken> added_tokens)
    : added(std::move(added_tokens)),
      normalizer(stages.find("normalizer")),
      pre_tokenizer(stages.find("pre_tokenizer")),
      model(std::move(word_model)),
      control(control_flags(model->vocabulary(), added)) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken token : added) {
    require_utf8(token.text, formatted("The added token {}", token.id));
    token.text = sought_text(token, normalizer);
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  raw_matcher = AddedTokenMatcher(std::move(raw));
  normalized_matcher = AddedTokenMatcher(std::move(normalized));

  const Decoder decoder(stages.find("decoder"));
  pieces = decode_pieces(*this, decoder);
  drops_first_space = decoder.drops_first_space();
}

std::vector<TokenId> Pipeline::encode(const MarkedText& text) const {
  std::vector<TokenId> ids;
  const WordSink encode_word = [&](const Word& word) { model->encode(word.text, ids); };
  for (const Segment& raw : raw_matcher.split(text)) {
    if (raw.token) {
      ids.push_back(*raw.token);
      continue;
    }
    MarkedText part;
    part.append(text, raw.begin, raw.end);
    part = normalizer.apply(std::move(part));
    for (const auto& [token, begin, end] : normalized_matcher.split(part)) {
      if (token) {
        ids.push_back(*token);
      } else {
        pre_tokenizer.split({part.text().substr(begin, end - begin), raw.begin == 0 && begin == 0}, encode_word);
      }
    }
  }
  return ids;
}

}  // namespace treadle::tokenization
