#include "treadle/models/stored_model.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/safetensors.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/text_files.h"

namespace treadle {
namespace {

class ListedTensors : public TensorFile {
 public:
  ListedTensors(const std::filesystem::path& path, std::vector<TensorEntry> entries) : TensorFile(path) {
    for (TensorEntry& entry : entries) add(std::move(entry));
  }
};

}  // namespace

StoredModel::StoredModel(const Location& location, HubFiles parts, const Reporter& reporter) : path_(location.path) {
  if (location.folder) {
    side_files_.emplace(*location.folder);
  } else if (!is_apr(path_)) {
    gguf_.emplace(path_);
  } else if (AprModel model = read_apr_model(AprFile(path_), parts, reporter); model.metadata) {
    gguf_.emplace(path_, model.metadata->decoded(path_), std::move(model.tensors));
    inner_metadata_ = std::move(model.metadata);
  } else {
    side_files_.emplace(path_, std::move(model.files));
    inner_tensors_ = ListedTensors(path_, std::move(model.tensors));
  }
}

TensorFile StoredModel::tensors() const { return inner_tensors_ ? *inner_tensors_ : SafetensorsFile(path_); }

GgufMetadata StoredModel::gguf_metadata() const {
  return inner_metadata_ ? *inner_metadata_ : GgufMetadata::of_file(gguf_->path());
}

Checkpoint StoredModel::checkpoint() const {
  if (gguf_) return gguf_checkpoint(*gguf_);
  if (!side_files_->has("config.json")) {
    fail(ErrorKind::not_found, "{} has no config.json, so it is no Hugging Face checkpoint. {}",
         side_files_->path().string(),
         side_files_->has("adapter_config.json") ? "It is an adapter: name its model, and give it with --adapter."
                                                 : "For a GGUF model, name the file itself.");
  }
  return hugging_face_checkpoint(*side_files_, [this] { return tensors(); });
}

TextConfig StoredModel::text(const Reporter& reporter) const {
  return gguf_ ? read_text_config(*gguf_) : read_text_config(*side_files_, reporter);
}

}  // namespace treadle
