// What several dialects spell alike.
#pragma once

#include <span>

#include "treadle/server/dialects/dialects.h"

namespace treadle::server {

/// Temperature, penalties, seed and the like, and the refusal of other servers' samplers.
GenerateOptions read_sampling(Fields& options);
/// A string or a list of them.
std::vector<std::string> read_stop(Fields& options, std::string_view key);
/// The switch `logprobs` and the count `top_logprobs`.
std::optional<int32_t> read_logprobs(Fields& request);
/// A text, a list of ids, or a list of either.
std::vector<Input> read_inputs(Fields& request, std::string_view key);

/// A string, or parts that hold text, joined by newlines. An image or a file is an error, and is never fetched.
std::string read_content(Fields& message, std::string_view key);
Turn::Role read_role(Fields& message);
/// An object, or a string that holds one.
Json read_arguments(Fields& call, std::string_view key);
Function read_function(Fields& function, std::string_view schema_key);
/// `messages` and `tools`, as OpenAI's chat and Ollama have them.
Conversation read_chat(Fields& request);
/// `tool_choice` and `parallel_tool_calls`.
void read_tool_choice(Fields& request, Conversation& conversation);
/// The schema that a `response_format` stands for, with the schema's own members beside `type` or nested.
std::optional<Json> read_format(Fields& format);
void read_effort(Fields& holder, std::string_view key, Conversation& conversation);
/// `chat_template_kwargs` and `thinking_token_budget`.
void read_template_options(Fields& request, Conversation& conversation);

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
