#include "treadle/models/load.h"

#include <algorithm>
#include "treadle/base/folders.h"

#include "treadle/io/gguf.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/adapters/adapted_weights.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/architecture.h"
#include "treadle/models/encoder_settings.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/packed/packed_tensors.h"
#include "treadle/models/stored_model.h"

namespace treadle {
namespace {

ModelSummary summarize(const std::vector<TensorEntry>& tensors, const Json* architecture) {
  ModelSummary summary = {.architecture = architecture != nullptr && architecture->is_string() ? architecture->string()
                                                                                               : "unknown"};
  for (const TensorEntry& entry : tensors) {
    summary.parameters += element_count(entry.shape);
    summary.bytes += entry.bytes;
    summary.tensors.push_back({.name = entry.name, .shape = entry.shape, .dtype = entry.format});
  }
  return summary;
}

/// A quantized module is one weight. Where its scheme is refused, its tensors are listed as they are stored.
std::vector<TensorEntry> listed_tensors(const Location& location, const Json& config, const Reporter& reporter) {
  const SafetensorsFile file(location.path);
  if (config.find("quantization_config") == nullptr) return file.tensors();
  try {
    std::vector<TensorEntry> tensors;
    for (StoredTensor& stored : gather_packed_tensors(file, {config, location.config().string()}, "mxfp4")) {
      tensors.push_back(std::move(stored.entry));
    }
    return tensors;
  } catch (const Error& error) {
    reporter.note(error.what());
    return file.tensors();
  }
}

}  // namespace

LoadedModel load_model(const std::string& name, const LoadOptions& options) {
  const DeviceChoice device = choose_device(options);
  const Location location = locate(name, HubFiles::all, options.reporter);
  OpenedModel opened = OpenedModel::open(name, location, options.reporter);
  Placement placement = opened.place(device, options);
  if (find_architecture(opened.checkpoint.config).encoder) {
    const EncoderSettings settings = read_encoder_settings({location, HubFiles::all, {}}, options.reporter);
    opened.text.encoder = settings;
    if (options.context == 0 && settings.context > 0) placement.context = std::min(placement.context, settings.context);
  }
  AdaptedWeights weights(opened.checkpoint, *placement.backend, options.quantize, opened.adapters);
  return opened.load(placement, weights, options.reporter);
}

bool is_encoder(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::text, reporter);
  if (location.folder) return find_architecture(read_model_config(location.config())).encoder;
  if (is_apr(location.path)) {
    const AprFile file(location.path, AprFile::Verify::header);
    const Json* own = file.metadata().find(apr_own_key);
    return own != nullptr && own->find("encoder") != nullptr;
  }
  return find_architecture(gguf_checkpoint(GgufFile(location.path)).config).encoder;
}

TextConfig load_text_config(const std::string& name, const Reporter& reporter) {
  return StoredModel(locate(name, HubFiles::text, reporter), HubFiles::text, reporter).text(reporter);
}

ModelSummary inspect_model(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::all, reporter);
  if (is_apr(location.path) && !location.folder) {
    const AprFile file(location.path);
    return summarize(file.tensors(), file.metadata().find("architecture"));
  }
  if (!location.folder) {
    const GgufFile file(location.path);
    return summarize(file.tensors(), file.metadata().find("general.architecture"));
  }
  const Json config = is_there(location.config()) ? Json::read(location.config()) : Json();
  return summarize(listed_tensors(location, config, reporter), config.find("model_type"));
}

}  // namespace treadle
