#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "treadle/text/reply_format.h"

namespace treadle::testing {

/// Bytes, some merges, and the markers of every format.
const Tokenizer& marker_tokenizer();
/// That tokenizer with tests/fixtures/replies/FORMAT.jinja.
TextConfig reply_config(std::string_view format);

Json json(std::string_view text);
std::vector<TokenId> ids_of(std::string_view text);
/// Each byte as a token of its own, so that no marker is a control token.
std::vector<TokenId> byte_ids_of(std::string_view text);

/// Also checks that the deltas are whole UTF-8 and join to the reply.
Reply parse_reply(ReplyParser parser, const std::vector<TokenId>& ids);

std::vector<TokenId> allowed_tokens(ConstraintState& state);
/// Whether the masks allow the tokens and then the end.
bool allows(const Constraint& constraint, const std::vector<TokenId>& ids);
/// Draws from the masks, with a liking for tokens that close things. Nothing where it has not ended within `most`.
std::optional<std::vector<TokenId>> random_output(const Constraint& constraint, std::mt19937& random, size_t most);

}  // namespace treadle::testing
