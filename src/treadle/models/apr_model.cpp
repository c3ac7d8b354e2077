#include "treadle/models/apr_model.h"

#include <algorithm>

#include "treadle/base/base64.h"
#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

std::vector<TensorEntry> decoded_tensors(const AprFile& file) {
  std::vector<TensorEntry> tensors;
  for (const TensorEntry& entry : file.tensors()) {
    if (entry.name.starts_with("__training__.")) continue;
    tensors.push_back(entry);
    if (!entry.data.defined()) replace_values(tensors.back(), file.values(entry));
  }
  return tensors;
}

/// Undoes what the writer did for other programs.
void restore_tensors(const ModelConfig& own, std::vector<TensorEntry>& tensors) {
  if (own.has("copied_head")) {
    std::erase_if(tensors, [&](const TensorEntry& entry) { return entry.name == own.text("copied_head"); });
  }
  const ModelConfig widened = own.section("widened");
  for (TensorEntry& entry : tensors) {
    if (!widened.has(entry.name)) continue;
    const std::optional<DType> dtype = find_dtype(widened.text(entry.name));
    if (!dtype || !is_float(*dtype) || entry.format != "f32") widened.reject(entry.name, "only f32 becomes a float");
    Tensor narrow = Tensor::on_host({entry.shape, *dtype});
    quant::encode(*dtype, entry.data.read<float>(), narrow.host_data());
    replace_values(entry, std::move(narrow));
  }
}

}  // namespace

void replace_values(TensorEntry& entry, Tensor values) {
  if (entry.data.defined()) release_pages(entry.data);
  entry.format = name(values.dtype());
  entry.bytes = values.bytes();
  entry.data = std::move(values);
}

AprModel read_apr_model(const AprFile& file, HubFiles parts, const Reporter& reporter) {
  const std::string path = file.path().string();
  if (file.metadata().find("estimator") != nullptr) {
    fail(ErrorKind::unsupported, "{} is no language model: `fit` saved it, and it is for `predict` or `serve`.", path);
  }
  AprModel model;
  if (parts == HubFiles::all) model.tensors = decoded_tensors(file);
  const Json* member = file.metadata().find(apr_own_key);
  if (member == nullptr) return translate_apr_model(file, std::move(model.tensors), reporter);

  const ModelConfig own(*member, formatted("{} ({})", path, apr_own_key));
  if (own.size("version") > apr_own_version) own.refuse("version", "Use a newer Treadle.");
  restore_tensors(own, model.tensors);
  if (own.has("gguf")) {
    const std::optional<std::string> header = from_base64(own.text("gguf"));
    if (!header) own.reject("gguf", "it must be base64");
    model.metadata = GgufMetadata::of_header(*header, file.path());
    return model;
  }
  const ModelConfig files = own.section("files");
  for (const auto& [name, contents] : files.fields().object()) model.files[name] = files.text(name);
  return model;
}

}  // namespace treadle
