#include "treadle/models/saving/gguf_plan.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/gguf_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/gguf_export.h"
#include "treadle/models/saving/gguf_places.h"
#include "treadle/models/weight_list.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle {
namespace {

GgufExport find_export(const Checkpoint& checkpoint) {
  const Architecture& family = find_architecture(checkpoint.config);
  if (family.to_gguf != nullptr) return family.to_gguf();
  fail(ErrorKind::unsupported, "{}: Treadle cannot write {} to GGUF from a Hugging Face folder.",
       checkpoint.config.source(), family.name);
}

void state_fields(GgufPlan& plan, const GgufForm& form, const Json& fields) {
  const std::vector<Rename> keys = key_renames(form);
  for (const auto& [field, value] : fields.object()) {
    if (field == "model_type" || value.is_null()) continue;
    const auto list = std::ranges::find_if(rope_lists(), [&name = field](const Rename& rename) {
      return std::string(rope_path) + rename.hugging_face == name;
    });
    if (list != rope_lists().end()) {
      std::vector<float> factors;
      for (const Json& factor : value.array()) factors.push_back(static_cast<float>(factor.number()));
      const Tensor tensor = host_floats({std::ssize(factors)}, factors);
      plan.tensors.push_back({.name = list->gguf, .shape = tensor.shape(), .read = [tensor] { return tensor; }});
    } else if (field.starts_with('.')) {
      plan.metadata.set(form.name + field, value);
    } else if (const auto key = std::ranges::find(keys, field, &Rename::hugging_face); key != keys.end()) {
      plan.metadata.set(form.name + "." + key->gguf, value);
    } else {
      fail(ErrorKind::unsupported, "GGUF has no key for the field {} of {}.", field, form.name);
    }
  }
}

void note_ignored_fields(const GgufForm& form, const Json& fields, const Reporter& reporter) {
  const Json* window = fields.find("sliding_window");
  if (window != nullptr && (form.name == "llama" || form.name == "phi3") && window->integer() != 0 &&
      window->integer() < fields.at("max_position_embeddings").integer()) {
    reporter.note(
        formatted("llama.cpp ignores this family's window, so its answers differ from the model's past {} "
                  "tokens. Treadle obeys it.",
                  with_commas(window->integer())));
  }
  if (fields.find("rope_parameters.beta_fast") != nullptr) {
    reporter.note(
        "This model has its own beta_fast and beta_slow for YaRN, which llama.cpp ignores. Treadle obeys them.");
  }
  if (fields.find("n_group") != nullptr && fields.at("gating") == 1) {
    reporter.note("llama.cpp ranks groups of experts as DeepSeek-V3 does, so its answers differ from this model's.");
  }
  if (form.name == "gpt-oss" && fields.find("rope_parameters.original_max_position_embeddings") != nullptr) {
    reporter.note(
        "llama.cpp rounds the bounds of YaRN's blend, which gpt-oss does not, so its answers differ a little from the "
        "model's. Treadle leaves them unrounded.");
  }
}

/// Models see a layer's experts as one matrix, and GGUF as a stack.
void unflatten_experts(SourceTensor& tensor, const Json& fields) {
  if (tensor.name.find("_exps.") == std::string::npos || tensor.name.ends_with(".scale")) return;
  const int64_t experts = fields.at(fields.find("num_experts") ? "num_experts" : "num_local_experts").integer();
  tensor.shape[0] /= experts;
  tensor.shape.insert(tensor.shape.begin(), experts);
}

}  // namespace

GgufLayout::GgufLayout(const Checkpoint& source)
    : checkpoint(source),
      way(find_export(source)),
      fields(way.fields(source.config)),
      form(find_architecture(fields.find("model_type") ? ModelConfig(fields, source.source) : source.config).gguf) {}

void GgufLayout::arrange(SourceTensors& tensors) const {
  if (way.tensors) way.tensors(checkpoint.config, tensors);
  const std::vector<Rename> renames = tensor_renames(form);
  for (SourceTensor& tensor : tensors) {
    const std::optional<std::string> name = name_in_gguf(tensor.name, renames);
    if (!name) fail(ErrorKind::unsupported, "{}: GGUF has no name for tensor {}.", checkpoint.source, tensor.name);
    tensor.name = *name;
    unflatten_experts(tensor, fields);
    // llama.cpp reads that one in any float, though it is never quantized.
    const bool is_any_float = tensor.name == "per_layer_model_proj.weight" && is_float(tensor.dtype);
    if (!is_matrix(tensor) && !is_any_float) tensor.dtype = DType::f32;
  }
}

GgufPlan plan_from_gguf(const StoredModel& stored, const Checkpoint& checkpoint, const Terms& terms, ThreadPool& pool) {
  GgufPlan plan = {.metadata = stored.gguf_metadata()};
  for (const TensorEntry& entry : stored.gguf()->tensors()) {
    const Tensor& data = entry.tensor();
    plan.tensors.push_back({entry.name, entry.shape, data.dtype(), [data] { return data; }});
  }
  for (const auto& [name, term] : terms) {
    const StoredTensor& matrix = checkpoint.tensors.at(name);
    const auto tensor = std::ranges::find(plan.tensors, matrix.entry.name, &SourceTensor::name);
    if (tensor == plan.tensors.end() || tensor->shape != Shape{term.up.size(0), term.down.size(1)}) {
      fail(ErrorKind::unsupported,
           "The adapter changes {}, which {} does not hold as one matrix. Merge it into the Hugging Face model.", name,
           checkpoint.source);
    }
    tensor->dtype = DType::f16;
    tensor->change([&matrix, &pool, own = term](const Tensor& weight) {
      return merged(weight, stored_place(matrix).to_gguf(own), pool);
    });
  }
  return plan;
}

GgufPlan plan_from_folder(const Checkpoint& checkpoint, const CheckpointWeights& weights, const Terms& terms,
                          ThreadPool& pool, const Reporter& reporter) {
  const GgufLayout layout(checkpoint);
  GgufPlan plan;
  for (const WeightRequest& request : list_weights(checkpoint)) {
    const DType stored = checkpoint.tensors.at(request.name).entry.tensor().dtype();
    SourceTensor& tensor = plan.tensors.emplace_back(
        SourceTensor{request.name, request.shape, stored, [&weights, request] { return weights.read(request); }});
    if (const auto term = terms.find(request.name); term != terms.end()) {
      tensor.dtype = DType::f16;
      tensor.change([&pool, own = term->second](const Tensor& weight) { return merged(weight, own, pool); });
    }
  }
  layout.arrange(plan.tensors);
  for (SourceTensor& tensor : plan.tensors) {
    if (quant::is_checkpoint_format(tensor.dtype)) tensor.dtype = DType::f32;  // GGUF has none of them
  }
  plan.metadata.set("general.architecture", layout.form.name);
  plan.metadata.set("general.type", "model");
  state_fields(plan, layout.form, layout.fields);
  note_ignored_fields(layout.form, layout.fields, reporter);
  return plan;
}

}  // namespace treadle
