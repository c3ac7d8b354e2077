#include <stdexcept>

#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "signals.h"
#include "training_display.h"
#include "treadle/base/format.h"
#include "treadle/train/result_json.h"
#include "treadle/train/trainer.h"

namespace treadle::cli {
namespace {

constexpr double largest_real = 1e30;

class Train : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("MODEL_OR_CONFIG", options_.model,
                     "A model to fine-tune, or a config.json to train from random weights");
    flags.add({.name = "--data",
               .value_name = "FILE",
               .help = "Plain text, or JSON Lines of texts, chats or instructions (required)",
               .set = [this](const std::string& path) {
                 if (path.empty() || !data_.empty())
                   throw UsageError("--data must name one file. Join several into one.");
                 data_ = path;
               }});
    declare_text(flags, "--output", "DIR", output_, "Where the adapter or the model goes (required)");
    flags.integer("--lora", options_.trainable.lora_rank, {1, 4096}, "Train a LoRA of this rank, and not every weight");
    flags.integer("--steps", options_.steps, {1}, "How many updates to make");
    flags.integer("--epochs", options_.epochs, {1, 1'000'000},
                  "Or how often to read the data (default: 3; 1 from a config)");
    flags.integer("--seed", options_.trainable.seed, {0, INT64_MAX},
                  "Of the first weights and the data's order (default: 0)");
    flags.integer("--save-every", options_.save_every, {1}, "Steps between checkpoints (default: five minutes)");
    flags.toggle("--resume", options_.resume, "Go on from the checkpoint in --output");
    flags.json(json_);
    declare_data(flags);
    declare_step(flags);
    model_.declare_loading(flags);
  }

  void run() override {
    complete_options();
    const std::shared_ptr<train::Group> group = train::join_group();
    train::Trainer trainer(options_, group);
    TrainingDisplay display(trainer.steps());
    const InterruptScope interrupt;
    const train::History& history =
        trainer.run({.on_step = [&](const train::History& so_far) { display.show(so_far); },
                     .on_held_out = [](const train::HeldOutLoss& loss) { TrainingDisplay::show(loss); },
                     .should_stop = [&] { return interrupt.interrupted(); }});
    if (std::ssize(history.steps) < trainer.steps()) {
      throw std::runtime_error(
          formatted("Interrupted after step {}, which is saved. Add --resume to go on.", history.steps.size()));
    }
    if (!group->leads()) return;
    if (json_) return print_json(train::result_json(trainer.model(), history, group->size(), output_));
    note("Saved. Try it with: " + command_to_try(trainer.model()));
    print(output_ + "\n");
  }

 private:
  static void declare_text(Flags& flags, const char* name, const char* value_name, std::string& target,
                           const char* help) {
    flags.add({.name = name, .value_name = value_name, .help = help, .set = [&target](const std::string& value) {
                 target = value;
               }});
  }

  void declare_data(Flags& flags) {
    flags.group("Data");
    flags.choice("--overlong", overlong_, {"drop", "truncate"}, "What to do with a chat that is longer than --context");
    flags.real("--held-out", options_.held_out, {0, 1},
               "The fraction of the records to evaluate on (default: up to 0.05)");
    flags.integer("--eval-every", options_.evaluate_every, {1}, "Steps between evaluations");
    flags.toggle("--raw", options_.raw, "Put no chat template around prompts and instructions");
    declare_text(flags, "--tokenizer", "MODEL", options_.trainable.tokenizer,
                 "Whose tokenizer a config gets (default: the one beside it, else bytes)");
    declare_text(flags, "--token-cache", "DIR", token_cache_, "Keep the tokenized data here, for other runs too");
  }

  void declare_step(Flags& flags) {
    flags.group("Steps");
    flags.integer("--batch-tokens", options_.batch_tokens, {1}, "Tokens in a step, for each rank (default: 1024)");
    flags.integer("--pass-tokens", options_.pass_tokens, {1},
                  "Tokens computed at once, which sets the memory (default: 512)");
    flags.choice("--recompute", recompute_, {"auto", "on", "off"},
                 "Compute activations twice, to save memory (default: auto)");
    flags.choice("--precision", precision_, {"bf16", "f32"},
                 "Of the products; weights stay f32 (default: bf16 on CUDA, else f32)");
    flags.choice("--optimizer", options_.optimizer, {"adamw", "sgd", "adagrad", "lamb", "muon"},
                 "The method (default: adamw)");
    flags.real("--learning-rate", options_.learning_rate, {0, largest_real},
               "At its peak (default: 3e-4 for a LoRA, 2e-5 for all weights, 6e-4 from a config)");
    flags.choice("--schedule", options_.schedule, {"cosine", "linear", "stable-decay", "constant"},
                 "How the rate falls to a tenth (default: cosine)");
    flags.integer("--warmup", options_.warmup_steps, {}, "Steps in which the rate rises (default: a twentieth)");
    flags.real("--weight-decay", options_.weight_decay, {0, largest_real},
               "Of the matrices (default: 0; 0.1 from a config)");
    flags.real("--clip", options_.clip, {0, largest_real}, "The largest norm of a gradient; 0 is any (default: 1)");
    flags.real("--balance-weight", options_.balance_weight, {0, largest_real},
               "Of the experts' balance loss (default: 0.001; 0.01 from a config)");
  }

  void complete_options() {
    if (data_.empty() || output_.empty()) throw UsageError("Give both --data and --output.");
    if (options_.steps && options_.epochs) throw UsageError("Give either --steps or --epochs.");
    options_.data = data_;
    options_.output = output_;
    options_.token_cache = token_cache_;
    options_.trainable.load = model_.options();
    if (!overlong_.empty()) options_.overlong = overlong_ == "drop" ? train::Overlong::drop : train::Overlong::truncate;
    if (!precision_.empty()) options_.precision = precision_ == "bf16" ? DType::bf16 : DType::f32;
    if (recompute_ != "auto")
      options_.recompute = recompute_ == "on" ? train::Recompute::always : train::Recompute::never;
  }

  std::string command_to_try(const TrainableModel& model) const {
    std::string command = "treadle run " + (model.is_adapter() ? options_.model + " --adapter " + output_ : output_);
    if (!model_.quantize.empty()) command += " --quantize " + model_.quantize;
    return options_.raw || !model.loaded().text->chat_template ? command + " --raw" : command;
  }

  train::TrainOptions options_;
  ModelFlags model_;
  std::string data_;
  std::string output_;
  std::string token_cache_;
  std::string overlong_;
  std::string recompute_ = "auto";
  std::string precision_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_train() { return std::make_unique<Train>(); }

}  // namespace treadle::cli
