// What several dialects spell alike.
#pragma once

#include <span>

#include "treadle/chat/reading.h"
#include "treadle/server/dialects/dialects.h"

namespace treadle::server {

/// The switch `logprobs` and the count `top_logprobs`.
std::optional<int32_t> read_logprobs(Fields& request);
/// The schema that a `response_format` stands for, with the schema's own members beside `type` or nested.
std::optional<Json> read_format(Fields& format);

/// The schema of JSON mode.
Json any_object();
/// A call's arguments, or nothing where they were cut short.
std::optional<Json> whole_arguments(const Block& call);

/// A token's text, or "bytes:\xe2\x80" for part of a character.
std::string token_text(const Tokenizer& tokenizer, TokenId token);
/// A list of {token, logprob, bytes, top_logprobs}.
Json logprobs_json(const Tokenizer& tokenizer, std::span<const Logprobs> positions);
/// As in "2025-01-31T12:00:00Z".
std::string timestamp(int64_t seconds);

}  // namespace treadle::server
