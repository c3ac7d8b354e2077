#include "treadle/models/saving/gguf_plan.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/families/gguf_exports.h"
#include "treadle/models/gguf_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

Tensor host_floats(const Shape& shape, const std::vector<float>& values) {
  Tensor tensor = Tensor::on_host({shape, DType::f32});
  tensor.write(values);
  return tensor;
}

/// For each row (axis 0) or column (axis 1) of a stored matrix, its index in the model's: `restore` is shown a matrix
/// whose values are their own indices.
std::vector<int64_t> restored_places(const StoredTensor& stored, int axis) {
  const Shape& shape = stored.entry.shape;
  std::vector<float> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<float>(axis == 0 ? i / shape[1] : i % shape[1]);
  values = stored.restore(host_floats(shape, values)).read<float>();
  std::vector<int64_t> places(shape[axis]);
  for (int64_t i = 0; i < shape[axis]; ++i) places.at(static_cast<size_t>(values[axis == 0 ? i * shape[1] : i])) = i;
  return places;
}

LowRank in_stored_order(const LowRank& term, const StoredTensor& stored) {
  if (!stored.restore) return term;
  const Tensor columns = gather_rows(copy_transposed(term.down.transpose(0, 1)), restored_places(stored, 1));
  return {.down = copy_transposed(columns.transpose(0, 1)),
          .up = gather_rows(term.up, restored_places(stored, 0)),
          .scale = term.scale};
}

GgufExport find_export(const Checkpoint& checkpoint) {
  const std::string& family = find_architecture(checkpoint.config).name;
  std::string known;
  for (GgufExport& candidate : families::gguf_exports()) {
    if (candidate.family == family) return std::move(candidate);
    known += (known.empty() ? "" : ", ") + candidate.family;
  }
  fail(ErrorKind::unsupported,
       "{}: Treadle cannot write {} to GGUF from a Hugging Face folder. It writes {}. Start from a GGUF file of the "
       "model, which Treadle can quantize and merge adapters into.",
       checkpoint.config.source(), family, known);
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
        "This model has its own beta_fast and beta_slow for YaRN, which llama.cpp may not obey. Treadle does.");
  }
}

/// Models see a layer's experts as one matrix, and GGUF as a stack.
void unflatten_experts(SourceTensor& tensor, const Json& fields) {
  if (tensor.name.find("_exps.") == std::string::npos) return;
  const int64_t experts = fields.at(fields.find("num_experts") ? "num_experts" : "num_local_experts").integer();
  tensor.shape[0] /= experts;
  tensor.shape.insert(tensor.shape.begin(), experts);
}

}  // namespace

GgufPlan plan_from_gguf(const std::filesystem::path& path, const Checkpoint& checkpoint, const Terms& terms,
                        ThreadPool& pool) {
  const GgufFile file(path);
  GgufPlan plan = {.metadata = GgufMetadata::of_file(file.path())};
  for (const TensorEntry& entry : file.tensors()) {
    const Tensor& data = entry.tensor();
    plan.tensors.push_back({entry.name, entry.shape, data.dtype(), [data] { return data; }});
  }
  for (const auto& [name, term] : terms) {
    const StoredTensor& stored = checkpoint.tensors.at(name);
    const auto tensor = std::ranges::find(plan.tensors, stored.entry.name, &SourceTensor::name);
    if (tensor == plan.tensors.end() || tensor->shape != Shape{term.up.size(0), term.down.size(1)}) {
      fail(ErrorKind::unsupported,
           "The adapter changes {}, which {} does not hold as one matrix. Merge it into the Hugging Face model.", name,
           path.string());
    }
    tensor->dtype = DType::f16;
    tensor->change([&stored, &pool, own = term](const Tensor& weight) {
      return merged(weight, in_stored_order(own, stored), pool);
    });
  }
  return plan;
}

GgufPlan plan_from_folder(const Checkpoint& checkpoint, const CheckpointWeights& weights, const Terms& terms,
                          ThreadPool& pool, const Reporter& reporter) {
  const GgufExport way = find_export(checkpoint);
  const Json fields = way.fields(checkpoint.config);
  const GgufForm& form =
      find_architecture(fields.find("model_type") ? ModelConfig(fields, checkpoint.source) : checkpoint.config).gguf;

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
  if (way.tensors) way.tensors(checkpoint.config, plan.tensors);
  const std::vector<Rename> renames = tensor_renames(form);
  for (SourceTensor& tensor : plan.tensors) {
    const std::optional<std::string> name = name_in_gguf(tensor.name, renames);
    if (!name) fail(ErrorKind::unsupported, "{}: GGUF has no name for tensor {}.", checkpoint.source, tensor.name);
    tensor.name = *name;
    unflatten_experts(tensor, fields);
    if (!is_matrix(tensor)) tensor.dtype = DType::f32;
  }

  plan.metadata.set("general.architecture", form.name);
  plan.metadata.set("general.type", "model");
  state_fields(plan, form, fields);
  note_ignored_fields(form, fields, reporter);
  return plan;
}

}  // namespace treadle
