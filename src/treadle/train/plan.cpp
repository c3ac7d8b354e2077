#include "treadle/train/plan.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/location.h"

namespace treadle::train {
namespace {

struct Defaults {
  double learning_rate;
  double weight_decay;
  double balance_weight;
  int64_t epochs;
};

Defaults defaults_for(const TrainOptions& options, const TrainableModel& model) {
  if (is_configuration(options.model)) return {6e-4, 0.1, 0.01, 1};
  return {model.is_adapter() ? 3e-4 : 2e-5, 0, 0.001, 3};
}

int64_t steps_in_epochs(StepOrder order, int64_t epochs) {
  int64_t steps = 0;
  for (; order.epochs() < epochs; ++steps) order.next();
  return steps;
}

/// Each tensor's first page tells one model from another, without reading gigabytes.
void add_tensors(Digest& digest, const TensorFile& file) {
  for (const TensorEntry& entry : file.tensors()) {
    digest.add(entry.name).add(entry.format).add(entry.bytes);
    if (entry.data.defined()) digest.add(std::span(entry.data.host_data(), std::min<int64_t>(entry.bytes, 4096)));
  }
}

/// Of the contents, so that a model may move.
uint64_t model_digest(const TrainOptions& options) {
  Digest digest;
  if (is_configuration(options.model)) return digest.add(Json::read(options.model).dump()).value();
  const Location location = locate(options.model, HubFiles::all, {});
  if (location.folder) {
    add_tensors(digest.add(Json::read(location.config()).dump()), SafetensorsFile(location.path));
  } else if (is_apr(location.path)) {
    const AprFile file(location.path, AprFile::Verify::header);
    add_tensors(digest.add(file.metadata().dump()), file);
  } else {
    add_tensors(digest, GgufFile(location.path));
  }
  return digest.value();
}

uint64_t adapters_digest(const std::vector<std::string>& paths) {
  Digest digest;
  for (const std::string& path : paths) {
    if (path.ends_with(".gguf")) {
      const GgufFile file(path);
      add_tensors(digest, file);
      digest.add(file.metadata().dump());  // it holds the scale, as a folder's settings do
    } else {
      add_tensors(digest, SafetensorsFile(std::filesystem::path(path) / "adapter_model.safetensors"));
      digest.add(Json::read(std::filesystem::path(path) / "adapter_config.json").dump());
    }
  }
  return digest.value();
}

}  // namespace

Plan::Plan(const TrainOptions& options, const TrainableModel& model, const Corpus& corpus, int ranks)
    : split(split_corpus(corpus, options.held_out)), step_rows(options.batch_tokens * ranks) {
  const Defaults defaults = defaults_for(options, model);
  const uint64_t seed = options.trainable.seed;
  steps = options.steps
              ? *options.steps
              : steps_in_epochs({corpus, split.training, step_rows, seed}, options.epochs.value_or(defaults.epochs));
  // Ten times in a run, unless that would read more than a tenth as many tokens as training does.
  evaluate_every = options.evaluate_every.value_or(
      std::max((steps + 9) / 10, (10 * total_rows(corpus, split.held_out) + step_rows - 1) / step_rows));

  const double peak = options.learning_rate.value_or(defaults.learning_rate);
  const int64_t warmup = options.warmup_steps.value_or(steps / 20);
  if (warmup > steps) {
    fail(ErrorKind::invalid_argument, "--warmup {} is more than the run's {} steps.", warmup, steps);
  }
  schedule = {.decay = optim::parse_decay(options.schedule),
              .peak = peak,
              .floor = peak / 10,
              .warmup_steps = warmup,
              .total_steps = steps,
              .decay_steps = (steps - warmup + 4) / 5};
  weight_decay = options.weight_decay.value_or(defaults.weight_decay);
  balance_weight = options.balance_weight.value_or(defaults.balance_weight);

  const LoadOptions& load = options.trainable.load;
  const auto hexadecimal = [](uint64_t digest) { return formatted("{:016x}", digest); };
  settings = Json::Object{{"the model's digest", hexadecimal(model_digest(options))},
                          {"the digest of the data's tokens", hexadecimal(corpus.digest())},
                          {"the digest of --adapter", hexadecimal(adapters_digest(load.adapters))},
                          {"--quantize", load.quantize ? quant::mix_name(*load.quantize) : "none"},
                          {"--lora", options.trainable.lora_rank},
                          {"--seed", seed},
                          {"the number of held-out samples", split.held_out.size()},
                          {"--batch-tokens times the ranks", step_rows},
                          {"the number of steps", steps},
                          {"--optimizer", options.optimizer},
                          {"--learning-rate", peak},
                          {"--schedule", options.schedule},
                          {"--warmup", warmup},
                          {"--weight-decay", weight_decay},
                          {"--clip", options.clip},
                          {"--balance-weight", balance_weight}};
}

}  // namespace treadle::train
