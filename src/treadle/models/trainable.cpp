#include "treadle/models/trainable.h"

#include <algorithm>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/models/adapters/new_adapter.h"
#include "treadle/models/architecture.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/random_checkpoint.h"
#include "treadle/models/saving/encoder_files.h"
#include "treadle/models/saving/folder_writer.h"
#include "treadle/models/stored_model.h"
#include "treadle/models/text_files.h"
#include "treadle/models/trained_weights.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view head_name = "lm_head.weight";

void check_choice(const std::string& name, const TrainableOptions& options, bool adapts) {
  if (options.load.adapters.size() + (options.lora_rank != 0 ? 1 : 0) > 1) {
    fail(ErrorKind::invalid_argument, "Training takes one adapter: a new one with --lora, or one to go on with.");
  }
  if (is_configuration(name) && adapts) {
    fail(ErrorKind::invalid_argument, "{} gives random weights, which an adapter would leave random. Train them all.",
         name);
  }
  if (!is_configuration(name) && !options.tokenizer.empty()) {
    fail(ErrorKind::invalid_argument, "{} was trained with its own tokenizer, so it cannot take another.", name);
  }
  if (!adapts && options.load.quantize) {
    fail(ErrorKind::invalid_argument, "Quantized weights cannot be trained. Add --lora, or leave out --quantize.");
  }
}

fs::path text_folder_for(const fs::path& config_file, const TrainableOptions& options) {
  if (options.tokenizer.empty()) return folder_of(config_file);
  const Location location = locate(options.tokenizer, HubFiles::text, options.load.reporter);
  if (!location.folder) {
    fail(ErrorKind::invalid_argument, "{} is no Hugging Face folder, whose tokenizer could be saved with the model.",
         options.tokenizer);
  }
  return *location.folder;
}

void state_special_tokens(FolderWriter& writer, const TextConfig& text) {
  const std::vector<TokenId>& stops = text.stop_tokens;
  writer.set("eos_token_id", stops.empty() ? Json() : stops.size() == 1 ? Json(stops[0]) : Json::array_of(stops));
  const std::optional<TokenId> begin = text.tokenizer ? text.tokenizer->bos() : std::nullopt;
  writer.set("bos_token_id", begin ? Json(*begin) : Json());
}

/// Some checkpoints store a tied matrix twice. Returns whether the head is then still a matrix of its own.
bool drop_twin_head(Checkpoint& checkpoint) {
  const auto head = checkpoint.tensors.find(head_name);
  const std::string first = list_weights(checkpoint).front().name;  // the embedding, or what stands for it
  const auto embedding = checkpoint.tensors.find(first);
  if (head == checkpoint.tensors.end() || embedding == checkpoint.tensors.end() || head == embedding) return false;
  if (!checkpoint.config.flag("tie_word_embeddings")) return true;
  const auto bytes = [](const StoredTensor& stored) {
    return std::span(stored.entry.tensor().host_data(), stored.entry.tensor().bytes());
  };
  if (!std::ranges::equal(bytes(head->second), bytes(embedding->second))) return true;
  checkpoint.tensors.erase(head);
  return false;
}

void check_room(const OpenedModel& opened, const Backend& backend) {
  uint64_t bytes = 0;
  for (const WeightRequest& request : list_weights(opened.checkpoint)) {
    bytes += 2 * byte_size(DType::f32, element_count(request.shape));
  }
  if (const uint64_t free = backend.free_memory(); bytes > free) {
    fail(ErrorKind::limit, "The weights of {} and their gradients take {}, but {} has {} free. Try --lora.",
         opened.name, readable_bytes(bytes), backend.name(), readable_bytes(free));
  }
}

}  // namespace

/// Either an adapter, or the other three.
struct TrainableModel::Origin {
  std::optional<TrainedAdapter> adapter;
  std::optional<FolderWriter> writer;
  std::optional<ModelConfig> config;
  TensorPlan plan;
};

TrainableModel::TrainableModel(const std::string& name, const TrainableOptions& options) {
  const bool adapts = options.lora_rank != 0 || !options.load.adapters.empty();
  check_choice(name, options, adapts);
  const Reporter& reporter = options.load.reporter;
  const DeviceChoice device = choose_device(options.load);
  const bool is_random = is_configuration(name);
  const bool is_foreign = !options.tokenizer.empty();  // the configuration's ids then mean other tokens
  const Location location =
      is_random ? Location{name, text_folder_for(name, options)} : locate(name, HubFiles::all, reporter);
  const StoredModel stored(location, HubFiles::all, reporter);
  OpenedModel opened = is_random
                           ? OpenedModel{.name = name,
                                         .checkpoint = random_checkpoint(name, options.seed),
                                         .text = read_text_config(*location.folder, reporter, is_foreign ? "" : name)}
                           : OpenedModel::open(name, stored, reporter);
  Checkpoint& checkpoint = opened.checkpoint;
  const bool is_encoder = find_architecture(checkpoint.config).encoder;
  if (is_random && is_encoder) {
    fail(ErrorKind::unsupported, "{} describes an encoder, which trains only from a checkpoint.", name);
  }
  if (!adapts && stored.gguf() != nullptr) {
    fail(ErrorKind::unsupported,
         "{} has GGUF's layout, which trains only with --lora. To train every weight, convert it to a folder.", name);
  }

  const auto origin = std::make_shared<Origin>();
  const Placement placement = opened.place(device, options.load);
  if (adapts) {
    if (opened.adapters.empty()) opened.adapters = {new_adapter(name, checkpoint, options.lora_rank, options.seed)};
    if (opened.adapters[0].settings == Json::Object{}) state_for_peft(opened.adapters[0], name, checkpoint);
    origin->adapter = {.start = opened.adapters[0]};
    LoraWeights weights(checkpoint, *placement.backend, options.load.quantize, *origin->adapter);
    loaded_ = opened.load(placement, weights, reporter);
    parameters_ = origin->adapter->parameters;
  } else {
    origin->writer.emplace(
        is_random ? ModelConfig(Json::read(name), name) : stored.side_files()->settings("config.json"),
        *stored.side_files());
    origin->writer->state_dtype(DType::f32);
    if (is_encoder) copy_pooling(stored, *origin->writer);
    if (is_foreign) state_special_tokens(*origin->writer, opened.text);
    if (drop_twin_head(checkpoint)) origin->writer->set("tie_word_embeddings", false);
    check_room(opened, *placement.backend);
    TrainedWeights weights(checkpoint, *placement.backend);
    loaded_ = opened.load(placement, weights, reporter);
    parameters_ = weights.parameters();
    origin->config = checkpoint.config;
    origin->plan = weights.plan();
  }
  origin_ = origin;
}

bool TrainableModel::is_adapter() const { return origin_->adapter.has_value(); }

void TrainableModel::check_output(const fs::path& folder) const {
  if (origin_->writer) return origin_->writer->check(folder);
  if (is_there(folder / "config.json")) {
    fail(ErrorKind::invalid_argument,
         "{} holds a model, which transformers would load with this adapter ever after. Save to another folder.",
         folder.string());
  }
}

void TrainableModel::save(const fs::path& folder) const {
  check_output(folder);
  if (origin_->adapter) return origin_->adapter->current().write(folder);
  origin_->writer->write(folder, *origin_->config, origin_->plan);
}

}  // namespace treadle
