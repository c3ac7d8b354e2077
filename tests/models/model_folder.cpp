#include "models/model_folder.h"

#include <gtest/gtest.h>

#include <fstream>

#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/file.h"
#include "treadle/io/safetensors.h"

namespace treadle::testing {
namespace {

namespace fs = std::filesystem;

const Tensor& expected(std::string_view name) {
  static const SafetensorsFile file(fixture("models/logits.safetensors"));
  return file.find(name)->tensor();
}

void overwrite(const fs::path& file, const std::string& contents) { std::ofstream(file, std::ios::binary) << contents; }

}  // namespace

const Json& model_cases() {
  static const Json cases = Json::read(fixture("models/cases.json"));
  return cases;
}

const std::vector<int32_t>& case_tokens() {
  static const std::vector<int32_t> tokens = expected("tokens").read<int32_t>();
  return tokens;
}

ModelFolder::ModelFolder(const std::string& name, Format format) : path(folder.path()), name_(name) {
  const Json* found = model_cases().find(name);
  const Json::Array folders = found != nullptr ? found->at("folders").array() : Json::Array{name};
  if (format == Format::gguf) {
    const bool split = folders[0] == "llama";
    path = folder.path() / (split ? "model-00001-of-00002.gguf" : "model.gguf");
    fs::copy(fixture("models/gguf/" + name + ".gguf"), path);
    if (split) fs::copy(fixture("models/gguf/llama-weights.gguf"), folder.path() / "model-00002-of-00002.gguf");
    return;
  }
  for (const Json& source : folders) {
    fs::copy(fixture("models/" + source.string()), path,
             fs::copy_options::overwrite_existing | fs::copy_options::recursive);
  }
  if (found != nullptr) edit(found->at("edits").dump());
}

ModelFolder& ModelFolder::edit(std::string_view members, const std::string& file) {
  const fs::path target = folder.path() / file;
  Json contents = fs::exists(target) ? Json::read(target) : Json::Object{};
  const Json edits = Json::parse(members, "edits");
  for (const auto& [key, value] : edits.object()) contents.set(key, value);
  overwrite(target, contents.dump());
  return *this;
}

ModelFolder& ModelFolder::omit(std::string_view key) {
  Json::Object config = Json::read(folder.path() / "config.json").object();
  EXPECT_EQ(std::erase_if(config, [&](const auto& member) { return member.first == key; }), 1U) << key;
  overwrite(folder.path() / "config.json", Json(config).dump());
  return *this;
}

ModelFolder& ModelFolder::patch(std::string_view marker, std::string_view bytes, size_t offset) {
  bool patched = false;
  for (const fs::path& file : fs::directory_iterator(folder.path())) {
    std::string contents = read_file(file);
    const size_t start = contents.find(marker);
    if (start == std::string::npos) continue;
    overwrite(file, contents.replace(start + offset, bytes.size(), bytes));
    patched = true;
  }
  EXPECT_TRUE(patched) << marker;
  return *this;
}

ModelFolder& ModelFolder::patch_value(std::string_view key, uint32_t value) {
  constexpr size_t type_bytes = 4;
  return patch(key, {reinterpret_cast<const char*>(&value), sizeof value}, key.size() + type_bytes);
}

LoadedModel ModelFolder::load(LoadOptions options) {
  static const std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  if (!options.backend) options.backend = backend;
  notes.clear();
  options.reporter.on_note = [this](std::string_view note) { notes += std::string(note) + "\n"; };
  return load_model(path, options);
}

std::vector<float> ModelFolder::logits(const LoadOptions& options) { return logits_of(load(options), case_tokens()); }

double ModelFolder::error(const LoadOptions& options) {
  return worst_error(logits(options), floats_of(expected(name_)), expected(name_).size(1));
}

}  // namespace treadle::testing
