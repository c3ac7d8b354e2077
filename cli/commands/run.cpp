#include "answer.h"
#include "command.h"
#include "console.h"
#include "draft_flags.h"
#include "generation.h"
#include "model_flags.h"
#include "treadle/base/format.h"
#include "treadle/engine/engine.h"

namespace treadle::cli {
namespace {

class Run : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("--prompt", prompt_, "The prompt (default: standard input)");
    flags.text("--system", system_, "A system message");
    flags.toggle("--raw", raw_, "Continue the prompt as it is, with no chat template");
    flags.json(json_);
    schema_.declare(flags);
    declare_generation_flags(flags, options_);
    draft_.declare(flags);
    model_.declare(flags);
  }

  void run() override {
    if (raw_ && system_) throw UsageError("--system needs the chat template, which --raw turns off.");
    const std::string prompt = prompt_ ? *prompt_ : read_input_text("the prompt");
    if (prompt.empty() && !raw_) {
      fail(ErrorKind::invalid_argument, "The prompt is empty. Give it with --prompt or on standard input.");
    }
    schema_.read();
    const LoadedModel model = model_.load();
    Engine engine(model, {.max_sequences = 1, .draft = draft_.options(model_, model), .trace = model_.tracing.trace()});
    Answer answer = start(engine, prompt);
    for (const Piece& piece : answer.stream) answer.take(piece, !json_);
    const Result result = answer.finish(!json_);
    if (json_) {
      print_json(result_json(result, engine.model()));
    } else {
      end_line();
      note(result_summary(result, engine.model()));
    }
    model_.tracing.report();
  }

 private:
  Answer start(Engine& engine, const std::string& prompt) {
    if (raw_) return schema_.generate(engine, prompt, options_);
    std::vector<Message> messages;
    if (system_) messages.push_back({"system", *system_});
    messages.push_back({"user", prompt});
    return schema_.chat(engine, messages, options_);
  }

  ModelFlags model_;
  DraftFlags draft_;
  SchemaFlag schema_;
  GenerateOptions options_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  bool raw_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace treadle::cli
