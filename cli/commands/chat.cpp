#include "answer.h"
#include "command.h"
#include "console.h"
#include "draft_flags.h"
#include "generation.h"
#include "line_reader.h"
#include "model_flags.h"
#include "signals.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/engine/engine.h"
#include "treadle/engine/model_text.h"

namespace treadle::cli {
namespace {

/// Ctrl-C is seen between steps, so a long prompt goes in short ones, except where all are quick.
std::optional<int64_t> step_tokens(const Backend& backend) {
  return backend.name() == "cuda" ? std::nullopt : std::optional<int64_t>(128);
}

constexpr std::string_view help = R"(/clear  forget the conversation
/exit   leave, as Ctrl-D does
Ctrl-C stops an answer, or drops what you have typed.
For several lines, end each but the last with \ or put them between """ and """.)";

class Chat : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("--prompt", first_message_, "The first message");
    flags.text("--system", system_, "A system message");
    flags.toggle("--json", json_, "Print nothing until the chat ends, then every turn as one JSON value");
    schema_.declare(flags);
    declare_generation_flags(flags, options_);
    draft_.declare(flags);
    model_.declare(flags);
  }

  void run() override {
    schema_.read();
    const LoadedModel model = model_.load();
    require_generator(model);
    Engine engine(model, {.step_tokens = step_tokens(*model.backend),
                          .max_sequences = 1,
                          .draft = draft_.options(model_, model),
                          .trace = model_.tracing.trace()});
    require_chat_template(*engine.model().text, model_.name, "Use `treadle run --raw` to continue a text.");
    converse(engine);
    if (json_) print_json(Json::Object{{"turns", turns_}});
    model_.tracing.report();
    if (refused_ > 0 && !input_is_terminal()) fail(ErrorKind::invalid_data, "Messages not answered: {}.", refused_);
  }

 private:
  void converse(Engine& engine) {
    const std::unique_ptr<LineReader> reader = make_line_reader();
    std::optional<InterruptScope> between_turns;
    if (input_is_terminal()) {
      between_turns.emplace(InterruptScope::Repeat::is_recorded);
      note("Type a message, or /help. Ctrl-D leaves.");
    }
    clear();
    if (first_message_) answer(engine, *first_message_);
    while (const std::optional<std::string> message = read_message(*reader)) {
      if (*message == "/exit") break;
      if (*message == "/clear") {
        clear();
        note("The conversation is cleared.");
      } else if (is_command(*message)) {
        note(*message == "/help" ? std::string(help) : formatted("{} is not a command. Try /help.", *message));
      } else if (message->find_first_not_of(" \t\n") != std::string::npos) {
        answer(engine, *message);
      }
    }
  }

  static bool is_command(std::string_view message) {
    return message.starts_with('/') && message.find_first_not_of("abcdefghijklmnopqrstuvwxyz", 1) == std::string::npos;
  }

  void clear() {
    messages_.clear();
    if (system_) messages_.push_back({"system", *system_});
  }

  /// The conversation gains the message only if some answer to it was shown.
  void answer(Engine& engine, const std::string& message) {
    const InterruptScope interrupt(InterruptScope::Repeat::is_recorded);
    std::vector<Message> messages = messages_;
    messages.push_back({"user", message});
    std::optional<Answer> reply = try_to_start(engine, messages);
    if (!reply) return;
    while (!reply->stream.finished()) {
      engine.step();
      if (interrupt.interrupted()) reply->stream.cancel();
      while (const std::optional<Piece> piece = reply->stream.poll()) reply->take(*piece, !json_);
    }
    const Result result = reply->finish(!json_);
    end_line();
    note(result_summary(result, engine.model()));
    if (result.finish_reason == FinishReason::cancelled && result.text.empty()) return;
    if (json_) turns_.push_back(result_json(result, engine.model()));
    messages.push_back({"assistant", result.text});
    messages_ = std::move(messages);
  }

  std::optional<Answer> try_to_start(Engine& engine, const std::vector<Message>& messages) {
    try {
      require_utf8(messages.back().content, "The message");
      return schema_.chat(engine, messages, options_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::limit && error.kind() != ErrorKind::invalid_data) throw;
      ++refused_;
      note(formatted("{}\nThat message was left out. The conversation is as it was; /clear empties it.", error.what()));
      return std::nullopt;
    }
  }

  ModelFlags model_;
  DraftFlags draft_;
  SchemaFlag schema_;
  GenerateOptions options_;
  std::optional<std::string> first_message_;
  std::optional<std::string> system_;
  bool json_ = false;

  std::vector<Message> messages_;
  Json::Array turns_;
  int refused_ = 0;
};

}  // namespace

std::unique_ptr<Command> make_chat() { return std::make_unique<Chat>(); }

}  // namespace treadle::cli
