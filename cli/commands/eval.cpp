#include <algorithm>

#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "signals.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/measure/evaluation.h"

namespace treadle::cli {
namespace {

/// "12.3456 ± 0.7890"
std::string with_error(double value, std::optional<double> error, int decimals, double factor = 1,
                       std::string_view unit = "") {
  const auto text = [&](double x) { return formatted("{:.{}f}{}", factor * x, decimals, unit); };
  return error ? text(value) + " ± " + text(*error) : text(value);
}

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

void print_evaluation(const Evaluation& evaluation, const std::vector<Window>& windows) {
  std::vector<std::vector<std::string>> rows;
  if (evaluation.scored_tokens > 0)
    rows.push_back({"perplexity", with_error(evaluation.perplexity, evaluation.perplexity_error, 4)});
  if (const std::optional<Agreement>& agreement = evaluation.agreement) {
    rows.push_back({"reference perplexity",
                    with_error(agreement->reference_perplexity, agreement->reference_perplexity_error, 4)});
    rows.push_back({"KL divergence", with_error(agreement->kl_divergence, agreement->kl_divergence_error, 6)});
    rows.push_back(
        {"top-1 agreement", with_error(agreement->top1_agreement, agreement->top1_agreement_error, 2, 100, "%")});
  }
  rows.push_back({"scored tokens", with_commas(evaluation.scored_tokens)});
  rows.push_back({"windows", formatted("{} of at most {} tokens", windows.size(), windows.front().size())});
  print_table(rows);
}

Json evaluation_json(const Evaluation& evaluation, const std::vector<Window>& windows, const LoadedModel& model) {
  Json result = Json::Object{{"perplexity", evaluation.perplexity},       {"positions", evaluation.positions},
                             {"scored_tokens", evaluation.scored_tokens}, {"windows", windows.size()},
                             {"window_tokens", windows.front().size()},   {"device", model.backend->description()}};
  result.set("perplexity_error", or_null(evaluation.perplexity_error));
  if (const std::optional<Agreement>& agreement = evaluation.agreement) {
    result.set("reference_perplexity", agreement->reference_perplexity);
    result.set("reference_perplexity_error", or_null(agreement->reference_perplexity_error));
    result.set("kl_divergence", agreement->kl_divergence);
    result.set("kl_divergence_error", or_null(agreement->kl_divergence_error));
    result.set("top1_agreement", agreement->top1_agreement);
    result.set("top1_agreement_error", or_null(agreement->top1_agreement_error));
  }
  return result;
}

class Eval : public Command {
 public:
  void declare(Flags& flags) override {
    flags.path("--text", text_path_, "A text, cut into windows of --context tokens (default: at most 2048)");
    declare_token_ids(flags, token_ids_, "Exactly these ids, as one window; needs no tokenizer");
    declare_reference(flags, reference_);
    flags.output("--save-logits", logits_path_, "Write a .npy file of f32 logits, a row for every position");
    flags.integer("--score-from", options_.score_from, {}, "Score each window's predictions from position N on");
    flags.toggle("--fixed-windows", window_.fixed,
                 "Cut the text as llama.cpp does: BOS replaces a token; no short window");
    flags.json(json_);
    model_.declare(flags);
  }

  void run() override {
    check_usage();
    const std::string text = token_ids_.empty() ? read_text(text_path_) : "";
    require_utf8(text, text_path_);
    const LoadedModel model = model_.load();
    if (reference_) options_.reference = model_.load_reference(*reference_, model);
    const std::vector<Window> windows = token_ids_.empty() ? cut_text(model, text) : std::vector<Window>{token_ids_};
    const Evaluation evaluation = evaluate_until_interrupted(model, windows);
    if (json_) {
      print_json(evaluation_json(evaluation, windows, model));
    } else {
      print_evaluation(evaluation, windows);
    }
    model_.tracing.report();
  }

 private:
  void check_usage() const {
    if (text_path_.empty() == token_ids_.empty()) throw UsageError("Give either --text or --token-ids.");
    if (window_.fixed && text_path_.empty()) throw UsageError("--fixed-windows needs --text.");
  }

  std::vector<Window> cut_text(const LoadedModel& model, const std::string& text) {
    const Tokenizer& tokenizer = require_tokenizer(*model.text, model_.name, "Use --token-ids.");
    const int64_t context = std::min(model.context, options_.reference.value_or(model).context);
    window_.size = model_.context > 0 ? context : std::min(context, window_.size);
    const std::vector<TokenId> ids = tokenizer.encode(text);
    const std::optional<TokenId> bos = added_bos(tokenizer);
    std::vector<Window> windows = cut_windows(ids, bos, window_);
    if (windows.size() > 1) {
      note(formatted("The text's {} tokens are cut into {} windows of at most {}, each starting {}.",
                     with_commas(std::ssize(ids)), windows.size(), window_.size, bos ? "with BOS" : "afresh"));
    }
    return windows;
  }

  /// Ctrl-C unwinds, so that no half-written file of logits is left.
  Evaluation evaluate_until_interrupted(const LoadedModel& model, const std::vector<Window>& windows) {
    const InterruptScope interrupt;
    options_.save_logits = logits_path_;
    options_.trace = model_.tracing.trace();
    options_.on_progress = [&](int64_t done, int64_t total) {
      interrupt.throw_if_interrupted();
      if (can_show_status()) show_status(formatted("{} of {} tokens", with_commas(done), with_commas(total)));
    };
    return evaluate(model, windows, options_);
  }

  ModelFlags model_;
  std::string text_path_;
  Window token_ids_;
  std::optional<std::string> reference_;
  std::string logits_path_;
  WindowOptions window_;
  EvaluationOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_eval() { return std::make_unique<Eval>(); }

}  // namespace treadle::cli
