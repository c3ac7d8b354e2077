// Containers of tensors, and the models in them.
#include <cstring>

#include "fuzz/targets.h"
#include "treadle/base/file.h"
#include "treadle/engine/engine.h"
#include "treadle/io/apr.h"
#include "treadle/io/apr_layout.h"
#include "treadle/io/gguf.h"
#include "treadle/io/npy.h"
#include "treadle/io/safetensors.h"
#include "treadle/ml/table/table_model.h"
#include "treadle/models/load.h"

namespace treadle::fuzz {
namespace {

/// The sanitizer cannot see the end of a mapped file, so this checks what it would.
void check_extents(const TensorFile& file, std::string_view input) {
  for (const TensorEntry& entry : file.tensors()) {
    if (entry.bytes < 0 || entry.bytes > std::ssize(input)) throw std::logic_error("a tensor is larger than its file");
  }
}

void load_and_generate(const std::filesystem::path& model) {
  static const auto cpu = open_device({.device = "cpu", .threads = 1}).backend;
  Engine engine(load_model(model.string(), {.backend = cpu, .context = 16}));
  Stream stream = engine.generate(std::vector<TokenId>{1, 2, 3}, {.max_tokens = 2, .temperature = 0});
  while (engine.step()) stream.poll();
}

void read_gguf(std::string_view input) {
  const auto path = scratch_file("model.gguf", input);
  const GgufFile file(path);
  check_extents(file, input);
  if (file.metadata().find("general.architecture") != nullptr) load_and_generate(path);
}

Inputs gguf_seeds() {
  Inputs seeds = fixture_files("io", ".gguf");
  for (std::string& model : fixture_files("families", ".gguf")) seeds.push_back(std::move(model));
  return seeds;
}

void read_safetensors(std::string_view input) {
  check_extents(SafetensorsFile(scratch_file("one.safetensors", input)), input);
}

/// Most changes would get no further than a checksum.
std::string with_apr_checksums(std::string file) {
  if (file.size() < io::apr::header_bytes + 4) return file;
  const uint32_t of_header = io::apr::header_checksum(file);
  std::memcpy(&file[io::apr::header_checksum_at], &of_header, 4);
  const uint32_t of_all = io::apr::checksum(std::string_view(file).substr(0, file.size() - 4));
  std::memcpy(&file[file.size() - 4], &of_all, 4);
  return file;
}

void read_apr(std::string_view input) {
  const auto path = scratch_file("model.apr", with_apr_checksums(std::string(input)));
  const AprFile file(path);
  check_extents(file, input);
  for (const TensorEntry& entry : file.tensors()) file.values(entry);
  if (!ml::is_table_model(path)) return;
  const auto model = ml::TableModel::load(path, 1);
  std::vector<std::string> names;
  for (const ml::Column& column : model.inputs()) names.push_back(column.name);
  const std::string rows = csv_line(names) + csv_line(std::vector<std::string>(names.size(), "NA"));
  Table table = read_table(scratch_file("rows.csv", rows), {.header_line = 1, .threads = 1});
  model.predict(table);
}

/// The member "fixture" counts the family whose weights go with the configuration.
void read_config(std::string_view input) {
  static const auto configs = fixture_paths("families", "/config.json");
  const auto family = static_cast<size_t>(Json::parse(input, "config").at("fixture").integer());
  const auto folder = scratch_file("folder/config.json", input).parent_path();
  std::filesystem::remove(folder / "model.safetensors");
  std::filesystem::create_symlink(configs[family % configs.size()].parent_path() / "model.safetensors",
                                  folder / "model.safetensors");
  load_and_generate(folder);
}

Inputs config_seeds() {
  Inputs seeds;
  for (const auto& path : fixture_paths("families", "/config.json")) {
    Json config = Json::read(path);
    config.set("fixture", seeds.size());
    seeds.push_back(config.dump());
  }
  return seeds;
}

}  // namespace

std::vector<Target> weight_targets() {
  return {
      {"gguf", read_gguf, gguf_seeds},
      {"safetensors", read_safetensors, [] { return fixture_files("io", ".safetensors"); }},
      {"apr", read_apr, [] { return fixture_files("", ".apr"); }},
      {"npy", [](std::string_view input) { read_npy(scratch_file("array.npy", input)); },
       [] { return fixture_files("", ".npy"); }},
      {"config", read_config, config_seeds},
  };
}

}  // namespace treadle::fuzz
