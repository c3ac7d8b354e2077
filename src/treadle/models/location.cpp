#include "treadle/models/location.h"

#include "treadle/base/folders.h"
#include "treadle/base/format.h"

namespace treadle {

namespace fs = std::filesystem;

Location locate(const std::string& name, HubFiles files, const Reporter& reporter) {
  fs::path path = name;
  if (!is_there(path)) {
    if (!is_hub_name(name)) {
      fail(ErrorKind::not_found,
           "\"{}\" is not found. Name a .gguf or .apr file, a Hugging Face folder, or a hub model as owner/repo.",
           name);
    }
    path = Hub(HubOptions::from_environment(reporter)).resolve(name, files);
  }
  if (fs::is_directory(path)) return {.path = path, .folder = path};
  if (path.extension() == ".safetensors" || path.string().ends_with(".safetensors.index.json")) {
    return {.path = path, .folder = folder_of(path)};
  }
  return {.path = path};
}

bool is_configuration(const std::string& name) { return name.ends_with(".json") && !name.ends_with(".index.json"); }

}  // namespace treadle
