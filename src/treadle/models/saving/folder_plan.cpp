#include "treadle/models/saving/folder_plan.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/families/gpt_oss_tensors.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/encoder_files.h"
#include "treadle/models/saving/gguf_folder.h"
#include "treadle/models/weight_list.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

/// The values of a tensor. Where publishing leaves this in place, the tensor is written without expanding it to f32.
struct Unchanged {
  std::vector<float> operator()() const {
    const Tensor data = read();
    std::vector<float> values(data.count());
    quant::decode(data.dtype(), data.host_data(), values);
    release_pages(data);
    return values;
  }

  std::function<Tensor()> read;
};

SourceTensor as_source(const std::string& name, const PlannedTensor& planned) {
  if (const auto* same = planned.values.target<Unchanged>()) return {name, planned.shape, planned.dtype, same->read};
  return {name, planned.shape, planned.dtype, [planned] { return host_floats(planned.shape, planned.values()); }};
}

DType stored_format(const Checkpoint& checkpoint, const WeightRequest& request) {
  return checkpoint.tensors.at(request.name).entry.tensor().dtype();
}

/// `is_packed` says that the tensor will be written in another way.
DType format_for(const WeightRequest& request, DType stored, const Terms& terms, const FolderChoices& choices,
                 bool is_packed) {
  if (is_quantized(stored) && !is_packed && !choices.format) {
    fail(ErrorKind::unsupported, "Tensor {} is {}, which {} cannot hold. Choose its format with --quantize{}.",
         request.name, name(stored), choices.only_floats ? ".apr" : "a folder",
         choices.only_floats ? "" : " f32, f16 or bf16");
  }
  if (is_quantized(stored)) stored = DType::f32;
  if (request.use == WeightUse::values) return stored;
  if (choices.format) return *choices.format;
  return terms.contains(request.name) || (!terms.empty() && stored == DType::f32) ? DType::f16 : stored;
}

SourceTensors copies_of(const TensorFile& file, bool only_floats) {
  SourceTensors tensors;
  for (const TensorEntry& entry : file.tensors()) {
    // What is left out is a table of positions or a mask, which no model reads.
    if (!entry.data.defined() || (only_floats && !is_float(entry.data.dtype()))) continue;
    tensors.push_back({entry.name, entry.shape, entry.data.dtype(), [data = entry.data] { return data; }});
  }
  return tensors;
}

/// A norm that the model sees as 1 + its weight would lose its last bits on the way there and back.
void keep_stored_norms(const Checkpoint& checkpoint, SourceTensors& tensors) {
  for (SourceTensor& tensor : tensors) {
    const auto stored = checkpoint.tensors.find(without_prefixes(tensor.name));
    if (stored == checkpoint.tensors.end() || !tensor.name.ends_with("norm.weight")) continue;
    tensor.read = [data = stored->second.entry.tensor()] { return data; };
  }
}

/// GGUF widens norms, biases and routers to f32. Each goes back to the matrices' format if that holds it exactly.
void narrow_exact_tensors(SourceTensors& tensors) {
  const auto largest = std::ranges::max_element(tensors, {}, [](const SourceTensor& tensor) {
    return is_float(tensor.dtype) && tensor.dtype != DType::f32 ? element_count(tensor.shape) : 0;
  });
  const DType narrow = largest->dtype;
  if (narrow != DType::f16 && narrow != DType::bf16) return;
  const auto is_exact = [narrow](float value) {
    return value ==
           (narrow == DType::f16 ? quant::from_f16(quant::to_f16(value)) : quant::from_bf16(quant::to_bf16(value)));
  };
  for (SourceTensor& tensor : tensors) {
    if (tensor.dtype != DType::f32 || element_count(tensor.shape) > std::max<int64_t>(element_count(largest->shape), 1))
      continue;
    if (std::ranges::all_of(Unchanged{tensor.read}(), is_exact)) tensor.dtype = narrow;
  }
}

FolderWriter writer_for(const StoredModel& stored, const OpenedModel& model, bool is_copy) {
  if (stored.gguf() != nullptr) return folder_writer_for_gguf(stored, model);
  const SideFiles& files = *stored.side_files();
  FolderWriter writer(files.settings("config.json"), files);
  for (const char* name : {"config.json", "quantize_config.json", "quant_config.json"}) {
    if (is_copy && files.has(name)) writer.add(name, files.read(name));
  }
  if (find_architecture(model.checkpoint.config).encoder) copy_pooling(stored, writer);
  return writer;
}

}  // namespace

FolderPlan plan_folder(const StoredModel& stored, const OpenedModel& model, const CheckpointWeights& weights,
                       const Terms& terms, ThreadPool& pool, const FolderChoices& choices) {
  const Checkpoint& checkpoint = model.checkpoint;
  const std::vector<WeightRequest> requests = list_weights(checkpoint);
  const bool has_blocks = std::ranges::any_of(
      requests, [&](const WeightRequest& request) { return is_quantized(stored_format(checkpoint, request)); });
  const bool is_copy = stored.gguf() == nullptr && !checkpoint.multimodal && terms.empty() && !choices.format &&
                       !(has_blocks && choices.only_floats);
  FolderPlan plan = {.writer = writer_for(stored, model, is_copy)};
  if (is_copy) return {std::move(plan.writer), copies_of(stored.tensors(), choices.only_floats)};

  const bool packs = !choices.format && !choices.only_floats && families::has_mxfp4_experts(checkpoint);
  TensorPlan planned;
  std::map<std::string, SourceTensor> packed;
  for (const WeightRequest& request : requests) {
    const DType dtype = stored_format(checkpoint, request);
    SourceTensor tensor = {request.name, request.shape, dtype, [&weights, request] { return weights.read(request); }};
    if (const auto term = terms.find(request.name); term != terms.end()) {
      tensor.change([&pool, own = term->second](const Tensor& weight) { return merged(weight, own, pool); });
    }
    const bool is_packed = packs && dtype == DType::mxfp4 && request.name.find(".experts.") != std::string::npos;
    if (is_packed) packed[request.name] = tensor;
    planned[request.name] = {request.shape, format_for(request, dtype, terms, choices, is_packed),
                             Unchanged{tensor.read}};
  }
  for (const auto& [name, tensor] : published_tensors(checkpoint.config, std::move(planned))) {
    plan.tensors.push_back(as_source(name, tensor));
  }
  if (stored.gguf() == nullptr) keep_stored_norms(checkpoint, plan.tensors);
  if (packs) plan.writer.set("quantization_config", families::pack_gpt_oss_experts(packed, plan.tensors));
  if (stored.gguf() != nullptr && choices.format != DType::f32) narrow_exact_tensors(plan.tensors);
  if (choices.format) plan.writer.state_dtype(*choices.format);
  return plan;
}

}  // namespace treadle
