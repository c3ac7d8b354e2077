// The parts of a task, read from JSON as OpenAI's API and its relatives spell them.
#pragma once

#include "treadle/chat/fields.h"
#include "treadle/chat/task.h"

namespace treadle::chat {

/// Temperature, penalties, seed and the like, and the refusal of other servers' samplers.
GenerateOptions read_sampling(Fields& options);
/// A string or a list of them.
std::vector<std::string> read_stop(Fields& options, std::string_view key);
/// A text or a list of ids.
Input read_input(const Json& value, const std::string& path);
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
void read_effort(Fields& holder, std::string_view key, Conversation& conversation);
/// `chat_template_kwargs` and `thinking_token_budget`.
void read_template_options(Fields& request, Conversation& conversation);

}  // namespace treadle::chat
