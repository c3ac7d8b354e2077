#include "treadle/models/load.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/architecture.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/models/location.h"
#include "treadle/models/placement.h"
#include "treadle/models/text_files.h"

namespace treadle {
namespace {

struct OpenedModel {
  Checkpoint checkpoint;
  TextConfig text;
};

/// A GGUF file's metadata, which holds the whole vocabulary, is gone when this returns.
OpenedModel open(const Location& location, const Reporter& reporter) {
  if (!location.folder) {
    const GgufFile file(location.path);
    return {.checkpoint = gguf_checkpoint(file), .text = read_text_config(file)};
  }
  if (!is_there(location.config())) {
    fail(ErrorKind::not_found,
         "{} has no config.json, so it is no Hugging Face checkpoint. For a GGUF model, name the file itself.",
         location.folder->string());
  }
  return {.checkpoint = hugging_face_checkpoint(location.config(), location.path),
          .text = read_text_config(*location.folder, reporter)};
}

void check_options(const LoadOptions& options) {
  if (options.context < 0) fail(ErrorKind::invalid_argument, "The context must be positive, not {}.", options.context);
  if (options.quantize && options.quantize != DType::q8_0 && options.quantize != DType::q4_0) {
    fail(ErrorKind::unsupported, "Treadle cannot quantize to {} at load. Use q8_0 or q4_0.", name(*options.quantize));
  }
}

ModelSummary summarize(const TensorFile& file, const Json* architecture) {
  ModelSummary summary = {.architecture = architecture != nullptr && architecture->is_string() ? architecture->string()
                                                                                               : "unknown"};
  for (const TensorEntry& entry : file.tensors()) {
    summary.parameters += element_count(entry.shape);
    summary.bytes += entry.bytes;
    summary.tensors.push_back({.name = entry.name, .shape = entry.shape, .dtype = entry.format});
  }
  return summary;
}

}  // namespace

LoadedModel load_model(const std::string& name, const LoadOptions& options) {
  check_options(options);
  const DeviceChoice device = options.backend ? DeviceChoice{.backend = options.backend} : open_device(options.device);
  auto [checkpoint, text] = open(locate(name, HubFiles::all, options.reporter), options.reporter);
  const Placement placement = place_model(name, checkpoint, device, options);

  checkpoint.config.set_context(placement.context);
  CheckpointWeights weights(checkpoint, *placement.backend, options.quantize);
  weights.divert(placement.split, placement.overflow.get());
  std::shared_ptr<const Model> model = build_model(checkpoint.config, weights);
  if (text.tokenizer && text.tokenizer->size() > model->vocabulary()) {
    options.reporter.note(
        formatted("{}: the tokenizer has {} tokens, but the model has only {}. Text that needs one of the others will "
                  "be refused.",
                  name, text.tokenizer->size(), model->vocabulary()));
  }
  return {.model = std::move(model),
          .text = std::make_shared<const TextConfig>(std::move(text)),
          .backend = placement.backend,
          .name = name,
          .context = placement.context,
          .kv_type = placement.kv_type};
}

TextConfig load_text_config(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::text, reporter);
  return location.folder ? read_text_config(*location.folder, reporter) : read_text_config(GgufFile(location.path));
}

ModelSummary inspect_model(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::all, reporter);
  if (!location.folder) {
    const GgufFile file(location.path);
    return summarize(file, file.metadata().find("general.architecture"));
  }
  const Json config = is_there(location.config()) ? Json::read(location.config()) : Json();
  return summarize(SafetensorsFile(location.path), config.find("model_type"));
}

}  // namespace treadle
