// Each function reads one route's request, and gives the writer of its answer.
#pragma once

#include <memory>

#include "treadle/chat/fields.h"
#include "treadle/chat/task.h"
#include "treadle/server/answer.h"

namespace treadle::server {

using chat::Conversation;
using chat::Fields;
using chat::Function;
using chat::Input;
using chat::PastCall;
using chat::Task;
using chat::Turn;

enum class Dialect { openai, anthropic, ollama };

Json error_json(Dialect dialect, const HttpError& error);

struct Translation {
  Task task;
  std::unique_ptr<Writer> writer;
};

Translation read_openai_chat(Fields& request);
Translation read_openai_completion(Fields& request);
Translation read_openai_response(Fields& request);
Translation read_anthropic_message(Fields& request);
/// A task with nothing to answer is how an Ollama client asks for a model to be loaded.
Translation read_ollama_chat(Fields& request);
Translation read_ollama_generate(Fields& request);

}  // namespace treadle::server
