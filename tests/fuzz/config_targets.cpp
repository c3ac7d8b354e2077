// The JSON files of a model's or an adapter's folder.
#include "fuzz/targets.h"
#include "support/files.h"
#include "treadle/engine/engine.h"
#include "treadle/models/load.h"
#include "treadle/text/text_config.h"

namespace treadle::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* settings[] = {"config.json",           "generation_config.json", "model.safetensors.index.json",
                                    "tokenizer_config.json", "modules.json",           "1_Pooling/config.json",
                                    "adapter_config.json"};

const std::vector<fs::path>& folders() {
  static const auto all = [] {
    std::vector<fs::path> found;
    for (const char* weights : {"model.safetensors", "model.safetensors.index.json"}) {
      for (const fs::path& file : fixture_paths("", weights)) found.push_back(file.parent_path());
    }
    return found;
  }();
  return all;
}

/// The member "fixture" counts a folder, and the others stand for its files.
void read_folder(std::string_view input) {
  const Json files = Json::parse(input, "files");
  const fs::path& source = pick(folders(), files.at("fixture"));
  const testing::TemporaryFolder folder;
  for (const char* name : settings) {
    if (const Json* file = files.find(name)) folder.write(name, file->dump());
  }
  for (const fs::path& file : fs::directory_iterator(source)) {
    if (file.extension() == ".safetensors" || file.filename() == "tokenizer.json") {
      create_symlink(file, folder.path() / file.filename());
    }
  }
  if (source.parent_path().filename() != "adapters") return use_model(folder.path());
  use_model(testing::fixture("families") / source.filename(), {folder.path()});
}

Inputs folder_seeds() {
  Inputs seeds;
  for (const fs::path& folder : folders()) {
    Json files = Json::Object{{"fixture", seeds.size()}};
    for (const char* name : settings) {
      if (exists(folder / name)) files.set(name, Json::read(folder / name));
    }
    seeds.push_back(files.dump());
  }
  return seeds;
}

}  // namespace

void use_model(const fs::path& model, const std::vector<std::string>& adapters) {
  static const auto cpu = open_device({.device = "cpu", .threads = 1}).backend;
  if (!exists(model)) throw Error(ErrorKind::io, "A missing file would be taken for a name on the hub.");
  Engine engine(load_model(model, {.backend = cpu, .context = 16, .adapters = adapters}));
  if (const std::optional<EncoderConfig>& encoder = engine.model().text->encoder) {
    const std::string texts[] = {"a b"};
    encoder->labels.empty() ? engine.embed(texts) : engine.classify(texts);
    return;
  }
  Stream stream = engine.generate(std::vector<TokenId>{1, 2, 3}, {.max_tokens = 2, .temperature = 0});
  while (engine.step()) stream.poll();
}

std::vector<Target> config_targets() { return {{"config", read_folder, folder_seeds, {"models"}}}; }

}  // namespace treadle::fuzz
