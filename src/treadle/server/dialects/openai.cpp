// /v1/chat/completions and /v1/completions.
#include <algorithm>

#include "treadle/server/dialects/shared.h"

namespace treadle::server {
namespace {

using Object = Json::Object;

/// What the two routes share: an envelope around a list of choices.
class ChoicesWriter : public Writer {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  ChoicesWriter(Names names, Fields& request, const Task& task)
      : names_(names), wants_logprobs_(task.options.logprobs.has_value()) {
    if (auto options = request.object("stream_options")) wants_usage_ = options->flag("include_usage").value_or(false);
  }

  Json whole(const Answer& answer) override {
    Json::Array choices;
    for (const Choice& choice : answer.choices) choices.push_back(entry(answer, choice, content(answer, choice), true));
    return with_usage(envelope(answer, names_.whole, std::move(choices)), answer);
  }

  void finish(const Answer& answer) override {
    if (wants_usage_) write_data(with_usage(envelope(answer, names_.chunk, {}), answer));
    write("data: [DONE]\n\n");
  }

  void fail(const Answer& /*answer*/, const HttpError& error) override {
    write_data(error_json(Dialect::openai, error));
  }

 protected:
  using Member = Object::value_type;

  /// A choice's whole message or text.
  virtual Member content(const Answer& answer, const Choice& choice) = 0;
  /// From the generated token `first` on.
  virtual Json logprobs(const Answer& answer, const Choice& choice, size_t first) = 0;

  void write_chunk(const Answer& answer, const Choice& choice, Member member, bool ends = false) {
    Json chunk = envelope(answer, names_.chunk, {entry(answer, choice, std::move(member), ends)});
    if (wants_usage_) chunk.set("usage", nullptr);
    write_data(chunk);
  }

 private:
  Json entry(const Answer& answer, const Choice& choice, Member member, bool ends) {
    Json result = Object{{"index", choice.index}, std::move(member), {"logprobs", nullptr}, {"finish_reason", nullptr}};
    if (wants_logprobs_) {
      written_logprobs_.resize(answer.choices.size());
      const size_t first = std::exchange(written_logprobs_[choice.index], choice.logprobs.size());
      result.set("logprobs", logprobs(answer, choice, first));
    }
    if (ends) {
      const char* other = choice.ending == Ending::length ? "length" : "tool_calls";
      result.set("finish_reason", choice.ending == Ending::stop ? "stop" : other);
    }
    return result;
  }

  Json envelope(const Answer& answer, const char* object, Json::Array choices) const {
    return Object{{"id", names_.id_prefix + answer.id},
                  {"object", object},
                  {"created", answer.created},
                  {"model", answer.model},
                  {"choices", std::move(choices)}};
  }

  static Json with_usage(Json body, const Answer& answer) {
    body.set("usage", Object{{"prompt_tokens", answer.prompt_tokens},
                             {"completion_tokens", answer.output_tokens},
                             {"total_tokens", answer.prompt_tokens + answer.output_tokens},
                             {"prompt_tokens_details", Object{{"cached_tokens", answer.cached_tokens}}},
                             {"completion_tokens_details", Object{{"reasoning_tokens", answer.reasoning_tokens}}}});
    body.set("timings", Object{{"prompt_ms", answer.prompt_ms}, {"decode_ms", answer.decode_ms}});
    return body;
  }

  Names names_;
  bool wants_logprobs_;
  bool wants_usage_ = false;
  std::vector<size_t> written_logprobs_;  // for each choice
};

class ChatWriter : public ChoicesWriter {
 public:
  ChatWriter(Fields& request, const Task& task)
      : ChoicesWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, request, task) {}

  void start_choice(const Answer& answer, const Choice& choice) override {
    write_chunk(answer, choice, {"delta", Object{{"role", "assistant"}, {"content", ""}}});
  }

  void open_block(const Answer& answer, const Choice& choice) override {
    if (choice.blocks.back().kind == Block::Kind::call) write_call(answer, choice, call_json(choice.blocks.back()));
  }

  void extend_block(const Answer& answer, const Choice& choice, std::string_view added) override {
    const Block::Kind kind = choice.blocks.back().kind;
    if (kind == Block::Kind::call)
      return write_call(answer, choice, Object{{"function", Object{{"arguments", added}}}});
    write_chunk(answer, choice,
                {"delta", Object{{kind == Block::Kind::text ? "content" : "reasoning_content", added}}});
  }

  void finish_choice(const Answer& answer, const Choice& choice) override {
    write_chunk(answer, choice, {"delta", Object{}}, true);
  }

 private:
  static Json call_json(const Block& call) {
    return Object{{"id", "call_" + call.id},
                  {"type", "function"},
                  {"function", Object{{"name", call.name}, {"arguments", call.text}}}};
  }

  void write_call(const Answer& answer, const Choice& choice, Json call) {
    call.set("index", choice.calls() - 1);
    write_chunk(answer, choice, {"delta", Object{{"tool_calls", Json::Array{std::move(call)}}}});
  }

  Member content(const Answer& /*answer*/, const Choice& choice) override {
    Json::Array calls;
    for (const Block& block : choice.blocks) {
      if (block.kind == Block::Kind::call) calls.push_back(call_json(block));
    }
    const std::string text = choice.joined(Block::Kind::text);
    const std::string reasoning = choice.joined(Block::Kind::reasoning);
    Json message = Object{{"role", "assistant"}, {"content", text.empty() && !calls.empty() ? Json() : text}};
    if (!reasoning.empty()) message.set("reasoning_content", reasoning);
    if (!calls.empty()) message.set("tool_calls", std::move(calls));
    return {"message", std::move(message)};
  }

  Json logprobs(const Answer& answer, const Choice& choice, size_t first) override {
    return Object{{"content", logprobs_json(*answer.tokenizer, std::span(choice.logprobs).subspan(first))}};
  }
};

/// The four parallel lists in which a completion gives its log probabilities.
struct LogprobColumns {
  /// A prompt's first token has no `position`.
  void add(TokenId token, const Logprobs* position) {
    tokens.emplace_back(token_text(tokenizer, token));
    offsets.emplace_back(characters);
    if (token < tokenizer.size() && !tokenizer.is_control(token)) {
      characters += std::ranges::count_if(tokenizer.piece(token), [](char byte) { return (byte & 0xC0) != 0x80; });
    }
    chosen.push_back(position != nullptr ? Json(position->chosen.logprob) : Json());
    top.emplace_back();
    if (position == nullptr) return;
    top.back() = Object{};
    for (const TokenLogprob& entry : position->top) {
      const std::string text = token_text(tokenizer, entry.token);
      if (top.back().find(text) == nullptr) top.back().set(text, entry.logprob);
    }
  }

  const Tokenizer& tokenizer;
  int64_t& characters;
  Json::Array tokens, chosen, top, offsets;
};

class CompletionWriter : public ChoicesWriter {
 public:
  CompletionWriter(Fields& request, const Task& task, bool echoes)
      : ChoicesWriter({"cmpl-", "text_completion", "text_completion"}, request, task), echoes_(echoes) {}

  void start_choice(const Answer& answer, const Choice& choice) override {
    if (echoes_) write_chunk(answer, choice, {"text", echo(answer, choice)});
  }

  void extend_block(const Answer& answer, const Choice& choice, std::string_view added) override {
    write_chunk(answer, choice, {"text", added});
  }

  void finish_choice(const Answer& answer, const Choice& choice) override {
    write_chunk(answer, choice, {"text", ""}, true);
  }

 private:
  std::string echo(const Answer& answer, const Choice& choice) const {
    if (!echoes_) return "";
    return choice.prompt_text.empty() ? answer.tokenizer->decode(choice.prompt_tokens) : choice.prompt_text;
  }

  Member content(const Answer& answer, const Choice& choice) override {
    return {"text", echo(answer, choice) + choice.joined(Block::Kind::text)};
  }

  Json logprobs(const Answer& answer, const Choice& choice, size_t first) override {
    const auto [characters, is_first] = characters_.try_emplace(choice.index);
    LogprobColumns columns = {.tokenizer = *answer.tokenizer, .characters = characters->second};
    if (is_first && echoes_) {
      columns.add(choice.prompt_tokens[0], nullptr);
      for (const Logprobs& position : choice.prompt_logprobs) columns.add(position.chosen.token, &position);
    }
    for (const Logprobs& position : std::span(choice.logprobs).subspan(first)) {
      columns.add(position.chosen.token, &position);
    }
    return Object{{"tokens", std::move(columns.tokens)},
                  {"token_logprobs", std::move(columns.chosen)},
                  {"top_logprobs", std::move(columns.top)},
                  {"text_offset", std::move(columns.offsets)}};
  }

  bool echoes_;
  std::map<size_t, int64_t> characters_;  // that each choice's tokens have covered
};

Task read_common(Fields& request) {
  Task task = {.choices = request.integer("n", 1, Task::most_choices).value_or(1),
               .options = read_sampling(request),
               .streams = request.flag("stream").value_or(false)};
  request.refuse_unless("best_of", task.choices);
  if (request.find("prompt_logprobs") != nullptr) {
    request.reject("prompt_logprobs", "is not implemented. Send echo and logprobs to /v1/completions.");
  }
  task.options.stop = read_stop(request, "stop");
  task.options.max_tokens = request.integer("max_tokens", 0);
  if (const auto most = request.integer("max_completion_tokens", 0)) task.options.max_tokens = most;
  if (auto format = request.object("response_format")) task.schema = read_format(*format);
  return task;
}

}  // namespace

Translation read_openai_chat(Fields& request) {
  request.refuse({"functions", "function_call", "audio", "echo", "documents"});
  request.refuse_unless("modalities", Json::Array{"text"});
  request.refuse_unless("web_search_options", nullptr);
  request.refuse_unless("verbosity", "medium");
  Task task = read_common(request);
  task.options.logprobs = read_logprobs(request);

  Conversation& conversation = task.conversation.emplace(read_chat(request));
  if (conversation.turns.empty()) request.reject("messages", "must hold at least one message.");
  conversation.continues = request.flag("continue_final_message").value_or(false);
  request.refuse_unless("add_generation_prompt", !conversation.continues);
  read_tool_choice(request, conversation);
  read_effort(request, "reasoning_effort", conversation);
  read_template_options(request, conversation);
  auto writer = std::make_unique<ChatWriter>(request, task);
  return {std::move(task), std::move(writer)};
}

Translation read_openai_completion(Fields& request) {
  request.refuse({"suffix", "tools"});
  Task task = read_common(request);
  task.prompts = read_inputs(request, "prompt");
  if (!task.options.max_tokens) task.options.max_tokens = 16;  // OpenAI's default for this route
  const bool echoes = request.flag("echo").value_or(false);
  if (const auto top = request.integer("logprobs", 0, 20)) task.options.logprobs = static_cast<int32_t>(*top);
  if (echoes) task.options.prompt_logprobs = task.options.logprobs;
  auto writer = std::make_unique<CompletionWriter>(request, task, echoes);
  return {std::move(task), std::move(writer)};
}

}  // namespace treadle::server
