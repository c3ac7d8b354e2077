#include <cmath>

#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/format.h"
#include "treadle/measure/layer_trace.h"

namespace treadle::cli {
namespace {

/// A NaN's sign means nothing.
std::string spell(float value) { return std::isnan(value) ? "nan" : formatted("{}", value); }

/// A statistic of no finite values is NaN.
std::string figure(double value) { return std::isnan(value) ? "-" : formatted("{:.4g}", value); }

Json layer_json(const TracedLayer& layer) {
  Json result = Json::Object{{"name", layer.name},
                             {"duration_ms", layer.duration_ms},
                             {"min", layer.values.min()},
                             {"max", layer.values.max()},
                             {"mean", layer.values.mean()},
                             {"std", layer.values.standard_deviation()},
                             {"non_finite", layer.values.non_finite()}};
  if (layer.error) {
    result.set("relative_error", layer.error->relative_error);
    result.set("worst_token", layer.error->position);
  }
  return result;
}

std::vector<std::string> layer_row(const TracedLayer& layer) {
  const ValueStatistics& values = layer.values;
  std::vector<std::string> row{layer.name,
                               formatted("{:.3f}", layer.duration_ms),
                               figure(values.min()),
                               figure(values.max()),
                               figure(values.mean()),
                               figure(values.standard_deviation()),
                               with_commas(values.non_finite())};
  if (layer.error) row.push_back(formatted("{:.3g}", layer.error->relative_error));
  return row;
}

class TraceCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("--prompt", prompt_, "The text, as it is, with no chat template (default: standard input)");
    declare_token_ids(flags, ids_, "Exactly these ids; needs no tokenizer");
    declare_reference(flags, reference_);
    flags.real("--threshold", threshold_, {0, 1000},
               "The relative error above which the models part ways (default: 0.01)");
    flags.integer("--repeat", options_.repeat, {1, 10000}, "Timed runs, after one warm-up (default: 3)");
    flags.json(json_);
    model_.declare(flags);
  }

  void run() override {
    if (prompt_ && !ids_.empty()) throw UsageError("Give either --prompt or --token-ids.");
    if (threshold_ && !reference_) throw UsageError("--threshold needs --reference.");
    if (!prompt_ && ids_.empty()) prompt_ = read_input_text("the prompt");
    if (prompt_ && prompt_->empty()) {
      fail(ErrorKind::invalid_argument, "The prompt is empty. Give it with --prompt or on standard input.");
    }
    const LoadedModel model = model_.load();
    if (prompt_) ids_ = require_tokenizer(*model.text, model_.name, "Use --token-ids.").encode(*prompt_);
    if (reference_) options_.reference = model_.load_reference(*reference_, model);
    options_.threshold = threshold_.value_or(options_.threshold);
    options_.trace = model_.tracing.trace();
    const LayerTrace trace = trace_layers(model, ids_, options_);
    if (json_) {
      print_json(to_json(trace, model));
    } else {
      print_layers(trace);
      print(formatted("\n{}\n", describe_non_finite(trace)));
      if (reference_) print(describe_divergence(trace) + "\n");
    }
    model_.tracing.report();
  }

 private:
  Json to_json(const LayerTrace& trace, const LoadedModel& model) const {
    Json::Array layers;
    for (const TracedLayer& layer : trace.layers) layers.push_back(layer_json(layer));
    Json result = Json::Object{{"device", model.backend->description()},
                               {"prompt_tokens", Json::array_of(ids_)},
                               {"layers", std::move(layers)},
                               {"first_non_finite", nullptr}};
    if (const std::optional<NonFiniteValue>& found = trace.first_non_finite) {
      result.set("first_non_finite", Json::Object{{"layer", trace.layers[found->layer].name},
                                                  {"token", found->position},
                                                  {"index", found->index},
                                                  {"value", spell(found->value)}});
    }
    if (reference_) {
      result.set("threshold", options_.threshold);
      result.set("first_divergence",
                 trace.first_divergence ? Json(trace.layers[*trace.first_divergence].name) : Json());
    }
    return result;
  }

  void print_layers(const LayerTrace& trace) const {
    std::vector<std::vector<std::string>> rows{{"layer", "ms", "min", "max", "mean", "std", "non-finite"}};
    if (reference_) rows.front().emplace_back("relative error");
    for (const TracedLayer& layer : trace.layers) rows.push_back(layer_row(layer));
    print_figures(rows);
  }

  std::string describe_token(int64_t position) const { return formatted("token {} (id {})", position, ids_[position]); }

  std::string describe_non_finite(const LayerTrace& trace) const {
    const std::optional<NonFiniteValue>& found = trace.first_non_finite;
    if (!found) return "Every value is finite.";
    return formatted("The first non-finite value is {} in {}, at {}, index {}.", spell(found->value),
                     trace.layers[found->layer].name, describe_token(found->position), found->index);
  }

  std::string describe_divergence(const LayerTrace& trace) const {
    if (!trace.first_divergence) {
      return formatted("The models do not part ways: no layer's relative error is above {}.", options_.threshold);
    }
    const TracedLayer& layer = trace.layers[*trace.first_divergence];
    return formatted("The models part ways in {}: its relative error at {} is {:.3g}, above the threshold of {}.",
                     layer.name, describe_token(layer.error->position), layer.error->relative_error,
                     options_.threshold);
  }

  ModelFlags model_;
  std::optional<std::string> prompt_;
  std::vector<TokenId> ids_;
  std::optional<std::string> reference_;
  std::optional<double> threshold_;
  LayerTraceOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_trace() { return std::make_unique<TraceCommand>(); }

}  // namespace treadle::cli
