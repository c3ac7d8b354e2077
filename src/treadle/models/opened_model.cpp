#include "treadle/models/opened_model.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/adapters/adapted_weights.h"
#include "treadle/models/adapters/gguf_adapter.h"
#include "treadle/models/architecture.h"
#include "treadle/models/stored_model.h"
#include "treadle/quant/codec.h"

namespace treadle {

/// A GGUF file's metadata, which holds the whole vocabulary, is gone when this returns.
OpenedModel OpenedModel::open(const std::string& name, const Location& location, const Reporter& reporter) {
  return open(name, StoredModel(location, HubFiles::all, reporter), reporter);
}

OpenedModel OpenedModel::open(const std::string& name, const StoredModel& stored, const Reporter& reporter) {
  OpenedModel model = {.name = name, .checkpoint = stored.checkpoint(), .text = stored.text(reporter)};
  if (stored.gguf() != nullptr) model.gguf_name = stored.gguf()->metadata().at("general.architecture").string();
  return model;
}

Placement OpenedModel::place(const DeviceChoice& device, const LoadOptions& options) {
  adapters = read_adapters(*this, options.adapters, options.reporter);
  Placement placement = place_model(name, checkpoint, device, options, check_adapters(checkpoint, adapters));
  checkpoint.config.set_context(placement.context);
  return placement;
}

LoadedModel OpenedModel::load(const Placement& placement, CheckpointWeights& weights, const Reporter& reporter) {
  weights.divert(placement.split, placement.overflow.get());
  std::shared_ptr<const Model> model = build_model(checkpoint.config, weights);
  if (text.tokenizer && text.tokenizer->size() > model->vocabulary()) {
    reporter.note(
        formatted("{}: the tokenizer has {} tokens, but the model has only {}. Text that needs one of the others will "
                  "be refused.",
                  name, text.tokenizer->size(), model->vocabulary()));
  }
  LoadedModel loaded = {.model = std::move(model),
                        .text = std::make_shared<const TextConfig>(std::move(text)),
                        .backend = placement.backend,
                        .name = name,
                        .context = placement.context,
                        .kv_type = placement.kv_type};
  for (const Adapter& adapter : adapters) loaded.adapters.push_back(adapter.name);
  return loaded;
}

DeviceChoice choose_device(const LoadOptions& options) {
  if (options.context < 0) fail(ErrorKind::invalid_argument, "The context must be positive, not {}.", options.context);
  const auto is_offered = [](DType dtype) {
    return is_quantized(dtype) && quant::can_encode(dtype) && dtype != DType::fp8;  // that one is for a cache
  };
  if (options.quantize && !is_offered(options.quantize->usual)) {
    fail(ErrorKind::unsupported,
         "Treadle cannot quantize to {} at load. Use a format such as q8_0, or a mix such as q4_k_m.",
         quant::mix_name(*options.quantize));
  }
  return options.backend ? DeviceChoice{.backend = options.backend} : open_device(options.device);
}

}  // namespace treadle
