#include "treadle/train/preparation.h"

#include <algorithm>
#include <cmath>
#include <thread>

#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/models/checkpoint.h"
#include "treadle/models/location.h"
#include "treadle/train/byte_tokenizer.h"
#include "treadle/train/output_folder.h"

namespace treadle::train {
namespace {

constexpr int64_t default_context = 4096;
constexpr int64_t default_window = 1024;

void check_options(const TrainOptions& options) {
  if (options.steps && options.epochs) fail(ErrorKind::invalid_argument, "Give steps or epochs, not both.");
  if (std::min({options.batch_tokens, options.pass_tokens, options.steps.value_or(1), options.epochs.value_or(1),
                options.save_every.value_or(1), options.evaluate_every.value_or(1)}) < 1) {
    fail(ErrorKind::invalid_argument, "A run's counts of tokens, steps and epochs must be at least 1.");
  }
  const std::pair<std::string_view, double> amounts[] = {
      {"--held-out", options.held_out.value_or(0)},
      {"--learning-rate", options.learning_rate.value_or(0)},
      {"--warmup", static_cast<double>(options.warmup_steps.value_or(0))},
      {"--weight-decay", options.weight_decay.value_or(0)},
      {"--clip", options.clip},
      {"--balance-weight", options.balance_weight.value_or(0)}};
  for (const auto& [flag, amount] : amounts) {
    if (std::isfinite(amount) && amount >= 0) continue;
    fail(ErrorKind::invalid_argument, "{} is {}, but must be finite and at least 0.", flag, amount);
  }
  if (!is_there(options.data)) fail(ErrorKind::not_found, "The data {} is not found.", options.data.string());
}

std::string tokenizer_of_bytes(const TrainOptions& options) {
  const ModelConfig config = read_model_config(options.model);
  const int64_t vocabulary = config.has("vocab_size") ? config.integer("vocab_size") : INT32_MAX;
  if (vocabulary < 256) {
    fail(ErrorKind::not_found,
         "{} has no tokenizer.json beside it, and its vocab_size of {} is too small for a token for each byte. Add "
         "--tokenizer MODEL, or set vocab_size to 257.",
         options.model, vocabulary);
  }
  options.trainable.load.reporter.note(formatted(
      "{} has no tokenizer.json beside it, so each byte is a token, and that tokenizer is saved with the model. "
      "--tokenizer MODEL takes another.{}",
      options.model, vocabulary > 512 ? " A vocab_size of 257 would be enough for bytes, and faster." : ""));
  const std::filesystem::path folder = working_folder(options.output) / "bytes";
  write_byte_tokenizer(folder, vocabulary);
  return folder.string();
}

}  // namespace

TrainOptions options_of_rank(TrainOptions options, Group& group) {
  check_options(options);
  LoadOptions& load = options.trainable.load;
  if (!group.leads()) load.reporter = {};
  // `auto` never takes WebGPU, whose gradients are mostly composites.
  const bool chooses = !load.backend && load.device.device == "auto";
  const std::optional<std::string> no_cuda = chooses ? cuda::why_unusable(group.local_rank()) : std::nullopt;
  double without_card = no_cuda ? 1 : 0;
  group.sum(std::span(&without_card, 1));
  if (chooses && without_card > 0) {
    load.reporter.note(
        formatted("Using the cpu, because {}.", no_cuda.value_or("not every rank has a GPU of its own")));
  }
  if (chooses) load.device.device = without_card > 0 ? "cpu" : "cuda";
  if (load.device.device == "cuda") load.device.device = formatted("cuda:{}", group.local_rank());
  if (load.device.threads == 0) {
    const int share = static_cast<int>(std::thread::hardware_concurrency()) / group.neighbours();
    load.device.threads = std::clamp(share, 1, available_cores());
  }
  return options;
}

DType precision_on(const Backend& backend, const TrainOptions& options) {
  const DType usual = backend.name() == "cuda" ? DType::bf16 : DType::f32;
  const DType precision = options.precision.value_or(usual);
  if (precision != usual && precision != DType::f32) {
    fail(ErrorKind::unsupported, "Training on {} has no --precision {}. Use {}.", backend.name(), name(precision),
         name(usual));
  }
  return precision;
}

TrainableModel load_trainable(const TrainOptions& options) {
  TrainableOptions trainable = options.trainable;
  const std::filesystem::path beside = std::filesystem::path(options.model).parent_path() / "tokenizer.json";
  if (is_configuration(options.model) && trainable.tokenizer.empty() && !is_there(beside)) {
    trainable.tokenizer = tokenizer_of_bytes(options);
  }
  return {options.model, trainable};
}

Corpus load_corpus(const TrainOptions& options, const LoadedModel& model, int ranks) {
  if (!model.model->generates()) fail(ErrorKind::unsupported, "{} is an encoder, which predicts no text.", model.name);
  if (!model.text->tokenizer) fail(ErrorKind::not_found, "{} has no tokenizer, so it cannot read text.", model.name);
  if (const int64_t tokens = model.text->tokenizer->size();
      is_configuration(options.model) && tokens > model.model->vocabulary()) {
    fail(ErrorKind::invalid_argument, "The tokenizer has {} tokens, but {} has a vocab_size of {}. Raise that.", tokens,
         model.name, model.model->vocabulary());
  }
  const LoadOptions& load = options.trainable.load;
  const int64_t most = model.model->trained_length() > 0 ? model.model->trained_length() : INT32_MAX;
  const auto length = [&](int64_t usual) { return load.context > 0 ? load.context : std::min(most, usual); };
  return prepare_corpus(options.data, *model.text,
                        options.token_cache.empty() ? working_folder(options.output) : options.token_cache,
                        {.context = length(default_context),
                         .window = length(std::min(default_window, options.batch_tokens * ranks)),
                         .overlong = options.overlong,
                         .raw = options.raw,
                         .threads = load.device.threads,
                         .reporter = load.reporter});
}

}  // namespace treadle::train
