#include "treadle/ml/model_file.h"

#include "treadle/base/format.h"
#include "treadle/io/apr.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/state.h"

namespace treadle::ml {
namespace {

constexpr std::string_view format_name = "treadle.estimator";
constexpr int64_t format_version = 1;

LoadedEstimator read_estimator(const AprFile& file) {
  const Json& metadata = file.metadata();
  if (!holds_estimator(metadata)) {
    fail(ErrorKind::invalid_data, "It holds no fitted estimator. Give a file that `treadle fit` wrote.");
  }
  const int64_t version = metadata.at("format_version").integer("format_version");
  if (version < 1 || version > format_version) {
    fail(ErrorKind::unsupported, "Its estimator has format version {}, but this Treadle reads {}. Use a newer Treadle.",
         version, format_version);
  }
  State state{.values = metadata.at("estimator")};
  for (const TensorEntry& entry : file.tensors()) {
    // A copy, so that nothing depends on the file once it is loaded.
    const Tensor copy = Tensor::on_host({entry.shape, entry.tensor().dtype()});
    entry.tensor().read_bytes({copy.host_data(), static_cast<size_t>(copy.bytes())});
    state.tensors.emplace_back(entry.name, copy);
  }
  const Json* extra = metadata.find("extra");
  return {restore_estimator(state), extra != nullptr ? *extra : Json()};
}

}  // namespace

void save_estimator(const std::filesystem::path& path, const Estimator& estimator, const Json& extra) {
  const State state = estimator.save();
  const Json::Object metadata{
      {"format", format_name}, {"format_version", format_version}, {"estimator", state.values}, {"extra", extra}};
  write_apr(path, metadata, {state.tensors.begin(), state.tensors.end()});
}

LoadedEstimator load_estimator(const std::filesystem::path& path) {
  const AprFile file(path);
  try {
    return read_estimator(file);
  } catch (const Error& error) {
    const bool unsupported = error.kind() == ErrorKind::unsupported;
    fail(unsupported ? error.kind() : ErrorKind::invalid_data, "{} cannot be loaded. {}", path.string(), error.what());
  }
}

bool holds_estimator(const Json& metadata) {
  const Json* format = metadata.find("format");
  return format != nullptr && *format == Json(format_name);
}

}  // namespace treadle::ml
