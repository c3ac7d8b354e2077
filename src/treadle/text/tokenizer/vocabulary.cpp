#include "treadle/text/tokenizer/vocabulary.h"

#include <algorithm>
#include <limits>

#include "treadle/base/format.h"

namespace treadle::tokenization {

void TokenStrings::push_back(std::string_view text) {
  if (text.size() > max_token_bytes) {
    fail(ErrorKind::limit, "Token {} has {} bytes, but the limit is {}.", size(), text.size(), max_token_bytes);
  }
  if (bytes_.size() + text.size() > std::numeric_limits<uint32_t>::max()) {
    fail(ErrorKind::limit, "The vocabulary has more than 4 GiB of text.");
  }
  bytes_ += text;
  offsets_.push_back(static_cast<uint32_t>(bytes_.size()));
}

void TokenStrings::shrink_to_fit() {
  bytes_.shrink_to_fit();
  offsets_.shrink_to_fit();
}

Vocabulary::Vocabulary(std::span<const std::string_view> spellings) : ids_(spellings.size()) {
  if (spellings.empty()) fail(ErrorKind::invalid_data, "The vocabulary is empty.");
  for (const std::string_view spelling : spellings) spellings_.push_back(spelling);
  spellings_.shrink_to_fit();
  for (TokenId id = size() - 1; id >= 0; --id) {
    const std::string_view spelling = spellings_[id];
    if (spelling.empty()) continue;
    ids_.store(
        std::hash<std::string_view>{}(spelling), [&](TokenId other) { return spellings_[other] == spelling; }, id);
  }
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  return ids_.find(std::hash<std::string_view>{}(spelling), [&](TokenId id) { return spellings_[id] == spelling; });
}

size_t Vocabulary::longest() const {
  size_t most = 0;
  for (TokenId id = 0; id < size(); ++id) most = std::max(most, spellings_[id].size());
  return most;
}

}  // namespace treadle::tokenization
