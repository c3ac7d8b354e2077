#include "json.h"
#include "long_call.h"
#include "options.h"
#include "treadle/train/result_json.h"
#include "treadle/train/trainer.h"

namespace treadle::python {
namespace {

/// In double precision, so that a run that the command began has the same settings when Python resumes it.
std::optional<double> read_real(chat::Fields& options, std::string_view key, double most = 1e30) {
  const Json* given = options.find(key);
  if (given == nullptr) return std::nullopt;
  const double value = given->number(key);
  if (!(value >= 0 && value <= most)) options.reject(key, "is out of range.");
  return value;
}

train::TrainOptions read_options(const Json& given, nb::handle report) {
  chat::Fields options(given);
  train::TrainOptions run = {
      .model = required_name(options, "model"),
      .data = required_name(options, "data"),
      .output = required_name(options, "output"),
      .trainable = {.load = read_load_options(options, report),
                    .lora_rank = options.integer("lora", 1, 4096).value_or(0),
                    .seed = static_cast<uint64_t>(options.integer("seed", 0, INT64_MAX).value_or(0)),
                    .tokenizer = read_name(options, "tokenizer").value_or("")},
      .raw = options.flag("raw").value_or(false),
      .held_out = read_real(options, "held_out", 1),
      .token_cache = read_name(options, "token_cache").value_or(""),
      .steps = options.integer("steps", 1),
      .epochs = options.integer("epochs", 1, 1'000'000),
      .learning_rate = read_real(options, "learning_rate"),
      .warmup_steps = options.integer("warmup", 0),
      .weight_decay = read_real(options, "weight_decay"),
      .balance_weight = read_real(options, "balance_weight"),
      .save_every = options.integer("save_every", 1),
      .evaluate_every = options.integer("eval_every", 1),
      .resume = options.flag("resume").value_or(false)};
  run.batch_tokens = options.integer("batch_tokens", 1).value_or(run.batch_tokens);
  run.pass_tokens = options.integer("pass_tokens", 1).value_or(run.pass_tokens);
  run.optimizer = options.text("optimizer").value_or(run.optimizer);
  run.schedule = options.text("schedule").value_or(run.schedule);
  run.clip = read_real(options, "clip").value_or(run.clip);
  if (const auto overlong = options.word("overlong", {"drop", "truncate"})) {
    run.overlong = *overlong == "drop" ? train::Overlong::drop : train::Overlong::truncate;
  }
  if (const auto precision = options.word("precision", {"bf16", "f32"})) {
    run.precision = *precision == "bf16" ? DType::bf16 : DType::f32;
  }
  if (const auto again = options.flag("recompute")) {
    run.recompute = *again ? train::Recompute::always : train::Recompute::never;
  }
  require_all_read(options);
  return run;
}

/// What Python raises during a run stops it as Ctrl-C stops the command, with a checkpoint, and is thrown after that.
class Watcher {
 public:
  Watcher(nb::handle on_step, int64_t steps) : on_step_(on_step), steps_(steps) {}

  train::Observer observer() {
    return {.on_step = [this](const train::History& history) { keep_thrown([&] { tell(history.steps.back()); }); },
            .should_stop =
                [this] {
                  keep_thrown([] { long_call(check_interrupt); });
                  return thrown_ != nullptr;
                }};
  }

  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  void tell(const train::StepMetrics& step) const {
    with_gil([&] { on_step_(step.step, steps_, step.loss, step.learning_rate, step.gradient_norm, step.tokens); });
  }

  template <class Work>
  void keep_thrown(Work work) {
    try {
      if (!thrown_) work();
    } catch (const nb::python_error&) {
      thrown_ = std::current_exception();
    }
  }

  nb::handle on_step_;
  int64_t steps_;
  std::exception_ptr thrown_;
};

Json run(const train::TrainOptions& options, nb::handle on_step) {
  const std::shared_ptr<train::Group> group = train::join_group();
  train::Trainer trainer(options, group);
  Watcher watcher(on_step, trainer.steps());
  const InterruptCheck none(nullptr);
  const train::History& history = trainer.run(watcher.observer());
  watcher.rethrow();
  if (std::ssize(history.steps) < trainer.steps()) {
    throw Error(ErrorKind::limit, "Another rank stopped the run, which is saved. Pass resume=True to go on.");
  }
  return train::result_json(trainer.model(), history, group->size(), options.output);
}

}  // namespace

void bind_train(nb::module_& module) {
  module.def(
      "train",
      [](const Dict& keywords, nb::handle report, nb::handle on_step) {
        const train::TrainOptions options = read_options(to_json(keywords), report);
        return dict_from(long_call([&] { return run(options, on_step); }));
      },
      "options"_a, "report"_a, "on_step"_a);
}

}  // namespace treadle::python
