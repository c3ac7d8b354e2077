#include "treadle/models/architecture.h"

#include <map>
#include <mutex>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/models/families/built_in.h"

namespace treadle {
namespace {

class Registry {
 public:
  using Index = std::map<std::string, std::shared_ptr<const Architecture>>;

  static Registry& instance() {
    static Registry registry;
    return registry;
  }

  void add(Architecture architecture) {
    const std::scoped_lock lock(mutex);
    if (architecture.name.empty() || !architecture.build) {
      fail(ErrorKind::invalid_argument, "register_architecture: an architecture needs a name and a build function.");
    }
    if (by_name.contains(architecture.name) || by_gguf_name.contains(architecture.gguf.name)) {
      fail(ErrorKind::invalid_argument, "register_architecture: {} or its GGUF name is already registered.",
           architecture.name);
    }
    const auto shared = std::make_shared<const Architecture>(std::move(architecture));
    by_name[shared->name] = shared;
    if (!shared->gguf.name.empty()) by_gguf_name[shared->gguf.name] = shared;
  }

  const Architecture& find(const Index& index, const ModelConfig& config, std::string_view key) {
    const std::scoped_lock lock(mutex);
    if (const auto found = index.find(config.text(key)); found != index.end()) return *found->second;
    // A multimodal configuration may name its own type and leave out that of its text model.
    if (const auto found = index.find(config.text(key) + "_text"); found != index.end()) return *found->second;
    const std::string known = joined(index, ", ", [](const auto& entry) { return entry.first; });
    config.refuse(key, formatted("It runs the architectures {}.", known));
  }

  std::mutex mutex;
  Index by_name;
  Index by_gguf_name;

 private:
  Registry() {
    for (Architecture& architecture : families::built_in()) add(std::move(architecture));
  }
};

}  // namespace

void register_architecture(Architecture architecture) { Registry::instance().add(std::move(architecture)); }

const Architecture& find_architecture(const ModelConfig& config) {
  Registry& registry = Registry::instance();
  return registry.find(registry.by_name, config, "model_type");
}

const Architecture& find_gguf_architecture(const ModelConfig& metadata) {
  Registry& registry = Registry::instance();
  return registry.find(registry.by_gguf_name, metadata, "general.architecture");
}

std::unique_ptr<Model> build_model(ModelConfig config, WeightSource& source) {
  const Architecture& architecture = find_architecture(config);
  config.add_defaults(architecture.defaults);
  return architecture.build(config, Weights(source));
}

}  // namespace treadle
