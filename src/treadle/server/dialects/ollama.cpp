// Ollama's /api/chat and /api/generate.
#include <cmath>

#include "treadle/server/dialects/shared.h"

namespace treadle::server {
namespace {

using Object = Json::Object;

class OllamaWriter : public Writer {
 public:
  explicit OllamaWriter(bool is_chat) : is_chat_(is_chat) {}

  Json whole(const Answer& answer) override {
    if (answer.choices.empty()) return done(line(answer, {}), "load");
    const Choice& choice = answer.choices[0];
    Part all = {.text = choice.joined(Block::Kind::text), .thinking = choice.joined(Block::Kind::reasoning)};
    for (const Block& block : choice.blocks) add_call(block, all);
    return last_line(answer, all);
  }

  std::string content_type() const override { return "application/x-ndjson"; }
  /// Clients parse every line, so this is a part with no text.
  std::string ping(const Answer& answer) const override { return line(answer, {}).dump() + "\n"; }

  void extend_block(const Answer& answer, const Choice& choice, std::string_view added) override {
    const Block::Kind kind = choice.blocks.back().kind;
    if (kind == Block::Kind::call) return;  // a call goes out whole
    Part part;
    (kind == Block::Kind::text ? part.text : part.thinking) = added;
    write_line(with_logprobs(line(answer, part), answer));
  }

  void close_block(const Answer& answer, const Choice& choice) override {
    Part part;
    add_call(choice.blocks.back(), part);
    if (!part.calls.empty()) write_line(with_logprobs(line(answer, part), answer));
  }

  void finish(const Answer& answer) override { write_line(last_line(answer, {})); }

  void fail(const Answer& /*answer*/, const HttpError& error) override {
    write_line(error_json(Dialect::ollama, error));
  }

 private:
  struct Part {
    std::string text;
    std::string thinking;
    Json::Array calls;
  };

  /// Arguments are an object here, so a call that was cut short has no spelling.
  void add_call(const Block& block, Part& part) {
    if (block.kind != Block::Kind::call) return;
    if (auto arguments = whole_arguments(block)) {
      Object function = {{"index", calls_++}, {"name", block.name}, {"arguments", std::move(*arguments)}};
      part.calls.emplace_back(Object{{"id", "call_" + block.id}, {"function", std::move(function)}});
    }
  }

  Json line(const Answer& answer, const Part& part) const {
    Json result = Object{{"model", answer.model}, {"created_at", timestamp(answer.created)}};
    Json message = Object{{"role", "assistant"}};
    Json& holder = is_chat_ ? message : result;
    holder.set(is_chat_ ? "content" : "response", part.text);
    if (!part.thinking.empty()) holder.set("thinking", part.thinking);
    if (!part.calls.empty()) holder.set("tool_calls", part.calls);
    if (is_chat_) result.set("message", std::move(message));
    result.set("done", false);
    return result;
  }

  Json with_logprobs(Json line, const Answer& answer) {
    const std::span<const Logprobs> all = answer.choices[0].logprobs;
    const auto unwritten = all.subspan(std::exchange(written_logprobs_, all.size()));
    if (!unwritten.empty()) line.set("logprobs", logprobs_json(*answer.tokenizer, unwritten));
    return line;
  }

  static Json done(Json line, const char* reason) {
    line.set("done", true);
    line.set("done_reason", reason);
    return line;
  }

  Json last_line(const Answer& answer, const Part& part) {
    const auto nanoseconds = [](double milliseconds) { return std::llround(milliseconds * 1e6); };
    Json result =
        done(with_logprobs(line(answer, part), answer), answer.choices[0].ending == Ending::length ? "length" : "stop");
    result.set("total_duration", nanoseconds(answer.total_ms));
    result.set("load_duration", 0);
    result.set("prompt_eval_count", answer.prompt_tokens);
    result.set("prompt_eval_duration", nanoseconds(answer.prompt_ms));
    result.set("eval_count", answer.output_tokens);
    result.set("eval_duration", nanoseconds(answer.decode_ms));
    return result;
  }

  void write_line(const Json& line) { write(line.dump() + "\n"); }

  bool is_chat_;
  int64_t calls_ = 0;
  size_t written_logprobs_ = 0;
};

Task read_common(Fields& request) {
  Task task = {.streams = request.flag("stream").value_or(true)};
  if (auto options = request.object("options")) {
    task.options = read_sampling(*options);
    task.options.stop = read_stop(*options, "stop");
    // -1 and -2 both run to the end of the context.
    if (const auto most = options->integer("num_predict", -2); most >= 0) task.options.max_tokens = most;
    if (task.options.repetition_penalty != 1.0F) options->refuse_unless("repeat_last_n", -1);
  }
  task.options.logprobs = read_logprobs(request);
  if (const Json* format = request.find("format"); format != nullptr && *format != "") {
    if (format->is_string()) request.required_word("format", {"json"});
    task.schema = format->is_string() ? any_object() : *format;
  }
  return task;
}

void read_thinking(Fields& request, Conversation& conversation) {
  if (const Json* think = request.find("think"); think != nullptr && think->is_string()) {
    read_effort(request, "think", conversation);
  } else {
    conversation.thinks = request.flag("think");
  }
  read_template_options(request, conversation);
}

}  // namespace

Translation read_ollama_chat(Fields& request) {
  Task task = read_common(request);
  Conversation conversation = read_chat(request);
  read_thinking(request, conversation);
  if (!conversation.turns.empty()) {
    conversation.continues = conversation.turns.back().role == Turn::Role::assistant;
    task.conversation = std::move(conversation);
  }
  return {std::move(task), std::make_unique<OllamaWriter>(true)};
}

Translation read_ollama_generate(Fields& request) {
  request.refuse({"suffix", "template", "context", "images"});
  Task task = read_common(request);
  const std::string prompt = request.text("prompt").value_or("");
  const std::string system = request.text("system").value_or("");
  const bool raw = request.flag("raw").value_or(false);
  if (raw && !system.empty()) request.reject("system", "needs the chat template, which raw turns off.");
  if (!prompt.empty() && raw) task.prompts = {prompt};
  if (!prompt.empty() && !raw) {
    Conversation& conversation = task.conversation.emplace();
    if (!system.empty()) conversation.turns.push_back({.role = Turn::Role::system, .text = system});
    conversation.turns.push_back({.text = prompt});
    read_thinking(request, conversation);
  }
  return {std::move(task), std::make_unique<OllamaWriter>(false)};
}

}  // namespace treadle::server
