// The merge lists of BPE, from either kind of file.
#include <algorithm>
#include <tuple>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/tokenizer/bpe.h"

namespace treadle::tokenization {
namespace {

std::pair<std::string_view, std::string_view> halves_of(const Json& merge, size_t rank) {
  if (merge.is_array() && merge.array().size() == 2) {
    return {merge.array()[0].string("A merged token"), merge.array()[1].string("A merged token")};
  }
  const std::string_view text = merge.is_string() ? std::string_view(merge.string()) : "";
  const size_t space = text.find(' ');
  if (space == std::string_view::npos) {
    fail(ErrorKind::invalid_data, "Merge {} must be two tokens, in a list or with a space between them.", rank);
  }
  return {text.substr(0, space), text.substr(space + 1)};
}

}  // namespace

std::vector<Merge> read_merges(const Json::Array& list, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  merges.reserve(list.size());
  const auto id_of = [&](std::string_view spelling) {
    const std::optional<TokenId> id = vocabulary.find(spelling);
    if (!id) {
      fail(ErrorKind::invalid_data, "Merge {} needs the token \"{}\", which is not in the vocabulary.", merges.size(),
           spelling.substr(0, 100));
    }
    return *id;
  };
  std::string joined;
  for (const Json& merge : list) {
    if (merge.is_string() && merge.string().starts_with("#version")) continue;  // the heading of merges.txt
    const auto [left, right] = halves_of(merge, merges.size());
    joined.assign(left).append(right);
    // Training numbers tokens in the order of their merges, so this guess usually saves a look-up.
    const TokenId next = merges.empty() ? 0 : merges.back().result + 1;
    const bool is_next = next < vocabulary.size() && vocabulary[next] == joined;
    merges.push_back({id_of(left), id_of(right), is_next ? next : id_of(joined)});
  }
  return merges;
}

std::vector<Merge> merges_from_scores(std::span<const double> scores, const Vocabulary& vocabulary) {
  // Among equal scores, transformers' conversion puts the longer halves first.
  struct Candidate {
    Merge merge;
    double score;
    int left_characters;
    int characters = 0;
  };
  std::vector<Candidate> candidates;
  for (TokenId id = 0; id < vocabulary.size(); ++id) {
    const std::string_view spelling = vocabulary[id];
    if (vocabulary.find(spelling) != id) continue;
    const size_t first = candidates.size();
    int characters = 1;
    for (size_t cut = first_utf8(spelling).size; cut < spelling.size(); cut += first_utf8(spelling.substr(cut)).size) {
      const std::optional<TokenId> left = vocabulary.find(spelling.substr(0, cut));
      const std::optional<TokenId> right = left ? vocabulary.find(spelling.substr(cut)) : std::nullopt;
      if (right) candidates.push_back({{*left, *right, id}, scores[id], characters});
      ++characters;
    }
    for (Candidate& candidate : std::span(candidates).subspan(first)) candidate.characters = characters;
  }
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::tuple(-candidate.score, -candidate.left_characters, -candidate.characters, candidate.merge.result);
  });
  std::vector<Merge> merges(candidates.size());
  std::ranges::transform(candidates, merges.begin(), &Candidate::merge);
  return merges;
}

}  // namespace treadle::tokenization
