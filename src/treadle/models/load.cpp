#include "treadle/models/load.h"

#include "treadle/io/gguf.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/adapters/adapted_weights.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/stored_model.h"

namespace treadle {
namespace {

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
  const DeviceChoice device = choose_device(options);
  OpenedModel opened = OpenedModel::open(name, locate(name, HubFiles::all, options.reporter), options.reporter);
  const Placement placement = opened.place(device, options);
  AdaptedWeights weights(opened.checkpoint, *placement.backend, options.quantize, opened.adapters);
  return opened.load(placement, weights, options.reporter);
}

TextConfig load_text_config(const std::string& name, const Reporter& reporter) {
  return StoredModel(locate(name, HubFiles::text, reporter), HubFiles::text, reporter).text(reporter);
}

ModelSummary inspect_model(const std::string& name, const Reporter& reporter) {
  const Location location = locate(name, HubFiles::all, reporter);
  if (is_apr(location.path) && !location.folder) {
    const AprFile file(location.path);
    return summarize(file, file.metadata().find("architecture"));
  }
  if (!location.folder) {
    const GgufFile file(location.path);
    return summarize(file, file.metadata().find("general.architecture"));
  }
  const Json config = is_there(location.config()) ? Json::read(location.config()) : Json();
  return summarize(SafetensorsFile(location.path), config.find("model_type"));
}

}  // namespace treadle
